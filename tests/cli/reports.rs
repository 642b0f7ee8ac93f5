//! `inspect`, `eval`, `quantize`, `bench` and `check`.

use serde_json::json;

use crate::corpus::Corpus;
use crate::harness::{Scratch, WEIGHTS};

#[test]
fn inspect_counts_a_corpus_alike_in_both_formats() {
    let scratch = Scratch::new();
    scratch.write("test.conll.gz", Corpus::test().columns());
    // The eight templates have 65 words and 19 entities, and each is used five times.
    let expected = json!({
        "documents": 40, "sentences": 40, "tokens": 325, "entities": 95, "nested": 30, "depth": 3, "unknown": 0,
        "per_type": {"DNA": 20, "cell": 15, "protein": 60}, "concepts": [],
    });
    let mut report = scratch.run("inspect test.jsonl --json").json();
    assert_eq!(scratch.run("inspect test.conll.gz --json").json(), report);
    assert_eq!(report.as_object_mut().unwrap().remove("findings").unwrap()[0]["kind"], "repeated_sentences");
    assert_eq!(report, expected);
    assert!(scratch.run("inspect test.jsonl").succeeds().stdout.contains("325"));
}

#[test]
fn inspect_describes_a_model() {
    let scratch = Scratch::with_model();
    let (summary, bytes) = (scratch.run("inspect model --json").json(), scratch.read(WEIGHTS));
    let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(summary["parameters"], tensors.iter().map(|(_, tensor)| tensor.data().len() / 4).sum::<usize>());
    assert_eq!(summary["bytes"], bytes.len());
    assert_eq!(summary["types"], json!(["DNA", "cell", "protein"]));
    assert_eq!(summary["settings"]["encoder"]["units"], 16);
    assert!(scratch.run(&format!("inspect {WEIGHTS}")).succeeds().stdout.contains("DNA, cell, protein"));
}

#[test]
fn eval_scores_predictions_on_exact_spans() {
    let scratch = Scratch::new();
    let line = |entities| json!({"text": "IL2 gene in T cells", "entities": entities}).to_string();
    scratch.write("gold.jsonl", line(json!([[0, 8, "DNA"], [0, 3, "protein"], [12, 19, "cell"], [12, 13, "cell"]])));
    scratch.write("found.jsonl", line(json!([[0, 8, "DNA"], [0, 3, "DNA"]])));
    let score = scratch.run("eval gold.jsonl --predictions found.jsonl --json").json();
    let fields =
        ["precision", "recall", "f1", "gold", "predicted", "correct"].map(|name| score[name].as_f64().unwrap());
    assert_eq!(fields, [0.5, 0.25, 1.0 / 3.0, 4.0, 2.0, 1.0]);
    assert_eq!(score["per_type"]["DNA"]["recall"], 1.0);
    assert!(scratch.run("eval gold.jsonl --predictions found.jsonl").succeeds().stdout.contains("33.33"));
    scratch.run("eval gold.jsonl --predictions test.jsonl").ends(1, &["test.jsonl"]);
}

#[test]
fn eval_of_a_model_is_eval_of_what_it_tags() {
    let scratch = Scratch::with_model();
    scratch.write("gold.conll", Corpus::test().outermost().columns());
    let mut direct = scratch.run("eval gold.conll --model model --json").json();
    let error_of = |report: &mut serde_json::Value| report.as_object_mut().unwrap().remove("calibration_error");
    let error = error_of(&mut direct).unwrap().as_f64().unwrap();
    assert!(direct["precision"].as_f64() < direct["recall"].as_f64());
    for format in ["jsonl", "conll"] {
        scratch.run(&format!("tag gold.conll --model model --format {format} --output found")).succeeds();
        let mut from_file = scratch.run("eval gold.conll --predictions found --json").json();
        // JSON rounds the scores, and columns have none.
        let is_near = error_of(&mut from_file).map(|other| (other.as_f64().unwrap() - error).abs() < 1e-4);
        assert_eq!((is_near, &from_file), ((format == "jsonl").then_some(true), &direct));
    }
}

#[test]
fn bench_reports_its_three_measurements() {
    let report = Scratch::with_model().run("bench test.txt --model model --seconds 0 --json").json();
    assert_eq!((&report["documents"], &report["words"]), (&json!(40), &json!(325)));
    assert!(report["latency"]["median_ms"].as_f64().unwrap() <= report["latency"]["p99_ms"].as_f64().unwrap());
    for speed in ["latency", "throughput", "training"].map(|name| &report[name]) {
        let words = speed["words_per_second"].as_f64().unwrap() * speed["seconds"].as_f64().unwrap();
        assert!((words - 325.0).abs() < 1e-6);
        let linear = speed["kernels"].as_array().unwrap().iter().find(|kernel| kernel["kernel"] == "linear").unwrap();
        let number = |value: &serde_json::Value| value.as_f64().unwrap();
        let at_peak = |work: &str, peak: &str| number(&linear[work]) / number(&report["peak"][peak]) / 1e9;
        let least = at_peak("flops", "gflops") + at_peak("half_operations", "half_gops");
        let share = number(&linear["share_of_peak_arithmetic"]);
        assert!(share > 0.0 && (share * number(&linear["seconds"]) / least - 1.0).abs() < 1e-9);
        assert!(number(&linear["share_of_peak_bandwidth"]) > 0.0);
    }
    assert!(cfg!(not(target_os = "linux")) || report["peak_memory_bytes"].as_u64().unwrap() > 1 << 20);
}

#[test]
fn check_passes_on_the_cpu() {
    let report = Scratch::new().run("check --device cpu --json").json();
    assert_eq!(report["failed"], 0);
    assert!(report["passed"].as_u64().unwrap() > 100);
    let mut checked: Vec<_> = report["cases"].as_array().unwrap().iter().map(|case| case["kernel"].as_str()).collect();
    checked.sort();
    checked.dedup();
    assert_eq!(Scratch::new().run("check --device cpu --list --json").json(), serde_json::json!(checked));
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let scratch = Scratch::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let ran = scratch.run(&format!("completions {shell}"));
        assert!(["quantize", "input-format"].iter().all(|word| ran.succeeds().stdout.contains(word)), "{shell}");
    }
    assert!(scratch.run("train --help").succeeds().stdout.contains("Examples:\n  spanwise train"));
}
