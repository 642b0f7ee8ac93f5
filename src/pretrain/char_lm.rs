//! Training a forward and a backward character language model, side by side, on sentences as a tagger shows them.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU16};
use std::path::Path;

use super::char_lm_learner::{CharLmLearner, Loss};
use super::meter::ProgressMeter;
use super::{Corpus, Splitting};
use crate::backend::Precision;
use crate::backend::cpu::Cpu;
use crate::backend::random::Random;
use crate::checkpoint::language_model::FOLDER_FILES;
use crate::error::{Error, InFile, Result};
use crate::model::language_model::LanguageModelDescription;

const DELIMITER: char = '\n';
/// The commonest characters get a symbol each. The rest, and those seen once, train the unknown one.
const MAX_CHARACTERS: usize = 1000;
/// Longer sentences are cut, since a few long ones would keep a batch waiting.
const MAX_WORDS: usize = 64;
const MAX_SENTENCE_BYTES: usize = 1024;
/// How much text is shuffled at a time.
const SHUFFLED_BYTES: usize = 1 << 26;
/// One sentence in so many is held out, or fewer where that would be more than the bytes below.
const HELD_OUT_ONE_IN: u64 = 50;
const HELD_OUT_BYTES: u64 = 200_000;
const WARM_UP: f32 = 0.02;

pub struct CharLmSettings {
    pub splitting: Splitting,
    pub embedding: NonZeroU16,
    pub units: NonZeroU16,
    pub layers: NonZeroU8,
    pub passes: usize,
    /// Characters in a step.
    pub batch: usize,
    pub rate: f32,
    pub seed: u64,
    pub precision: Precision,
    pub threads: Option<usize>,
}

/// Trains both models, and writes them to the folder `out` after every pass.
pub fn learn_language_models(corpus: &Corpus, settings: &CharLmSettings, out: &Path) -> Result<()> {
    let (cpu, random) = (Cpu::new(settings.threads)?.in_precision(settings.precision), Random::new(settings.seed));
    cpu.require_training()?;
    let (characters, length) = count_characters(corpus, settings.splitting)?;
    log::info!("counted {length} characters, of which {} distinct ones get a symbol", characters.len());
    let learner = |is_forward| {
        let CharLmSettings { embedding, units, layers, .. } = *settings;
        let (characters, delimiter) = (characters.clone(), DELIMITER.to_string());
        let description =
            LanguageModelDescription { is_forward, characters, delimiter, embedding, units, layers, projection: None };
        CharLmLearner::new(&cpu, description, random.named("weights").child(is_forward.into()))
    };
    let total = length * settings.passes as u64;
    let mut run = Run {
        settings,
        learners: [learner(true)?, learner(false)?],
        random,
        meter: ProgressMeter::new("characters", Some(total)),
        recent: [Loss::default(); 2],
        done: 0,
        total,
    };
    for pass in 1..=settings.passes {
        let stage = format!("pass {pass}/{}", settings.passes);
        let held_out = run.pass(corpus, &stage, HELD_OUT_ONE_IN.max(length / HELD_OUT_BYTES))?;
        std::fs::create_dir_all(out).in_file(out)?;
        let mut losses = [Loss::default(); 2];
        for ((learner, name), loss) in run.learners.iter().zip(FOLDER_FILES).zip(&mut losses) {
            learner.file()?.save(&out.join(name))?;
            for batch in batches(&held_out, settings.batch) {
                *loss += learner.evaluate(batch)?;
            }
        }
        let (kind, losses) = if held_out.is_empty() { ("training", run.recent) } else { ("held-out", losses) };
        run.meter.report(run.done, format_args!("{stage}  {kind} {}", perplexities(losses)));
        run.recent = [Loss::default(); 2];
    }
    Ok(())
}

fn perplexities([forward, backward]: [Loss; 2]) -> String {
    format!("perplexity {:.3} forward, {:.3} backward", forward.perplexity(), backward.perplexity())
}

fn for_each_sentence(corpus: &Corpus, splitting: Splitting, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    for document in corpus.documents() {
        for sentence in splitting.sentences(document?, MAX_WORDS) {
            let mut rest = sentence.as_str();
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(rest.floor_char_boundary(MAX_SENTENCE_BYTES));
                visit(piece)?;
            }
        }
    }
    Ok(())
}

/// The characters that get a symbol, sorted, and the length of the text.
fn count_characters(corpus: &Corpus, splitting: Splitting) -> Result<(Vec<char>, u64)> {
    let mut counts = BTreeMap::from([(DELIMITER, u64::MAX / 2), (' ', u64::MAX / 2)]);
    let (mut length, mut meter) = (0, ProgressMeter::new("characters", None));
    for_each_sentence(corpus, splitting, |sentence| {
        sentence.chars().for_each(|character| *counts.entry(character).or_insert(0) += 1);
        length += characters_in(sentence);
        meter.report_if_due(length, format_args!("counting"));
        Ok(())
    })?;
    if length == 0 {
        return Err(corpus.refuse("there are no words to learn from"));
    }
    let mut most_frequent: Vec<_> = counts.into_iter().filter(|&(_, count)| count > 1).collect();
    most_frequent.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let mut characters: Vec<_> =
        most_frequent.into_iter().take(MAX_CHARACTERS).map(|(character, _)| character).collect();
    characters.sort_unstable();
    Ok((characters, length))
}

fn characters_in(sentence: &str) -> u64 {
    sentence.chars().count() as u64
}

/// Runs of sentences, each of `characters` or a little more.
fn batches(mut sentences: &[String], characters: usize) -> impl Iterator<Item = &[String]> {
    std::iter::from_fn(move || {
        let mut length = 0;
        let is_full = |sentence: &String| {
            length += characters_in(sentence);
            length >= characters as u64
        };
        let count = sentences.iter().position(is_full).map_or(sentences.len(), |last| last + 1);
        sentences.split_off(..count).filter(|batch| !batch.is_empty())
    })
}

struct Run<'a> {
    settings: &'a CharLmSettings,
    learners: [CharLmLearner<'a, Cpu>; 2],
    random: Random,
    meter: ProgressMeter,
    /// The training losses since the last line of progress.
    recent: [Loss; 2],
    /// Characters read, of the `total` of all passes.
    done: u64,
    total: u64,
}

impl Run<'_> {
    /// Learns from all sentences but one in `held_out_one_in`, which it returns.
    fn pass(&mut self, corpus: &Corpus, stage: &str, held_out_one_in: u64) -> Result<Vec<String>> {
        let (mut waiting, mut bytes, mut held_out, mut count) = (Vec::new(), 0, Vec::new(), 0u64);
        for_each_sentence(corpus, self.settings.splitting, |sentence| {
            count += 1;
            if count.is_multiple_of(held_out_one_in) {
                self.done += characters_in(sentence);
                held_out.push(sentence.to_owned());
                return Ok(());
            }
            waiting.push(sentence.to_owned());
            bytes += sentence.len() + size_of::<String>();
            if bytes >= SHUFFLED_BYTES {
                bytes = 0;
                self.learn_shuffled(std::mem::take(&mut waiting), stage)?;
            }
            Ok(())
        })?;
        self.learn_shuffled(waiting, stage)?;
        Ok(held_out)
    }

    fn learn_shuffled(&mut self, mut sentences: Vec<String>, stage: &str) -> Result<()> {
        let random = self.random.child(self.done);
        for index in 1..sentences.len() {
            sentences.swap(index, random.below(index, index + 1));
        }
        for batch in batches(&sentences, self.settings.batch) {
            let progress = format!("{stage}  training {}", perplexities(self.recent));
            if self.recent[0].symbols > 0 && self.meter.report_if_due(self.done, format_args!("{progress}")) {
                self.recent = [Loss::default(); 2];
            }
            let length: u64 = batch.iter().map(|sentence| characters_in(sentence)).sum();
            let gone = ((self.done + length / 2) as f64 / self.total as f64) as f32;
            let rate = self.settings.rate * (gone / WARM_UP).min(1.0 - gone).max(0.0);
            for (learner, recent) in self.learners.iter_mut().zip(&mut self.recent) {
                *recent += learner.learn(batch, rate).map_err(|error: Error| error.help("lower --rate"))?;
            }
            self.done += length;
        }
        Ok(())
    }
}
