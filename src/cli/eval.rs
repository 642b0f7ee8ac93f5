//! `spanwise eval`.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::RangedU64ValueParser;

use super::flags::{Input, ModelChoice, Report, Types};
use super::output::{check_outputs, with_output};
use crate::error::{Error, InFile, Result};
use crate::formats::{Groups, Predictions, ReadOptions, Reader, Strict, TypeMap};
use crate::scoring::{ErrorPage, Resampling, Score, Scores};
use crate::{Document, Entity, Tagger};

#[derive(Args)]
pub struct Arguments {
    /// The corpus with the right entities
    gold: PathBuf,
    /// Score this file of the same documents, rather than a model
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "beam", "combine", "threshold", "terms", "vocabulary", "link", "abbreviations"])]
    predictions: Option<PathBuf>,
    /// Test the difference from this other model
    #[arg(long, value_name = "M")]
    against_model: Option<PathBuf>,
    /// Test the difference from this other file of predictions
    #[arg(long, value_name = "FILE", conflicts_with = "against_model")]
    against_predictions: Option<PathBuf>,
    /// Skip the entities whose words' labels break this scheme, as seqeval's strict mode does
    #[arg(long, value_name = "SCHEME", value_enum, ignore_case = true)]
    strict: Option<Strict>,
    /// Count an entity as right only if its concept is too
    #[arg(long, conflicts_with = "errors")]
    concepts: bool,
    /// Also write an HTML page of the errors, with a confusion table
    #[arg(long, value_name = "PAGE")]
    errors: Option<PathBuf>,
    /// Random samples for the intervals and the test; 0 for none
    #[arg(long, value_name = "N", default_value_t = Resampling::DEFAULT.samples)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(0..=1_000_000))]
    samples: usize,
    /// The seed of those samples
    #[arg(long, value_name = "N", default_value_t = Resampling::DEFAULT.seed)]
    seed: u64,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    types: Types,
    #[command(flatten)]
    model: ModelChoice,
    #[command(flatten)]
    report: Report,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { gold, predictions, against_model, against_predictions, model, report, .. } = &arguments;
    let files = || [gold].into_iter().chain(predictions).chain(against_predictions);
    check_outputs([&report.output, &arguments.errors], files().chain(model.files()).chain(against_model))?;
    report.is_json()?;
    if files().filter(|file| *file == Path::new("-")).count() > 1 {
        return Err(Error::usage("the gold data and the predictions cannot both come from standard input"));
    }
    let options = ReadOptions { strict: arguments.strict, ..arguments.input.options(true) };
    let mut types = arguments.types.map()?;
    let mut answers = types.for_answers();
    let reader = Reader::open(gold, options)?;
    let open = |file: &Option<PathBuf>, name: &Option<PathBuf>| -> Result<System> {
        Ok(match file {
            Some(file) => System::File(Predictions::open(file, reader.name(), options)?),
            None => System::Model(model.open_other(name.as_deref())?.into()),
        })
    };
    let mut systems = vec![(open(predictions, &model.model)?, Score::new(arguments.concepts))];
    if against_model.is_some() || against_predictions.is_some() {
        systems.push((open(against_predictions, against_model)?, Score::new(arguments.concepts)));
    }

    let mut page = arguments.errors.as_ref().map(|_| ErrorPage::default());
    let reads_context =
        |(system, _): &(System, Score)| matches!(system, System::Model(tagger) if tagger.model.config().context() > 0);
    for group in Groups::read_ahead(reader).whole_articles(systems.iter().any(reads_context)) {
        let mut group = group?;
        group.iter_mut().for_each(|document| types.apply(document));
        for ((system, score), mut page) in systems.iter_mut().zip([page.as_mut(), None]) {
            for (document, mut predicted) in group.iter().zip(system.answer(&group)?) {
                answers.apply_to_entities(&mut predicted);
                score.add_document(document, &predicted);
                page.iter_mut().for_each(|page| page.add_document(document, &predicted));
            }
        }
    }
    if systems[0].1.documents() == 0 {
        return Err(Error::new("the file holds no documents")).in_file(gold);
    }
    if arguments.concepts && !systems[0].1.has_gold_concepts() {
        return Err(Error::new("no gold entity has a concept").help("leave out --concepts")).in_file(gold);
    }
    types.check_kept(&gold.display().to_string())?;
    for (system, _) in &systems {
        types.seen.extend(system.types().iter().cloned());
    }
    types.seen.append(&mut answers.seen);
    types.check("the corpus or the system")?;
    let scores = systems.into_iter().map(|(system, score)| system.finish(&score, &answers).map(|()| score));
    let scores = scores.collect::<Result<Vec<_>>>()?;
    warn_of_stray_types(&scores[0]);
    if let Some(page) = page {
        with_output(arguments.errors.as_deref(), |out| Ok(write!(out, "{page}")?))?;
    }
    let resampling = Resampling { samples: arguments.samples, seed: arguments.seed };
    report.print(&Scores::new(&scores[0], scores.get(1), resampling))
}

fn warn_of_stray_types(score: &Score) {
    let ((stray, f1), gold) = (score.stray_types(), Vec::from_iter(score.gold_types().map(String::as_str)));
    if !stray.is_empty() && !gold.is_empty() {
        log::warn!(
            "the gold file never labels {}, so every prediction of that kind counts as an error; F1 is {:.2} with --types {}",
            stray.join(", "),
            100.0 * f1,
            gold.join(",")
        );
    }
}

/// Where predictions come from.
enum System {
    Model(Box<Tagger>),
    File(Predictions),
}

impl System {
    fn answer(&mut self, gold: &[Document]) -> Result<Vec<Vec<Entity>>> {
        match self {
            Self::File(predictions) => gold.iter().map(|document| predictions.next_for(document)).collect(),
            Self::Model(tagger) => {
                let mut tagged = gold.to_vec();
                tagger.tag_documents(&mut tagged)?;
                Ok(tagged.into_iter().map(|document| document.entities).collect())
            }
        }
    }

    fn types(&self) -> &[String] {
        match self {
            Self::Model(tagger) => tagger.types(),
            Self::File(_) => &[],
        }
    }

    fn finish(self, score: &Score, answers: &TypeMap) -> Result<()> {
        let tagger = match self {
            Self::File(predictions) => {
                if let Some(only) = predictions.only_type().filter(|only| score.gold_types().any(|gold| gold != only)) {
                    log::warn!("GENETAG's mentions all have the type {only}, so they match no gold entity of another");
                }
                return predictions.finish();
            }
            Self::Model(tagger) => tagger,
        };
        let is_known = |label: &str| tagger.types().iter().any(|own| answers.name_of(own) == Some(label));
        let unknown: Vec<_> = score.gold_types().filter(|label| !is_known(label)).cloned().collect();
        if !unknown.is_empty() {
            log::warn!(
                "the model does not know the types {}; its own are {}",
                unknown.join(", "),
                tagger.types().join(", ")
            );
        }
        Ok(())
    }
}
