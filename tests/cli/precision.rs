//! Tagging in 16 and 8 bits, and models stored so.

use crate::combinations::SMALL_BYTES;
use crate::harness::{Scratch, WEIGHTS, training};

const NARROW: [&str; 3] = ["bf16", "f16", "int8"];

/// Trains a model whose layers are wide enough to be narrowed. In each precision its scores must move, but only a little.
fn assert_narrows(arguments: &str) {
    let scratch = Scratch::new().and_transformer();
    let wide = "--set encoder.units=32 --set head.units=32 --set train.rate=0.01 --epochs 2";
    scratch.run(&training(&format!("--train train.jsonl --out model {wide} {arguments}"))).succeeds();
    let tag = |flags: &str| scratch.run(&format!("tag test.jsonl --model model {flags}")).succeeds().stdout.clone();
    let exact = tag("--precision f32");
    scratch.write("exact.jsonl", &exact);
    for precision in NARROW.into_iter().chain(["int16", "auto"]) {
        let narrow = tag(&format!("--precision {precision} --threads 1"));
        assert!(narrow != exact || precision != "int8", "int8 changed nothing with {arguments}");
        assert!(narrow == tag(&format!("--precision {precision} --threads 3")));
        let agreement = scratch.f1(&format!("exact.jsonl --model model --precision {precision}"));
        assert!(agreement > 0.95, "{precision} agrees by {agreement} with {arguments}");
    }
}

#[test]
fn decoders_narrow() {
    assert_narrows("--set words.size=32");
}

#[test]
fn an_lstm_and_a_span_head_narrow() {
    assert_narrows("--set words.size=32 --set encoder.kind=bilstm --set head.kind=spans");
}

#[test]
fn convolutions_narrow() {
    let wider = "--set convolutions.filters=32 --set convolutions.dense=32";
    assert_narrows(&format!("--preset byte-ner-small {SMALL_BYTES} {wider} --set labels.scheme=joint-iobes"));
}

#[cfg(feature = "transformers")]
#[test]
fn a_transformer_narrows() {
    assert_narrows("--preset bert-bilstm-crf --transformer tiny-bert");
}

#[test]
fn training_in_16_bits_learns_as_f32_does_and_gives_the_same_bytes_on_any_threads() {
    let scratch = Scratch::new();
    let train = |out: &str, flags: &str| {
        let wide = "--set words.size=32 --set encoder.units=32 --set head.units=32 --set train.rate=0.01 --epochs 2";
        scratch.run(&format!("train --train train.jsonl --out {out} {wide} --set train.batch=8 {flags}")).succeeds();
        scratch.read(&format!("{out}/model.safetensors"))
    };
    let mixed = train("mixed", "--precision int16 --threads 1");
    assert!(mixed == train("again", "--precision int16 --threads 3"));
    assert!(mixed != train("exact", "--precision f32 --threads 1"));
    let [mixed, exact] = ["mixed", "exact"].map(|model| scratch.f1(&format!("test.jsonl --model {model}")));
    assert!(exact > 0.5 && (mixed - exact).abs() < 0.03, "F1 is {mixed} in int16, and {exact} in f32");
}

#[test]
fn a_quantized_model_is_smaller_and_runs_as_it_is_stored() {
    let scratch = Scratch::with_model();
    for precision in NARROW {
        scratch.run(&format!("quantize model --out small.safetensors --precision {precision}")).succeeds();
        assert!(scratch.read("small.safetensors").len() < scratch.read(WEIGHTS).len());
        assert_eq!(scratch.run("inspect small.safetensors --json").json()["storage"], precision);
        assert!(scratch.f1("test.jsonl --model small.safetensors") > 0.95);
    }
    let answers = |flags| scratch.run(&format!("tag test.txt --model small.safetensors {flags}")).json_lines();
    assert_eq!(answers(""), answers("--precision int8"));
    assert_ne!(answers(""), answers("--precision f32"));
    scratch.run("quantize model --out folder/").succeeds();
    assert!(scratch.read("folder/model.safetensors") == scratch.read("small.safetensors"));
}

#[test]
fn a_sentence_has_the_same_entities_alone_and_in_a_batch() {
    let (scratch, sample) = (Scratch::new(), include_str!("../../src/bench/sample.txt"));
    for precision in ["f32", "int16", "int8"] {
        let together = scratch.pipe(sample, &format!("tag --precision {precision} --threads 3")).json_lines();
        for (line, expected) in sample.lines().zip(&together).step_by(5) {
            assert_eq!(&scratch.pipe(line, &format!("tag --precision {precision} --threads 2")).json(), expected);
        }
    }
}
