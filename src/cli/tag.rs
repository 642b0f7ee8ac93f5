//! `spanwise tag`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, sync_channel};

use clap::Args;

use super::flags::{Input, ModelChoice, check_output, with_writer};
use crate::corpus::{OutputFormat, ReadOptions, Reader};
use crate::error::{Error, InFile, Result};
use crate::{Document, Tagger};

/// At most this many documents, or about this many bytes, are tagged together.
const GROUP_DOCUMENTS: usize = 512;
const GROUP_BYTES: usize = 1 << 18;
/// A Linux terminal silently drops the rest of a typed or pasted line.
const TERMINAL_LINE_BYTES: usize = 4095;

#[derive(Args)]
pub struct Arguments {
    /// Raw text or a corpus, gzipped or not [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Tag this text, as one document
    #[arg(long, conflicts_with = "files", allow_hyphen_values = true)]
    text: Vec<String>,
    /// The format of the output [default: text on a terminal, else jsonl]
    #[arg(long, value_name = "F", value_enum, ignore_case = true)]
    format: Option<OutputFormat>,
    /// Write to this file rather than to standard output
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    model: ModelChoice,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { mut files, text, format, output, input, model } = arguments;
    check_output(output.as_deref(), files.iter().chain(&model.model))?;
    files.iter().try_for_each(|file| check_input(file).in_file(file))?;
    let tagger = model.open()?;
    if files.is_empty() && text.is_empty() {
        files.push("-".into());
    }
    let typed = files == [Path::new("-")] && io::stdin().is_terminal();
    if typed {
        log::info!("type or paste text; Ctrl-D ends");
    }
    let terminal = output.is_none() && io::stdout().is_terminal();
    let format = format.unwrap_or(if terminal { OutputFormat::Text } else { OutputFormat::Jsonl });
    let documents = read_ahead(text, files, input.options(false));

    with_writer(output.as_deref(), format, input.offsets, |writer| {
        tag_in_groups(&tagger, &documents, |_, tagged| {
            tagged.iter().try_for_each(|document| writer.write(document))?;
            writer.flush()?;
            if typed && tagged.iter().flat_map(|found| found.text.lines()).any(|line| line.len() == TERMINAL_LINE_BYTES)
            {
                log::warn!("the terminal cut that line at {TERMINAL_LINE_BYTES} bytes; give a longer one in a file");
            }
            Ok(())
        })
    })
}

/// A mistyped name should not show only after the files before it have been tagged.
fn check_input(file: &Path) -> Result<()> {
    match file.metadata() {
        _ if file == Path::new("-") => Ok(()),
        Ok(found) if found.is_dir() => Err(Error::new("this is a folder")
            .help(format!("name the files in it, as in {}", file.join("*.txt").display()))),
        Err(error) if file.to_string_lossy().contains(' ') => {
            Err(Error::from(error).help("to tag these words themselves, put --text before them"))
        }
        found => Ok(found.map(drop)?),
    }
}

/// Reads on another thread, so that tagging takes whatever has come and never waits for more. It ends at an error.
pub fn read_ahead(texts: Vec<String>, files: Vec<PathBuf>, options: ReadOptions) -> Receiver<Result<Document>> {
    let (sender, receiver) = sync_channel(GROUP_DOCUMENTS);
    std::thread::spawn(move || {
        let open = |path: PathBuf| -> Box<dyn Iterator<Item = Result<Document>>> {
            match Reader::open(&path, options) {
                Ok(reader) => Box::new(reader),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        };
        for item in texts.into_iter().map(Document::new).map(Ok).chain(files.into_iter().flat_map(open)) {
            let failed = item.is_err();
            if sender.send(item).is_err() || failed {
                break;
            }
        }
    });
    receiver
}

/// Hands `done` each group as it was read and as tagged. The documents before a bad one are answered.
pub fn tag_in_groups(
    tagger: &Tagger,
    documents: &Receiver<Result<Document>>,
    mut done: impl FnMut(&[Document], &[Document]) -> Result<()>,
) -> Result<()> {
    while let Ok(first) = documents.recv() {
        let (mut group, mut bytes, mut outcome) = (Vec::new(), 0, Ok(()));
        for item in [first].into_iter().chain(documents.try_iter()) {
            match item {
                Ok(document) => {
                    bytes += document.text.len();
                    group.push(document);
                }
                Err(error) => outcome = Err(error),
            }
            if group.len() >= GROUP_DOCUMENTS || bytes >= GROUP_BYTES {
                break;
            }
        }
        let mut tagged = group.clone();
        tagger.tag_documents(&mut tagged)?;
        done(&group, &tagged)?;
        outcome?;
    }
    Ok(())
}
