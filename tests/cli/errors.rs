//! Each mistake gets its exit status, and a message that names the cause.

use crate::corpus::Corpus;
use crate::harness::{Ran, Scratch, WEIGHTS, training};

#[test]
fn a_wrong_call_exits_with_2() {
    let scratch = Scratch::new();
    for (line, phrase) in [
        ("", "Usage"),
        ("label", "label"),
        ("tag --colour", "--colour"),
        ("tag test.txt --text a", "cannot be used with"),
        ("tag --threshold 2", "from 0 to 1"),
        ("tag --threads 0", "--threads"),
        ("tag --device gpu", "auto, cpu, cuda"),
        ("eval test.jsonl --model model --predictions test.jsonl", "cannot be used with"),
        ("train --out model", "--train"),
    ] {
        assert_eq!(scratch.run(line).ends(2, &[phrase]).stdout, "");
    }
    assert!(scratch.run("--version").succeeds().stdout.contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_wrong_setting_is_named_before_anything_is_read_or_written() {
    let scratch = Scratch::new();
    scratch.write("typo.toml", "[train]\nepohcs = 3\n");
    for (flags, phrases) in [
        ("--preset gpt", ["invalid value 'gpt'", "attn-seq2biseq"]),
        ("--preset bert", ["needs a transformer", "--transformer"]),
        ("--set train.epohcs=3", ["no setting \"train.epohcs\"", "train.epochs"]),
        ("--set train.batch=many", ["train.batch", "many"]),
        ("--set head.dropout=1.5", ["head.dropout is 1.5", "below 1"]),
        ("--set train.batch", ["--set", "KEY=VALUE"]),
        ("--config typo.toml", ["typo.toml:2:", "no setting \"train.epohcs\""]),
    ] {
        scratch.run(&format!("train --train missing.jsonl --out model {flags}")).ends(2, &phrases);
    }
    assert!(!scratch.path("model").exists());
}

#[test]
fn a_missing_file_is_named() {
    let scratch = Scratch::with_model();
    for line in [
        "tag --model model lost.jsonl",
        "tag --model ./lost.jsonl test.txt",
        "eval lost.jsonl --model model",
        "eval test.jsonl --predictions lost.jsonl",
        "inspect lost.jsonl",
        "train --train lost.jsonl --out new",
        "train --train train.jsonl --dev lost.jsonl --out new",
        "train --train train.jsonl --config lost.jsonl --out new",
    ] {
        let ran = scratch.run(line);
        assert!(ran.ends(1, &["error: ", "lost.jsonl: "]).stderr.to_lowercase().contains("no such file"), "{ran:?}");
    }
}

#[test]
fn a_sentence_given_for_a_file_gets_a_hint_before_anything_is_tagged() {
    let line = "tag --model model test.txt";
    let output = Scratch::with_model().command(line).arg("CD4 binds DNA").output().unwrap();
    assert_eq!(Ran::new(line, output).ends(1, &["CD4 binds DNA: ", "--text"]).stdout, "");
}

#[test]
fn a_folder_is_not_a_corpus_nor_a_corpus_a_model() {
    let scratch = Scratch::with_model();
    scratch.write("papers/one.txt", "CD4");
    scratch.run("tag --model model papers").ends(1, &["papers: this is a folder", "*.txt"]);
    scratch.run(&training("--train test.jsonl --out test.txt")).ends(1, &["test.txt: this is a file"]);
    scratch.run("tag --model papers test.txt").ends(1, &["papers: the folder holds no model"]);
    scratch.run("tag --model test.jsonl test.txt").ends(1, &["test.jsonl: this is not a safetensors file"]);
}

#[test]
fn a_malformed_line_is_named_by_its_number() {
    let scratch = Scratch::with_model();
    let (json, columns) = (Corpus::test().json_lines(), Corpus::test().columns());
    let (in_json, in_columns) = (json.lines().count() + 1, columns.lines().count() + 1);
    for (name, contents, number, cause) in [
        ("cut.jsonl", format!("{json}{{\"text\": \"CD4\n"), in_json, "JSON"),
        ("far.jsonl", format!("{json}{{\"text\": \"CD4\", \"entities\": [[0, 9, \"x\"]]}}\n"), in_json, "9"),
        ("short.conll", format!("{columns}CD4\tB-protein\n"), in_columns, "expected 4 columns, found 2"),
    ] {
        scratch.write(name, contents);
        let phrases = [&format!("error: {name}:{number}: "), cause];
        scratch.run(&format!("inspect {name}")).ends(1, &phrases);
        scratch.run(&format!("eval {name} --model model")).ends(1, &phrases);
        scratch.run(&training(&format!("--train {name} --out new"))).ends(1, &phrases);
    }
    // The lines before the bad one are answered.
    assert_eq!(scratch.run("tag --model model cut.jsonl").ends(1, &[]).stdout.lines().count(), in_json - 1);
}

#[test]
fn training_and_scoring_need_labels() {
    let scratch = Scratch::with_model();
    scratch.write("empty.jsonl", "");
    for name in ["empty.jsonl", "test.txt"] {
        scratch.run(&training(&format!("--train {name} --out new"))).ends(1, &[name]);
        scratch.run(&format!("eval {name} --model model")).ends(1, &[name]);
    }
}

/// The model's file with a phrase of its header changed for another.
pub fn edited(model: &[u8], from: &str, to: &str) -> Vec<u8> {
    let start = model.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
    let length = u64::from_le_bytes(model[..8].try_into().unwrap()) + to.len() as u64 - from.len() as u64;
    [&length.to_le_bytes(), &model[8..start], to.as_bytes(), &model[start + from.len()..]].concat()
}

#[test]
fn a_damaged_model_is_refused_with_the_cause() {
    let scratch = Scratch::with_model();
    let model = scratch.read(WEIGHTS);
    for (bytes, cause) in [
        (model[..model.len() - 1].to_vec(), "truncated"),
        (model[..100].to_vec(), "truncated"),
        (Vec::new(), "empty"),
        (edited(&model, r#"\"units\":16"#, r#"\"units\":24"#), "but the model's settings need"),
        (edited(&model, r#"\"format\":1"#, r#"\"format\":9"#), "has format 9"),
    ] {
        scratch.write(WEIGHTS, bytes);
        for line in ["tag test.txt --model model", "inspect model", "quantize model --out small"] {
            assert_eq!(scratch.run(line).ends(1, &["model.safetensors: ", cause]).stdout, "");
        }
    }
}

#[test]
fn results_never_replace_what_they_were_made_from() {
    let scratch = Scratch::with_model();
    let before = ["test.jsonl", WEIGHTS].map(|name| scratch.read(name));
    for line in [
        "tag --model model test.jsonl --output ./test.jsonl",
        "tag --model model test.jsonl --output model/model.safetensors",
        "eval test.jsonl --model model --output test.jsonl",
        "eval train.jsonl --predictions test.jsonl --output test.jsonl",
        "inspect test.jsonl --output test.jsonl",
        "bench test.jsonl --model model --output test.jsonl",
        "quantize model --out model",
        "train --train test.jsonl --transformer model --out model --overwrite",
    ] {
        scratch.run(line).ends(2, &["also an input"]);
    }
    assert!(["test.jsonl", WEIGHTS].map(|name| scratch.read(name)) == before);
}

#[test]
fn an_output_in_a_missing_folder_fails_before_the_work() {
    let scratch = Scratch::with_model();
    for line in ["tag lost.txt --model model --output", "eval lost.txt --model model --output", "quantize lost/ --out"]
    {
        scratch.run(&format!("{line} results/out")).ends(1, &["results/out: there is no folder results"]);
    }
}

#[test]
fn hardware_that_is_not_there_is_an_error_only_if_asked_for() {
    let scratch = Scratch::with_model();
    let ran = scratch.run("tag test.txt --model model --device cuda");
    assert!(ran.ends(1, &[]).stderr.to_lowercase().contains("cuda"), "{ran:?}");
    let answers = |device| scratch.run(&format!("tag test.txt --model model --device {device}")).json_lines();
    assert_eq!(answers("auto"), answers("cpu"));
}
