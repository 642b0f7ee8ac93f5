//! Writing documents in any output format.

use std::io::Write;
use std::path::Path;

use super::bioc::{BiocWriter, Syntax};
use super::conll::ColumnWriter;
use super::losses::{Loss, Losses};
use super::mention_table::MentionTable;
use super::standoff::{FolderWriter, brat, i2b2};
use super::{Offsets, OutputFormat, bytener, genetag, json, pubtator};
use crate::error::{Error, Result};
use crate::render::html::{self, Marker};
use crate::render::terminal::{self, Palette};
use crate::text::Document;

/// Writes documents one after another, each in a single write.
pub struct Writer<W: Write> {
    out: W,
    texts: Option<W>,
    folder: Option<FolderWriter>,
    documents: usize,
    format: OutputFormat,
    offsets: Offsets,
    buffer: Vec<u8>,
    losses: Losses,
    /// The losses that the user expects, and is not warned of.
    expected: Vec<Loss>,
    // What each format keeps from one document to the next.
    palette: Option<Palette>,
    marker: Marker,
    columns: ColumnWriter,
    bioc: BiocWriter,
    table: MentionTable,
    brat: brat::Configuration,
}

impl<W: Write> Writer<W> {
    /// `offsets` applies to JSON, BioC and tables, and `colour` to text.
    pub fn new(out: W, format: OutputFormat, offsets: Offsets, colour: bool) -> Self {
        let (palette, table) =
            (colour.then(Palette::default), MentionTable::new(if format == OutputFormat::Tsv { b'\t' } else { b',' }));
        let (texts, folder, documents, buffer, losses, expected, marker, columns, bioc, brat) = Default::default();
        Self {
            out,
            texts,
            folder,
            documents,
            format,
            offsets,
            buffer,
            losses,
            expected,
            palette,
            marker,
            columns,
            bioc,
            table,
            brat,
        }
    }

    /// Also writes each text to `texts`, as the line of a byteNER `.src` file.
    pub fn send_texts_to(&mut self, texts: W) {
        self.texts = Some(texts);
    }

    /// Writes a stand-off format into `folder` instead.
    pub fn send_files_to(&mut self, folder: &Path) {
        self.folder = self.format.standoff().map(|format| FolderWriter::new(folder, format));
    }

    /// For a file. Without a byte-order mark, Excel reads a table in the computer's old code page.
    pub fn mark_as_utf8(&mut self) -> Result<()> {
        Ok(self.out.write_all(if self.format.is_table() { "\u{feff}" } else { "" }.as_bytes())?)
    }

    /// For a model's answers. Their scores did not come with the input, and whoever asks for words or mentions alone
    /// needs no warning that those are not the whole text.
    pub fn expect_answers(&mut self) {
        self.expected = vec![Loss::Scores, Loss::Names, Loss::Spacing, Loss::Texts, Loss::NoMentions];
        self.expected.extend((self.format == OutputFormat::Text).then_some(Loss::Concepts));
        use OutputFormat::{Csv, Doccano, Html, LabelStudio, Text, Tsv};
        if matches!(self.format, Text | Html | Csv | Tsv | LabelStudio | Doccano) {
            self.expected.extend([Loss::Sections, Loss::SectionFields, Loss::Words, Loss::Ids, Loss::Collection]);
        }
    }

    pub fn write(&mut self, document: &Document) -> Result<()> {
        let Self { buffer: out, losses, format, offsets, .. } = self;
        if let Some(texts) = &mut self.texts {
            out.clear();
            bytener::write_text(out, document, losses);
            texts.write_all(out)?;
        }
        out.clear();
        self.documents += 1;
        let (number, offsets) = (self.documents, *offsets);
        if format.standoff().is_some() && self.folder.is_none() {
            if number > 1 {
                return Err(Error::usage("this format has a file for each document, and there is more than one")
                    .help("give --output FOLDER"));
            }
            losses.count(document, &[Loss::Texts, Loss::Ids, Loss::Unlabelled]);
        }
        losses.count(document, &format.drops());
        match format {
            OutputFormat::Text => terminal::write(out, document, self.palette.as_mut()),
            OutputFormat::Jsonl => {
                json::write(out, document, offsets, losses);
                out.push(b'\n');
            }
            OutputFormat::Json | OutputFormat::LabelStudio => {
                out.extend(if number == 1 { b"[\n" } else { b",\n" });
                match format {
                    OutputFormat::Json => json::write(out, document, offsets, losses),
                    _ => json::write_task(out, document, offsets, self.expected.contains(&Loss::Scores), losses),
                }
            }
            OutputFormat::Doccano => {
                json::write_doccano(out, document, losses);
                out.push(b'\n');
            }
            OutputFormat::Csv | OutputFormat::Tsv => self.table.write(out, document, number, offsets, losses)?,
            OutputFormat::Conll => self.columns.write(out, document, losses)?,
            OutputFormat::Brat => brat::write(out, document, &mut self.brat, losses)?,
            OutputFormat::Pubtator => pubtator::write(out, document, number, losses)?,
            OutputFormat::Bioc => self.bioc.write(out, document, Syntax::Xml, offsets, losses)?,
            OutputFormat::BiocJson => self.bioc.write(out, document, Syntax::Json, offsets, losses)?,
            OutputFormat::I2b2 => i2b2::write(out, document, losses)?,
            OutputFormat::Bytener => {
                losses.add_if(Loss::Texts, self.texts.is_none());
                bytener::write_entities(out, document, losses);
            }
            OutputFormat::Html => {
                out.extend(if number == 1 { html::PAGE_START } else { "" }.bytes());
                out.extend(html::section(document, &mut self.marker).bytes());
            }
            OutputFormat::Genetag => genetag::write(out, document, losses)?,
        }
        match &mut self.folder {
            Some(folder) => folder.write(document, number, out, losses),
            None => Ok(self.out.write_all(out)?),
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.texts.iter_mut().try_for_each(W::flush)?;
        Ok(self.out.flush()?)
    }

    /// Ends the output, and warns of whatever the format could not hold. It returns that too.
    pub fn finish(mut self) -> Result<Losses> {
        let (mut end, is_empty) = (Vec::new(), self.documents == 0);
        match self.format {
            OutputFormat::Json | OutputFormat::LabelStudio => {
                end.extend(if is_empty { "[]\n" } else { "\n]\n" }.bytes())
            }
            OutputFormat::Csv | OutputFormat::Tsv => {
                self.table.start(&mut end, &Document::default(), &mut self.losses)?
            }
            OutputFormat::Bioc => self.bioc.finish(&mut end, Syntax::Xml)?,
            OutputFormat::BiocJson => self.bioc.finish(&mut end, Syntax::Json)?,
            OutputFormat::Html if is_empty => end.extend(html::PAGE_START.bytes()),
            _ => {}
        }
        self.out.write_all(&end)?;
        self.folder.take().map(|folder| folder.finish(&self.brat)).transpose()?;
        self.flush()?;
        self.expected.iter().for_each(|&loss| self.losses.forget(loss));
        self.losses.warn(&format!("writing {}", self.format.name()));
        Ok(self.losses)
    }
}
