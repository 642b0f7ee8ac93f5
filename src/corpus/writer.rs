//! Writing documents in any output format.

use std::io::Write;

use super::html::{self, Marker};
use super::losses::Losses;
use super::terminal::{self, Palette};
use super::{Offsets, bytener, conll, genetag, jsonl};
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
    /// byteNER's .tgt lines; with --output NAME.src, both files of the pair
    Bytener,
    /// GENETAG's lines of mentions, as its official scorer reads them
    Genetag,
    /// One page that needs no other file, with nested entities as boxes within boxes
    Html,
}

impl OutputFormat {
    /// What comes before the first document, and after the last.
    fn frame(self) -> [&'static str; 2] {
        match self {
            Self::Html => [html::PAGE_START, ""],
            _ => ["", ""],
        }
    }
}

/// Writes documents one after another, each in a single write.
pub struct Writer<W: Write> {
    out: W,
    texts: Option<W>,
    documents: usize,
    format: OutputFormat,
    offsets: Offsets,
    palette: Option<Palette>,
    marker: Marker,
    losses: Losses,
    buffer: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// `offsets` applies to JSON lines, and `colour` to text.
    pub fn new(out: W, format: OutputFormat, offsets: Offsets, colour: bool) -> Self {
        let palette = colour.then(Palette::default);
        Self {
            out,
            texts: None,
            documents: 0,
            format,
            offsets,
            palette,
            marker: Marker::default(),
            losses: Losses::default(),
            buffer: Vec::new(),
        }
    }

    /// Also writes each text to `texts`, as the line of a byteNER `.src` file.
    pub fn send_texts_to(&mut self, texts: W) {
        self.texts = Some(texts);
    }

    pub fn write(&mut self, document: &Document) -> Result<()> {
        if let Some(texts) = &mut self.texts {
            self.buffer.clear();
            bytener::write_text(&mut self.buffer, document, &mut self.losses);
            texts.write_all(&self.buffer)?;
        }
        self.buffer.clear();
        self.documents += 1;
        if self.documents == 1 {
            self.buffer.extend(self.format.frame()[0].bytes());
        }
        match self.format {
            OutputFormat::Text => terminal::write(&mut self.buffer, document, self.palette.as_mut()),
            OutputFormat::Jsonl => jsonl::write(&mut self.buffer, document, self.offsets)?,
            OutputFormat::Conll => conll::write(&mut self.buffer, document, &mut self.losses),
            OutputFormat::Bytener => bytener::write_entities(&mut self.buffer, document, &mut self.losses),
            OutputFormat::Html => self.buffer.extend(html::section(document, &mut self.marker).bytes()),
            OutputFormat::Genetag => genetag::write(&mut self.buffer, document, &mut self.losses)?,
        }
        self.losses.alternatives += document.alternatives.len();
        Ok(self.out.write_all(&self.buffer)?)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.texts.iter_mut().try_for_each(W::flush)?;
        Ok(self.out.flush()?)
    }

    /// Flushes, and warns of whatever the format could not hold.
    pub fn finish(mut self) -> Result<()> {
        let [start, end] = self.format.frame();
        write!(self.out, "{}{end}", if self.documents == 0 { start } else { "" })?;
        self.losses.warn();
        self.flush()
    }
}
