//! A step of the paper's model: one graph, which the host puts together during the step before.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::{env, fs};

use spanwise::{Device, Document, Precision, Trainer};
use tempfile::tempdir;

use crate::counts::take_calls;
use crate::standin::under_standin;
use crate::training::{GPU, assert_close, corpus, tiny};

/// What the driver was asked for in a step.
struct Step {
    loss: f64,
    calls: BTreeMap<String, usize>,
    kernels: Vec<String>,
}

impl Step {
    fn count(&self, kind: &str) -> usize {
        self.calls.get(kind).copied().unwrap_or(0)
    }

    /// The launches of decoder passes, which run one after another.
    fn sweeps(&self) -> Vec<&str> {
        let kernels = self.kernels.iter().map(String::as_str);
        kernels.filter(|name| name.starts_with("decoder") && !name.contains("attended")).collect()
    }

    #[track_caller]
    fn assert_is_one_graph(&self) {
        let kinds = ["graph launch", "launch", "graph built", "download", "wait"];
        assert_eq!(kinds.map(|kind| self.count(kind)), [1, 0, 0, 1, 1], "{:?}", self.calls);
        assert_eq!(self.kernels.last().unwrap(), "adam");
    }
}

fn steps(trainer: &Trainer, documents: Vec<Document>, out: &Path) -> Vec<Step> {
    let (trace, mut steps) = (env::var_os("SPANWISE_STANDIN_TRAFFIC").unwrap(), Vec::new());
    let take_kernels = || {
        let lines = fs::read_to_string(&trace).unwrap_or_default();
        fs::write(&trace, "").unwrap();
        lines.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
    };
    trainer
        .train(documents, Vec::new(), out, |progress| {
            steps.push(Step { loss: progress.loss, calls: take_calls(), kernels: take_kernels() })
        })
        .unwrap();
    steps
}

fn losses(steps: &[Step]) -> Vec<f64> {
    steps.iter().map(|step| step.loss).collect()
}

/// Six batches of two, of several lengths.
fn paper(more: &[&str]) -> (Trainer, Vec<Document>) {
    (tiny("attn-seq2biseq", &[&["train.epochs=1", "train.batching=auto"], more].concat()), vec![corpus(); 3].concat())
}

/// A GPU batches by length unasked, so the CPU is asked to.
fn assert_steps(settings: &[(&str, &str)], more: &[&str], sweeps: &[&str]) {
    under_standin(settings, || {
        let (trainer, documents) = paper(more);
        let on_cpu = trainer.clone().device(Device::Cpu).set("train.batching", "length").unwrap();
        let expected = steps(&on_cpu, documents.clone(), tempdir().unwrap().path());
        let found = steps(&trainer.device(GPU), documents, tempdir().unwrap().path());
        assert_close(&losses(&found), &losses(&expected), 1e-4);
        // The second step builds the graph, and the last ends the epoch.
        for step in &found[2..5] {
            step.assert_is_one_graph();
            assert_eq!(step.sweeps(), sweeps);
        }
    });
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn batches_of_any_length_share_a_graph_with_two_sweeps_on_clusters() {
    let settings = [("ORDER", "shuffled"), ("CLUSTERS", "3")];
    assert_steps(&settings, &["head.units=66"], &["decoder_cluster", "decoder_cluster_backward"]);
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn a_card_without_clusters_has_two_sweeps_too() {
    assert_steps(&[("CLUSTERS", "0")], &["head.units=66"], &["decoder", "decoder_backward"]);
}

/// Takes a run up to a step, and leaves its checkpoint.
fn interrupt(trainer: &Trainer, documents: &[Document], out: &Path, last_step: usize) {
    let trainer = trainer.clone().resume().checkpoint_every(Default::default());
    let run = || {
        trainer.train(documents.to_vec(), Vec::new(), out, |progress| {
            if progress.step == last_step {
                resume_unwind(Box::new(()));
            }
        })
    };
    assert!(catch_unwind(AssertUnwindSafe(run)).is_err());
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn a_run_keeps_its_batches_and_its_weights_on_whatever_device_it_resumes() {
    under_standin(&[], || {
        let (trainer, documents) = paper(&[]);
        let [on_cpu, on_gpu] = [Device::Cpu, GPU].map(|device| trainer.clone().device(device));
        let [cpu_alone, gpu_alone] =
            [&on_cpu, &on_gpu].map(|trainer| losses(&steps(trainer, documents.clone(), tempdir().unwrap().path())));
        assert!((cpu_alone[2] / gpu_alone[2] - 1.0).abs() > 1e-3, "the CPU leaves the order alone");
        let resumed = |first: &Trainer, then: &Trainer| {
            let out = tempdir().unwrap();
            interrupt(first, &documents, out.path(), 2);
            losses(&steps(&then.clone().resume(), documents.clone(), out.path()))
        };
        assert_eq!(resumed(&on_gpu, &on_gpu), gpu_alone[2..]);
        assert_close(&resumed(&on_gpu, &on_cpu), &gpu_alone[2..], 1e-4);
        assert_close(&resumed(&on_cpu, &on_gpu), &cpu_alone[2..], 1e-4);
    });
}

/// A checkpoint after every step drops the work ahead, so that run shows what the other must give.
#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn a_step_that_overflows_in_f16_is_taken_again_without_the_work_ahead() {
    under_standin(&[], || {
        let (trainer, documents) = paper(&["train.rate=8"]);
        let trainer = trainer.device(GPU).precision(Precision::F16);
        let [found, expected] = [trainer.clone(), trainer.checkpoint_every(Default::default())]
            .map(|trainer| steps(&trainer, documents.clone(), tempdir().unwrap().path()));
        assert!(found[1..5].iter().any(|step| step.count("download") > 1), "no step overflowed");
        assert_eq!(losses(&found), losses(&expected));
    });
}

mod slow {
    use spanwise::Entity;

    use super::*;

    /// Sentences of 30 words, with entities nested three deep.
    fn like_genia(sentences: usize) -> Vec<Document> {
        let sentence = |number: usize| {
            let mut document =
                Document::new((0..30).map(|word| format!("w{:03} ", (number + word) % 1000)).collect::<String>());
            let kinds = [number % 5, number / 5 % 5, number / 25 % 2];
            let entity = |(level, kind): (usize, usize)| Entity::new(0..5 * (2 + level) - 1, format!("T{kind}"));
            document.entities.extend(kinds.into_iter().enumerate().map(entity));
            document
        };
        (0..sentences).map(sentence).collect()
    }

    #[test]
    #[ignore = "emulates steps of the paper's size"]
    fn a_step_of_the_preset_on_an_h100_is_one_graph_with_two_sweeps() {
        let h100 = [
            ("ONLY_COUNT", "1"),
            ("MULTIPROCESSORS", "132"),
            ("CLUSTERS", "15"),
            ("SPANWISE_TILE", "linear_wgmma_128"),
        ];
        under_standin(&h100, || {
            let trainer = Trainer::new("attn-seq2biseq").unwrap().set("train.epochs", "1").unwrap();
            let trainer = trainer.device(GPU).precision(Precision::Bf16);
            let step = steps(&trainer, like_genia(4 * 32), tempdir().unwrap().path()).swap_remove(2);
            step.assert_is_one_graph();
            assert_eq!(step.sweeps(), ["decoder_cluster", "decoder_cluster_backward"]);
        });
    }
}
