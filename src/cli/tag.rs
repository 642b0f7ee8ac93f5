//! `spanwise tag`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;

use super::attention::AttentionPage;
use super::flags::{Input, ModelChoice, Types};
use super::output::{answer_format, check_outputs, check_pair, with_output, with_writer};
use super::progress::ReadProgress;
use crate::checkpoint::store::InPlace;
use crate::error::{Error, InFile, Result};
use crate::formats::{Groups, Losses, OutputFormat, ReadOptions, Reader};
use crate::text::Document;

/// A Linux terminal silently drops the rest of a typed or pasted line.
const TERMINAL_LINE_BYTES: usize = 4095;

#[derive(Args)]
pub struct Arguments {
    /// Raw text, a table, a corpus, or PubMed's files or a folder of them, gzipped or not [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Tag this text, as one document
    #[arg(long, conflicts_with = "files", allow_hyphen_values = true)]
    text: Vec<String>,
    /// The format of the output [default: by the extension of --output; else text on a terminal, and jsonl elsewhere]
    #[arg(long, value_name = "F", value_enum, ignore_case = true)]
    format: Option<OutputFormat>,
    /// Write to this file rather than to standard output
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Mark a record that is not valid UTF-8, leave it untagged, and go on
    #[arg(long)]
    keep_going: bool,
    /// Also write an HTML page of heat maps of the decoders' attention
    #[arg(long, value_name = "PAGE")]
    attention: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    types: Types,
    #[command(flatten)]
    model: ModelChoice,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { mut files, text, format, output, keep_going, attention, input, types, model } = arguments;
    let mut types = types.map()?;
    let mut options = ReadOptions { keep_going, ..input.for_texts() };
    if files.is_empty() && text.is_empty() {
        files.push("-".into());
    }
    check_outputs([&output, &attention], files.iter().chain(model.files()))?;
    let format = answer_format(format, output.as_deref())?;
    check_pair(format, output.as_deref(), &files)?;
    files.iter().try_for_each(|file| check_input(file, options).in_file(file))?;
    let (tagger, mut in_place) = InPlace::during(|| model.open())?;
    types.seen.extend(tagger.types().iter().cloned());
    types.check("the model")?;
    let mut progress = ReadProgress::new(&files, &mut options, output.as_deref());
    tagger.expect_bytes(progress.total_bytes.unwrap_or(0) as usize);
    let mut page = attention.as_ref().map(|_| AttentionPage::new(&tagger)).transpose()?;
    let typed = files == [Path::new("-")] && io::stdin().is_terminal();
    if typed {
        log::info!("type or paste text; Ctrl-D ends");
    }
    let groups =
        Groups::read_ahead(documents(text, files, options)).whole_articles(tagger.model.config().context() > 0);

    let mut replaced = Losses::default();
    with_writer(output.as_deref(), format, options.offsets, |writer| {
        writer.expect_answers();
        for group in groups {
            let mut group = group?;
            let tagged = tagger.retag(&mut group, &mut types, &mut replaced, &|| true);
            in_place.check().and(tagged)?;
            group.iter().try_for_each(|document| writer.write(document))?;
            page.iter_mut().try_for_each(|page| page.add(&group))?;
            writer.flush()?;
            progress.add(group.len());
            if typed && group.iter().flat_map(|found| found.text.lines()).any(|line| line.len() == TERMINAL_LINE_BYTES)
            {
                log::warn!("the terminal cut that line at {TERMINAL_LINE_BYTES} bytes; give a longer one in a file");
            }
        }
        Ok(())
    })?;
    in_place.check()?;
    progress.finish();
    replaced.warn("replacing the input's entities");
    page.map_or(Ok(()), |page| with_output(attention.as_deref(), |out| Ok(write!(out, "{page}")?)))
}

/// A mistyped name should not show only after the files before it have been tagged.
pub fn check_input(file: &Path, options: ReadOptions) -> Result<()> {
    match file.metadata() {
        _ if file == Path::new("-") => Ok(()),
        Ok(found) if found.is_dir() => Reader::open(file, options).map(drop),
        Err(error) if file.to_string_lossy().contains(' ') => {
            Err(Error::from(error).help("to tag these words themselves, put --text before them"))
        }
        found => Ok(found.map(drop)?),
    }
}

/// The texts, and then the documents of each file, which is opened when its turn comes.
pub fn documents(
    texts: Vec<String>,
    files: Vec<PathBuf>,
    options: ReadOptions,
) -> impl Iterator<Item = Result<Document>> {
    let open = move |path: PathBuf| -> Box<dyn Iterator<Item = Result<Document>> + Send> {
        match Reader::open(&path, options) {
            Ok(reader) => Box::new(reader),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    };
    texts.into_iter().map(Document::new).map(Ok).chain(files.into_iter().flat_map(open))
}
