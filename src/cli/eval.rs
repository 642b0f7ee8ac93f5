//! `spanwise eval`.

use std::path::PathBuf;

use clap::Args;

use super::flags::{Input, ModelChoice, Report};
use crate::corpus::{Groups, Reader, Score, score_predictions};
use crate::error::{Error, InFile, Result};

#[derive(Args)]
pub struct Arguments {
    /// The corpus with the right entities
    gold: PathBuf,
    /// Score this file of the same documents, rather than a model
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "beam", "combine", "threshold"])]
    predictions: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    model: ModelChoice,
    #[command(flatten)]
    report: Report,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { gold, predictions, input, model, report } = arguments;
    report.check([&gold].into_iter().chain(&predictions).chain(&model.model))?;
    if let Some(predictions) = predictions {
        return report.print(&score_predictions(&gold, &predictions, input.options(true))?);
    }
    let tagger = model.open()?;
    let (mut score, mut count, mut unknown) = (Score::default(), 0, std::collections::BTreeSet::new());
    for group in Groups::read_ahead(Reader::open(&gold, input.options(true))?) {
        let gold = group?;
        let mut tagged = gold.clone();
        tagger.tag_documents(&mut tagged)?;
        for (gold, tagged) in gold.iter().zip(tagged) {
            score.add_document(gold, &tagged.entities);
            unknown.extend(
                gold.entities.iter().map(|entity| &entity.label).filter(|l| !tagger.types().contains(l)).cloned(),
            );
        }
        count += gold.len();
    }
    if count == 0 {
        return Err(Error::new("the file holds no documents")).in_file(&gold);
    }
    if !unknown.is_empty() {
        let unknown: Vec<_> = unknown.into_iter().collect();
        log::warn!("the model never gives {}; its types are {}", unknown.join(", "), tagger.types().join(", "));
    }
    report.print(&score)
}
