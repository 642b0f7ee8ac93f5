//! The units in which files count offsets, and their conversion to and from bytes.

use crate::text::Span;

/// What an offset in a file counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Offsets {
    /// Unicode code points, as Python counts
    #[default]
    Chars,
    /// UTF-8 bytes, as Rust and Go count
    Bytes,
    /// UTF-16 code units, as JavaScript and Java count
    Utf16,
}

impl Offsets {
    pub(super) fn units(self) -> &'static str {
        match self {
            Self::Chars => "characters",
            Self::Bytes => "bytes",
            Self::Utf16 => "UTF-16 units",
        }
    }
}

/// Converts the offsets of one text.
pub struct OffsetMap<'a> {
    text: &'a str,
    offsets: Offsets,
    /// Where each unit's character starts, and then the text's length. `None` where units are bytes.
    starts: Option<Vec<usize>>,
}

impl<'a> OffsetMap<'a> {
    pub fn new(text: &'a str, offsets: Offsets) -> Self {
        let starts = (offsets != Offsets::Bytes && !text.is_ascii()).then(|| {
            let units = |c: char| if offsets == Offsets::Utf16 { c.len_utf16() } else { 1 };
            let starts = text.char_indices().flat_map(|(start, c)| std::iter::repeat_n(start, units(c)));
            starts.chain([text.len()]).collect()
        });
        Self { text, offsets, starts }
    }

    /// The bytes between two offsets, or what is wrong with them.
    pub fn bytes_of(&self, Span { start, end }: Span) -> Result<Span, String> {
        let length = self.offset_of(self.text.len());
        match (self.byte_at(start), self.byte_at(end)) {
            _ if start >= end => Err("does not end after its start".to_owned()),
            _ if end > length => Err(format!("ends beyond the text, which has {length} {}", self.offsets.units())),
            (Some(start), Some(end)) => Ok(start..end),
            _ => Err("starts or ends inside a character".to_owned()),
        }
    }

    /// The byte at `offset`, unless that is past the end or inside a character.
    fn byte_at(&self, offset: usize) -> Option<usize> {
        match &self.starts {
            None => self.text.is_char_boundary(offset).then_some(offset),
            Some(starts) => starts.get(offset).copied().filter(|&byte| offset == 0 || starts[offset - 1] != byte),
        }
    }

    pub fn offset_of(&self, byte: usize) -> usize {
        self.starts.as_ref().map_or(byte, |starts| starts.partition_point(|&start| start < byte))
    }
}
