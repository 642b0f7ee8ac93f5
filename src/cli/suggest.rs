//! `spanwise suggest`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::RangedU64ValueParser;

use super::flags::{Input, ModelChoice, Types};
use super::output::{answer_format, check_pair, check_result, with_writer};
use super::progress::ReadProgress;
use super::tag::{check_input, documents};
use crate::error::{Error, InFile, Result};
use crate::formats::{Groups, Losses, OutputFormat, ReadOptions};
use crate::shortlist::{LEAST_SCORE, Shortlist};

#[derive(Args)]
pub struct Arguments {
    /// The documents to choose among, in any format that `tag` reads
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// How many documents to choose
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=1_000_000))]
    count: usize,
    /// Leave out the texts of these corpora, such as those that are labelled already
    #[arg(long, value_name = "FILE", num_args = 1..)]
    except: Vec<PathBuf>,
    /// The format of the output, such as brat, label-studio or doccano [default: as for `tag`]
    #[arg(long, value_name = "F", value_enum, ignore_case = true)]
    format: Option<OutputFormat>,
    /// Write to this file or folder rather than to standard output
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Replace a file at PATH, with any corrections in it
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    types: Types,
    #[command(flatten)]
    model: ModelChoice,
}

pub fn run(
    Arguments { files, count, except, format, output, overwrite, input, types, model }: Arguments,
) -> Result<()> {
    let (mut types, mut options, output) = (types.map()?, input.for_texts(), output.as_deref());
    check_result(output, files.iter().chain(&except).chain(model.files()))?;
    if let Some(taken) = output.filter(|path| !overwrite && path.is_file()) {
        let help = "write to another place, or give --overwrite";
        return Err(Error::new("the file exists, and may hold somebody's corrections").help(help)).in_file(taken);
    }
    let format = answer_format(format, output)?;
    check_pair(format, output, files.iter().chain(&except))?;
    files.iter().try_for_each(|file| check_input(file, options).in_file(file))?;
    let tagger = model.open()?;
    types.seen.extend(tagger.types().iter().cloned());
    types.check("the model")?;

    let (mut list, mut read, mut new) = (Shortlist::new(count), 0, 0);
    // A corpus is seldom in the same format as the raw text.
    for document in documents(Vec::new(), except, ReadOptions { format: None, text_field: None, ..options }) {
        list.is_new(&document?.text);
    }
    let first = files[0].clone();
    let mut progress = ReadProgress::new(&files, &mut options, output);
    tagger.expect_bytes(progress.total_bytes.unwrap_or(0) as usize);
    for group in Groups::read_ahead(documents(Vec::new(), files, options)) {
        let mut group = group?;
        progress.add(group.len());
        read += group.len();
        group.retain(|document| list.is_new(&document.text));
        new += group.len();
        let mut tagged = group.clone();
        tagger.tag_with(&mut tagged, tagger.call(Some(LEAST_SCORE), &|| true))?;
        for (document, mut tagged) in group.into_iter().zip(tagged) {
            types.apply_to_entities(&mut tagged.entities);
            list.add(document, &tagged.entities);
        }
    }
    progress.finish();
    if new == 0 {
        let cause =
            if read == 0 { "there is no text to choose from" } else { "every text is empty or labelled already" };
        return Err(Error::new(cause)).in_file(&first);
    }

    // The eager search was for ranking. People are to correct the model's usual answers.
    let mut chosen = list.choose();
    let mut replaced = Losses::default();
    tagger.retag(&mut chosen, &mut types, &mut replaced, &|| true)?;
    with_writer(output, format, options.offsets, |writer| {
        writer.expect_answers();
        chosen.iter().try_for_each(|document| writer.write(document))
    })?;
    replaced.warn("replacing the input's entities");
    let others = if new < read {
        format!("; {} more were empty, repeated or labelled already", read - new)
    } else {
        String::new()
    };
    log::info!("chose {} of {new} documents, the most instructive first{others}", chosen.len());
    Ok(())
}
