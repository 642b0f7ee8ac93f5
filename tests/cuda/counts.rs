//! What one sentence and one step of training ask of the driver, held to the table in docs/gpu.md.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use spanwise::{Device, Options, Precision, Tagger, Trainer};
use tempfile::tempdir;

use crate::standin::{ROOT, under_standin};
use crate::training::{GPU, corpus, tiny};

type Calls = BTreeMap<String, usize>;

/// The kinds of the calls that were made since the last time that this was asked, in order.
pub fn take_call_list() -> Vec<String> {
    let file = env::var_os("SPANWISE_STANDIN_CALLS").unwrap();
    let list = fs::read_to_string(&file).unwrap_or_default().lines().map(String::from).collect();
    fs::write(file, "").unwrap();
    list
}

pub fn take_calls() -> Calls {
    let mut calls = Calls::new();
    take_call_list().into_iter().for_each(|kind| *calls.entry(kind).or_default() += 1);
    calls
}

/// The row of the docs' table, which has no column for the kinds of call that must not occur.
fn row(work: &str, mut calls: Calls) -> String {
    let columns = ["kernel", "launch", "graph launch", "allocation", "upload", "download", "wait"];
    let cells = columns.map(|kind| calls.remove(kind).unwrap_or(0).to_string());
    assert_eq!(calls, Calls::new(), "{work}");
    format!("| {work} | {} |", cells.join(" | "))
}

fn in_bf16(model: &Path) -> Tagger {
    let mut options = Options::default();
    (options.device, options.precision) = (GPU, Some(Precision::Bf16));
    Tagger::open(model, &options).unwrap()
}

/// The fifth step, which neither begins nor ends an epoch.
fn step_calls(trainer: Trainer, out: &Path) -> Calls {
    let (trainer, mut steps) = (trainer.set("train.epochs", "1").unwrap(), Vec::new());
    let trainer = trainer.device(GPU).precision(Precision::Bf16);
    trainer.train(vec![corpus()[0].clone(); 12], Vec::new(), out, |_| steps.push(take_calls())).unwrap();
    steps.swap_remove(4)
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn the_docs_give_the_calls_of_a_sentence_and_of_a_step() {
    under_standin(&[], || {
        let mut rows = Vec::new();
        for preset in ["bert", "attn-seq2biseq", "byte-ner"] {
            let model = tempdir().unwrap();
            let mut step = step_calls(tiny(preset, &[]), model.path());
            step.retain(|kind, _| kind != "node changed" && kind != "overlap");
            assert_eq!((step["download"], step["wait"], step.get("allocation")), (1, 1, None), "{preset}");

            let tagger = in_bf16(model.path());
            for _ in 0..6 {
                take_calls();
                tagger.tag("The IL-4 gene left T cells.").unwrap();
            }
            let mut sentence = take_calls();
            let overlaps = sentence.remove("overlap").unwrap_or(0);
            assert!(preset != "bert" || overlaps == sentence["kernel"] - 1, "{overlaps} kernels overlap");
            // Arguments with padding may differ in bytes that no kernel reads.
            assert!(sentence.remove("node changed").unwrap_or(0) <= sentence["kernel"] / 4);
            rows.extend([row(&format!("`{preset}`, a sentence"), sentence), row(&format!("`{preset}`, a step"), step)]);
        }
        let (docs, rows) = (fs::read_to_string(Path::new(ROOT).join("docs/gpu.md")).unwrap(), rows.join("\n"));
        assert!(docs.contains(&rows), "docs/gpu.md should say:\n{rows}");
    });
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn sentences_of_changing_lengths_go_as_graphs_and_keep_their_entities() {
    under_standin(&[], || {
        let model = Path::new(ROOT).join(crate::TINY_BERT);
        let [on_cpu, on_gpu] = [Device::Cpu, GPU].map(|device| {
            let mut options = Options::default();
            (options.device, options.precision) = (device, Some(Precision::F32));
            Tagger::open(&model, &options).unwrap()
        });
        let texts = ["the gene", "the gene left the cells", "NF-κB left", "the IL-4 gene", "a cell", "T cells rose"];
        for round in 0..3 {
            take_calls();
            for text in texts {
                let [expected, found] = [&on_cpu, &on_gpu].map(|tagger| tagger.tag(text).unwrap());
                assert_eq!(found.len(), expected.len());
                for (found, expected) in found.iter().zip(expected) {
                    assert_eq!((found.start, found.end, &found.label), (expected.start, expected.end, &expected.label));
                    assert!((found.score.unwrap() - expected.score.unwrap()).abs() < 2e-4);
                }
            }
            let calls = take_calls();
            let counts = ["graph launch", "launch", "graph built"].map(|kind| calls.get(kind).copied().unwrap_or(0));
            assert!(round < 2 || counts == [texts.len(), 0, 0], "{calls:?}");
        }
    });
}
