//! Reading documents from a file in any input format.

use std::path::Path;

use super::bytener::{self, Pair};
use super::conll::ColumnReader;
use super::detect::{detect, has_labelled_rows, unsupported_separator};
use super::lines::Lines;
use super::{Offsets, Strict, genetag, jsonl, plain};
use crate::error::{Error, InFile, Result};
use crate::text::Document;

/// A format that documents can be read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum InputFormat {
    /// Raw text, one document on each line
    Text,
    /// Raw text, with a blank line between documents
    Paragraphs,
    /// One JSON object on each line
    Jsonl,
    /// A word and its labels on each line, with a blank line between sentences
    Conll,
    /// byteNER's pair of files, NAME.src and NAME.tgt
    Bytener,
    /// GENETAG's NAME.in, with NAME.GENE.eval and NAME.ALTGENE.eval beside it
    Genetag,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ReadOptions {
    /// Detected when absent.
    pub format: Option<InputFormat>,
    /// What the offsets of JSON lines count.
    pub offsets: Offsets,
    /// Whether the caller needs gold entities, so that input without them is an error.
    pub labelled: bool,
    /// The scheme that entities in columns must follow, or be left out.
    pub strict: Option<Strict>,
}

/// A file's documents, read as they are asked for. It ends after its first error.
pub struct Reader {
    lines: Lines,
    /// The `.tgt` file of a byteNER pair.
    entities: Option<Lines>,
    /// The documents of a format that is read at once.
    whole: std::vec::IntoIter<Document>,
    format: InputFormat,
    options: ReadOptions,
    columns: ColumnReader,
    /// Whether only blank lines have come down a pipe so far, which tell nothing of the format.
    is_undecided: bool,
    has_ended: bool,
}

impl Reader {
    /// Opens `path`, or standard input for `-`.
    pub fn open(path: &Path, options: ReadOptions) -> Result<Self> {
        let (mut lines, head) = Lines::open(path, options.labelled)?;
        if genetag::claims(path, &head, options.format) {
            let whole = genetag::read(path, &mut lines, &head, options)?.into_iter();
            let options = ReadOptions { format: Some(InputFormat::Genetag), ..options };
            return Ok(Self { whole, ..Self::new(lines, &head, options)? });
        }
        let is_pair = |pair: &Pair| match options.format {
            Some(format) => format == InputFormat::Bytener,
            None => {
                let has_texts_alone = !pair.entities.exists() && !options.labelled;
                !has_texts_alone
                    && (pair.is_whole() || detect(lines.name(), &head, options.labelled) == InputFormat::Text)
            }
        };
        match Pair::found(path).filter(is_pair) {
            Some(pair) => Self::of_pair(&pair, options).in_file(path),
            None if options.format == Some(InputFormat::Bytener) => {
                Err(Error::usage("the name of a byteNER file ends in .src or .tgt").within(lines.name()))
            }
            None => Self::new(lines, &head, options),
        }
    }

    fn of_pair(pair: &Pair, options: ReadOptions) -> Result<Self> {
        let open = |path: &Path, what: &str| match path.exists() {
            true => Lines::open(path, true),
            false => Err(Error::new(format!("there is no {} to give its {what}", path.display()))),
        };
        let (lines, head) = open(&pair.texts, "texts")?;
        let has_entities = options.labelled || pair.entities.exists();
        let entities = has_entities.then(|| open(&pair.entities, "entities")).transpose()?.map(|(lines, _)| lines);
        Ok(Self { entities, ..Self::new(lines, &head, ReadOptions { format: Some(InputFormat::Bytener), ..options })? })
    }

    pub(super) fn new(lines: Lines, head: &str, options: ReadOptions) -> Result<Self> {
        let columns = ColumnReader::new(options, false);
        let format = InputFormat::Text;
        let mut reader = Self {
            lines,
            entities: None,
            whole: Default::default(),
            format,
            options,
            columns,
            is_undecided: true,
            has_ended: false,
        };
        reader.choose_format(head)?;
        Ok(reader)
    }

    fn choose_format(&mut self, head: &str) -> Result<()> {
        let (name, options) = (self.lines.name(), self.options);
        if head.len() > 3 && head.matches('\0').count() * 4 > head.len() {
            return Err(Error::new("not UTF-8 text: it is full of zero bytes")
                .within(name)
                .help("unpack an archive first, and save text as UTF-8"));
        }
        if let (None | Some(InputFormat::Conll), Some(separator)) = (options.format, unsupported_separator(head)) {
            return Err(Error::new(format!("the columns are separated by {separator}"))
                .within(name)
                .help("save the table with tabs between its columns, or read it as prose with --input-format text"));
        }
        self.format = options.format.unwrap_or_else(|| detect(name, head, options.labelled));
        if options.labelled && matches!(self.format, InputFormat::Text | InputFormat::Paragraphs) {
            let found = if head.trim().is_empty() { "the file is empty" } else { "this is raw text, with no entities" };
            return Err(Error::new(format!("{found}, and labelled data is needed")).within(name).help(
                "give JSON lines with `entities`, or a word and its BIO label on each line with a tab or space between",
            ));
        }
        let is_guess = options.format.is_none() && self.format == InputFormat::Text;
        self.is_undecided = is_guess && self.lines.is_live() && !head.is_empty() && head.trim().is_empty();
        if self.format == InputFormat::Conll {
            self.columns = ColumnReader::new(options, has_labelled_rows(head));
        }
        if matches!(self.format, InputFormat::Conll | InputFormat::Jsonl) {
            self.lines.allow_mixed_ends();
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Document>> {
        if self.is_undecided {
            let head = self.lines.peek()?;
            // To read on at the end of typed input would wait for a second Ctrl-D.
            if head.is_empty() {
                return Ok(None);
            }
            self.choose_format(&head)?;
        }
        match self.format {
            InputFormat::Text => plain::read_line(&mut self.lines),
            InputFormat::Paragraphs => plain::read_paragraph(&mut self.lines),
            InputFormat::Jsonl => jsonl::read(&mut self.lines, self.options),
            InputFormat::Conll => self.columns.read(&mut self.lines),
            InputFormat::Genetag => Ok(self.whole.next()),
            InputFormat::Bytener => match &mut self.entities {
                Some(entities) => bytener::read(&mut self.lines, entities),
                None => plain::read_line(&mut self.lines),
            },
        }
    }

    /// What messages call the input.
    pub fn name(&self) -> &str {
        self.lines.name()
    }
}

impl Iterator for Reader {
    type Item = Result<Document>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let read = self.read();
        self.has_ended = !matches!(read, Ok(Some(_)));
        read.transpose()
    }
}

/// All the documents of `path`.
pub fn read_all(path: &Path, options: ReadOptions) -> Result<Vec<Document>> {
    Reader::open(path, options)?.collect()
}
