//! Measuring a model's speed as a user meets it: from text to entities, tokenising included.

use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::backend::cpu::Cpu;
use crate::backend::{Backend, KernelTime, Timings};
use crate::error::{Error, Result};
use crate::model::{Blueprint, Loaded};
use crate::train::{Example, Examples, Learner, TrainSettings, mark};
use crate::{Document, Tagger};

/// Sentences written for this purpose, enough for one batch in training.
pub fn sample() -> Vec<Document> {
    let lines = include_str!("sample.txt").lines();
    lines.clone().chain(lines).map(Document::new).collect()
}

#[derive(Serialize)]
pub struct Measurements {
    device: String,
    documents: usize,
    words: usize,
    latency: Option<Latency>,
    throughput: Option<Speed>,
    training: Option<Speed>,
}

#[derive(Serialize)]
struct Latency {
    median_ms: f64,
    p99_ms: f64,
    mean_ms: f64,
    #[serde(flatten)]
    speed: Speed,
}

#[derive(Serialize)]
struct Speed {
    words_per_second: f64,
    passes: usize,
    /// Of all passes together.
    seconds: f64,
    kernels: Vec<KernelTime>,
}

/// The first calls pack the weights and size the arena.
const WARM_UP_DOCUMENTS: usize = 32;

impl Measurements {
    pub fn of(tagger: &Tagger, documents: &[Document]) -> Result<Self> {
        let sentences = documents.iter().flat_map(|document| tagger.model.blueprint().segment(document, &[]));
        let words = sentences.map(|words| words.len()).sum();
        if words == 0 {
            return Err(Error::new("there are no words to measure on"));
        }
        tagger.tag_documents(&mut documents[..documents.len().min(WARM_UP_DOCUMENTS)].to_vec())?;
        let (device, documents) = (tagger.model.device_name(), documents.len());
        Ok(Self { device, documents, words, latency: None, throughput: None, training: None })
    }

    /// Repeats `pass`, which goes over all the words once, for at least `least`.
    fn repeat(&self, least: Duration, mut pass: impl FnMut() -> Result<()>) -> Result<Speed> {
        let (start, mut passes) = (Instant::now(), 0);
        while passes == 0 || start.elapsed() < least {
            pass()?;
            passes += 1;
        }
        let seconds = start.elapsed().as_secs_f64();
        Ok(Speed { words_per_second: (passes * self.words) as f64 / seconds, passes, seconds, kernels: Vec::new() })
    }

    fn repeat_tagging(&self, tagger: &Tagger, least: Duration, pass: impl FnMut() -> Result<()>) -> Result<Speed> {
        let timings = tagger.model.timings().inspect(|timings| timings.start());
        let speed = self.repeat(least, pass)?;
        Ok(Speed { kernels: timings.map(Timings::stop).unwrap_or_default(), ..speed })
    }

    pub fn measure_latency(&mut self, tagger: &Tagger, documents: &mut [Document], least: Duration) -> Result<()> {
        let mut times = Vec::new();
        let speed = self.repeat_tagging(tagger, least, || {
            for document in documents.chunks_mut(1) {
                let start = Instant::now();
                tagger.tag_documents(document)?;
                times.push(1e3 * start.elapsed().as_secs_f64());
            }
            Ok(())
        })?;
        times.sort_by(f64::total_cmp);
        let percentile = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
        let mean_ms = times.iter().sum::<f64>() / times.len() as f64;
        self.latency = Some(Latency { median_ms: percentile(50), p99_ms: percentile(99), mean_ms, speed });
        Ok(())
    }

    pub fn measure_throughput(&mut self, tagger: &Tagger, documents: &mut [Document], least: Duration) -> Result<()> {
        self.throughput = Some(self.repeat_tagging(tagger, least, || tagger.tag_documents(documents))?);
        Ok(())
    }

    /// Trains a copy of the model on `documents`, in their order, and throws it away.
    pub fn measure_training(
        &mut self,
        blueprint: Blueprint,
        weights: &Loaded,
        settings: TrainSettings,
        threads: Option<usize>,
        documents: &[Document],
        least: Duration,
    ) -> Result<()> {
        let Examples { list, sets } = Examples::new(&blueprint, mark(&blueprint, documents));
        let examples: Vec<&Example> = list.iter().collect();
        let batches: Vec<_> = examples.chunks(settings.batch).collect();
        let mut learner = Learner::new(Cpu::new(threads)?, blueprint, settings, |spec| weights.values(spec))?;
        // Halfway through a long run, scheduled sampling is at its full rate.
        let step = |learner: &mut Learner<Cpu>, batch| learner.step(batch, &sets, 5_000, 10_000).map(drop);
        step(&mut learner, batches[0])?;
        learner.model.backend.timings().inspect(|timings| timings.start());
        let speed = self.repeat(least, || batches.iter().try_for_each(|batch| step(&mut learner, batch)))?;
        let kernels = learner.model.backend.timings().map(Timings::stop).unwrap_or_default();
        self.training = Some(Speed { kernels, ..speed });
        Ok(())
    }
}

impl Display for Measurements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}; {} documents, {} words", self.device, self.documents, self.words)?;
        if let Some(Latency { median_ms, p99_ms, speed, .. }) = &self.latency {
            write!(f, "\none at a time: median {median_ms:.2} ms, 99th percentile {p99_ms:.2} ms, {speed}")?;
        }
        self.throughput.iter().try_for_each(|speed| write!(f, "\nbatched: {speed}"))?;
        self.training.iter().try_for_each(|speed| write!(f, "\ntraining on the CPU: {speed}"))
    }
}

impl Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:.0} words/s", self.words_per_second)?;
        if self.kernels.is_empty() {
            return Ok(());
        }
        writeln!(f, "  {:24} {:>8} {:>10} {:>6}", "kernel", "calls", "ms", "share")?;
        let outside = self.seconds - self.kernels.iter().map(|time| time.seconds).sum::<f64>();
        let rows = self.kernels.iter().map(|time| (time.kernel, time.calls.to_string(), time.seconds));
        for (kernel, calls, seconds) in rows.chain([("outside the kernels", String::new(), outside)]) {
            writeln!(f, "  {kernel:24} {calls:>8} {:>10.1} {:>5.1}%", 1e3 * seconds, 100.0 * seconds / self.seconds)?;
        }
        Ok(())
    }
}
