//! Writing documents in any output format.

use std::io::Write;

use super::terminal::{self, Palette};
use super::{Offsets, conll, jsonl};
use crate::error::Result;
use crate::text::Document;

/// A format that documents can be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum OutputFormat {
    /// The text with its entities in brackets, for people to read
    Text,
    /// One JSON object for each document
    Jsonl,
    /// A word and its label on each line
    Conll,
}

/// Writes documents one after another, each in a single write.
pub struct Writer<W: Write> {
    out: W,
    format: OutputFormat,
    offsets: Offsets,
    palette: Option<Palette>,
    losses: conll::Losses,
    buffer: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// `offsets` applies to JSON lines, and `colour` to text.
    pub fn new(out: W, format: OutputFormat, offsets: Offsets, colour: bool) -> Self {
        let palette = colour.then(Palette::default);
        Self { out, format, offsets, palette, losses: conll::Losses::default(), buffer: Vec::new() }
    }

    pub fn write(&mut self, document: &Document) -> Result<()> {
        self.buffer.clear();
        match self.format {
            OutputFormat::Text => terminal::write(&mut self.buffer, document, self.palette.as_mut()),
            OutputFormat::Jsonl => jsonl::write(&mut self.buffer, document, self.offsets)?,
            OutputFormat::Conll => conll::write(&mut self.buffer, document, &mut self.losses),
        }
        Ok(self.out.write_all(&self.buffer)?)
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.out.flush()?)
    }

    /// Flushes, and warns of whatever the format could not hold.
    pub fn finish(mut self) -> Result<()> {
        self.losses.warn();
        self.flush()
    }
}
