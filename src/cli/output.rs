//! Where results go, and the checks that writing them loses nothing.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

use super::overwrite::is_model;
use crate::checkpoint::MODEL_FILE;
use crate::error::{Error, InFile, Result};
use crate::files::write_compressed_by_name;
use crate::formats::{Offsets, OutputFormat, Pair, Writer, genetag_companions, is_part_of, write_file};

/// Fails before the work is done if `output` has no folder to go in, or would replace an input file or model.
pub fn check_output<'a>(output: Option<&Path>, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Some(output) = output.filter(|path| *path != Path::new("-")) else { return check_stdout(inputs) };
    if let Some(folder) = output.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        return Err(Error::new(format!("there is no folder {}", folder.display()))).in_file(output);
    }
    check_distinct(output, inputs)
}

/// The same for what is not a model itself, and so has no reason to replace one.
pub fn check_result<'a>(output: Option<&Path>, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    check_output(output, inputs)?;
    match output.filter(|path| path.is_file() && is_model(path)) {
        Some(path) => {
            Err(Error::usage("the output would replace a file of a model").help("write to another place")).in_file(path)
        }
        None => Ok(()),
    }
}

/// With `>> FILE` a command would read its own answers without end, and with `> FILE` the input is already gone.
fn check_stdout<'a>(inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Some(stdout) = Handle::stdout().ok().filter(is_plain_file) else { return Ok(()) };
    match inputs.into_iter().find(|input| handle_of(input).as_ref() == Some(&stdout)) {
        Some(input) => {
            Err(Error::usage("standard output goes to this input").help("write to another file")).in_file(input)
        }
        None => Ok(()),
    }
}

fn is_plain_file(handle: &Handle) -> bool {
    handle.as_file().metadata().is_ok_and(|found| found.is_file())
}

/// What tells a file under any of its names. `-` is the file that standard input comes from. To open a pipe would wait.
fn handle_of(path: &Path) -> Option<Handle> {
    match path == Path::new("-") {
        true => Handle::stdin().ok().filter(is_plain_file),
        false => path.is_file().then(|| Handle::from_path(path).ok())?,
    }
}

/// The same for a result and a page beside it, which must not replace each other either.
pub fn check_outputs<'a>(
    [result, page]: [&Option<PathBuf>; 2],
    inputs: impl IntoIterator<Item = &'a PathBuf> + Clone,
) -> Result<()> {
    let place = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    if page.as_deref().is_some_and(|page| place(page) == place(result.as_deref().unwrap_or(Path::new("-")))) {
        return Err(Error::usage("the page needs a file of its own, apart from the output"));
    }
    if let Some(page) = page.as_deref() {
        check_result(Some(page), inputs.clone())?;
        if !matches!(OutputFormat::of_file(page), Ok(None | Some(OutputFormat::Html))) {
            return Err(Error::usage("this is written as an HTML page").help("name a file such as NAME.html"))
                .in_file(page);
        }
    }
    check_result(result.as_deref(), inputs)
}

/// Fails if `output` is one of the files in `inputs`, the other half of one, or the model in one of the folders.
pub fn check_distinct<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let (Some(replaced), Ok(place)) = (handle_of(output), output.canonicalize()) else { return Ok(()) };
    let whole = |input: &PathBuf| {
        let files = Pair::found(input).map_or(vec![input.clone()], |pair| vec![pair.texts, pair.entities]);
        files
            .into_iter()
            .chain([input.join(MODEL_FILE)])
            .chain(genetag_companions(input).into_iter().flatten())
            .collect::<Vec<_>>()
    };
    let is_lost = |input| {
        whole(input).iter().any(|part| handle_of(part).as_ref() == Some(&replaced)) || is_part_of(&place, input)
    };
    if inputs.into_iter().any(is_lost) {
        return Err(Error::usage("the output is also an input, which would be lost").help("write to another place"))
            .in_file(output);
    }
    Ok(())
}

/// Runs `write` on the file, which appears only if all goes well, or else on standard output.
pub fn with_output(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    if let Some(path) = path.filter(|path| *path != Path::new("-")) {
        return write_compressed_by_name(path, write);
    }
    let mut out = io::BufWriter::new(io::stdout().lock());
    write(&mut out)?;
    Ok(out.flush()?)
}

/// The format that `--format` names, or else the extension of `--output`.
pub fn output_format(named: Option<OutputFormat>, output: Option<&Path>) -> Result<Option<OutputFormat>> {
    match (named, output) {
        // These two go by many extensions.
        (Some(OutputFormat::Conll | OutputFormat::Text), _) => Ok(named),
        (_, Some(path)) => Ok(named.or(OutputFormat::of_file(path)?)),
        (_, None) => Ok(named),
    }
}

/// The same for a model's answers, which are otherwise text on a terminal and JSON lines elsewhere.
pub fn answer_format(named: Option<OutputFormat>, output: Option<&Path>) -> Result<OutputFormat> {
    let usual = if output.is_none() && io::stdout().is_terminal() { OutputFormat::Text } else { OutputFormat::Jsonl };
    Ok(output_format(named, output)?.unwrap_or(usual))
}

/// The files that writing `output` replaces: both of a byteNER pair.
pub fn check_pair<'a>(
    format: OutputFormat,
    output: Option<&Path>,
    inputs: impl IntoIterator<Item = &'a PathBuf> + Clone,
) -> Result<()> {
    let pair = output.and_then(Pair::named).filter(|_| format == OutputFormat::Bytener);
    pair.into_iter()
        .flat_map(|pair| [pair.texts, pair.entities])
        .try_for_each(|half| check_distinct(&half, inputs.clone()))
}

/// Like [`with_output`], for documents.
pub fn with_writer(
    path: Option<&Path>,
    format: OutputFormat,
    offsets: Offsets,
    write: impl FnOnce(&mut Writer<&mut dyn Write>) -> Result<()>,
) -> Result<()> {
    if let Some(path) = path.filter(|path| *path != Path::new("-")) {
        return write_file(path, format, offsets, write);
    }
    let colour = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
    with_output(None, |out| {
        let mut writer = Writer::new(out, format, offsets, colour);
        // A program at the end of a pipe would take the mark for a part of the first heading.
        if Handle::stdout()
            .is_ok_and(|out| out.as_file().metadata().is_ok_and(|file| file.is_file() && file.len() == 0))
        {
            writer.mark_as_utf8()?;
        }
        write(&mut writer).and_then(|()| writer.finish().map(drop))
    })
}
