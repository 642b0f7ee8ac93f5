//! What `train` does with no flags, and what it says of a run that ends too soon.

use serde_json::{Value, json};

use crate::corpus::Corpus;
use crate::harness::{Scratch, WEIGHTS, training};

/// Few steps, for speed.
const SHORT: &str = "train --threads 1 --set train.min_steps=100 --out model --overwrite";

fn described(scratch: &Scratch) -> Value {
    scratch.run("inspect model --json").json()
}

#[test]
#[cfg(feature = "embedded")]
fn the_model_fits_the_corpus_and_each_choice_is_told() {
    let scratch = Scratch::new();
    let flat = Corpus::train().outermost().json_lines();
    let rarely_nested = flat.clone() + Corpus::train().json_lines().lines().next().unwrap();
    // Each vowel becomes another, which keeps the offsets.
    let foreign = flat.lines().map(|line| {
        let mut record: Value = serde_json::from_str(line).unwrap();
        record["text"] = record["text"].as_str().unwrap().replace(['e', 'o', 'i'], "y").into();
        format!("{record}\n")
    });
    for (corpus, told, expected) in [
        (flat.clone(), "starting from the embedded model", ["embedded", "iobes", "crf"]),
        (rarely_nested, "1 of 628 entities overlap", ["embedded", "joint-iobes", "crf"]),
        (Corpus::train().json_lines(), "the labels are nested", ["embedded", "joint-outer", "decoders"]),
        (foreign.collect(), "starting from scratch", ["scratch", "iobes", "crf"]),
    ] {
        scratch.write("corpus.jsonl", corpus);
        scratch
            .run(&format!("{SHORT} --epochs 2 --train corpus.jsonl"))
            .ends(0, &[told, "holding out", "in batches of 6"]);
        let model = described(&scratch);
        let (start, settings) = (&model["training"]["recipe"]["train"]["start"], &model["settings"]);
        assert_eq!([start, &settings["labels"]["scheme"], &settings["head"]["kind"]], expected);
        assert_eq!(model["types"], json!(["DNA", "cell", "protein"]));
        assert!(model["training"]["dev_f1"].as_f64() > Some(0.9) && scratch.f1("corpus.jsonl --model model") > 0.9);
    }
}

#[test]
fn a_teachers_nested_entities_are_not_flattened() {
    let scratch = Scratch::with_model();
    let line = "train --threads 1 --teacher model --unlabelled test.txt --epochs 1 --out student";
    scratch.run(line).ends(0, &["a teacher finds nested entities"]);
    assert_eq!(scratch.run("inspect student --json").json()["settings"]["labels"]["scheme"], "joint-outer");
}

#[test]
fn a_setting_of_the_model_changes_the_papers_unless_auto_is_named() {
    let scratch = Scratch::new();
    let line = format!("{SHORT} --epochs 1 --train test.jsonl --set encoder.units=8 --set head.units=8");
    for (preset, told, characters) in
        [("", "the preset is attn-seq2biseq, since encoder.units", "bigru"), ("--preset auto", "from scratch", "cnn")]
    {
        scratch.run(&format!("{line} {preset}")).ends(0, &[told]);
        let settings = &described(&scratch)["settings"];
        assert_eq!((&settings["characters"]["kind"], &settings["encoder"]["units"]), (&json!(characters), &json!(8)));
    }
    scratch.run(&format!("{line} --preset auto --set train.start=embedded")).ends(2, &["are not its own"]);
}

#[test]
fn a_run_that_chose_its_settings_resumes_to_the_same_bytes() {
    let scratch = Scratch::new();
    let documents = || spanwise::read_corpus(scratch.path("train.jsonl")).unwrap();
    let settings = [("train.epochs", "2"), ("train.min_steps", "0"), ("train.batch", "128")];
    let trainer = settings.iter().fold(spanwise::Trainer::default(), |all, (key, value)| all.set(key, value).unwrap());
    let (trainer, stop) =
        (trainer.threads(1).device(spanwise::Device::Cpu), std::sync::Arc::<std::sync::atomic::AtomicBool>::default());
    trainer.train(documents(), Vec::new(), scratch.path("whole"), |_| {}).unwrap();
    let stop_soon =
        |progress: &spanwise::Progress| stop.store(progress.step == 3, std::sync::atomic::Ordering::Relaxed);
    trainer.clone().stop_on(stop.clone()).train(documents(), Vec::new(), scratch.path("model"), stop_soon).unwrap_err();
    trainer
        .resume()
        .train(documents(), Vec::new(), scratch.path("model"), |progress| assert!(progress.step > 4))
        .unwrap();
    assert!(scratch.read(WEIGHTS) == scratch.read("whole/model.safetensors"));
}

#[test]
fn a_run_of_the_first_release_resumes_without_naming_its_preset() {
    let scratch = Scratch::new().and_fixture("stored-1");
    scratch.run("train --train stored-1/train.jsonl --out stored-1/run --resume").ends(0, &["resuming after step"]);
}

#[test]
fn a_run_stops_once_dev_gets_no_better_and_keeps_its_best() {
    let scratch = Scratch::new();
    let ran = scratch.run(&training("--train train.jsonl --dev test.jsonl --out model --epochs 40 --set train.patience=2 --set words.size=16 --set train.rate=0.01"));
    ran.ends(0, &["up to 40 epochs", "has not risen in 2 epochs"]);
    let kept = &described(&scratch)["training"];
    assert!(kept["epoch"].as_u64() < Some(10) && !ran.stderr.contains("epoch 10/40"));
    assert_eq!(kept["dev_f1"].as_f64(), Some(scratch.f1("test.jsonl --model model")));
    assert!(!scratch.path("model/checkpoint.safetensors").exists());
}

#[test]
fn a_batch_shrinks_unless_it_is_given_and_too_short_a_run_says_so() {
    let scratch = Scratch::new();
    scratch.write("flat.jsonl", Corpus::train().outermost().json_lines());
    let run = |flags: &str| {
        scratch.run(&format!("train --preset word-crf --train flat.jsonl --out model --overwrite {flags}"))
    };
    assert!(!run("").ends(0, &["in batches of 7"]).stderr.contains("warning"));
    run("--epochs 1").ends(0, &["in batches of 2"]);
    let idle = training("--train flat.jsonl --out idle --epochs 1 --set train.batch=384 --set words.size=8");
    scratch.run(&idle).ends(0, &["in batches of 384", "undertrained"]);
    scratch.run(&training("--train flat.jsonl --dev flat.jsonl --out short --epochs 2 --set words.size=16 --set train.decay=none --set train.rate=0.005")).ends(0, &["still climbing"]);
}

#[test]
fn scores_are_calibrated_in_training_and_afterwards() {
    let scratch = Scratch::new();
    scratch.write("flat.jsonl", Corpus::train().outermost().json_lines());
    // Here four proteins in ten go unmarked, which no model that learned from the others expects.
    let thinned = crate::partial::edited(Corpus::train().outermost(), |number, document| {
        document["entities"].as_array_mut().unwrap().retain(|_| number % 5 < 3);
    });
    scratch.write("dev.jsonl", thinned);
    let line = "train --preset word-crf --train flat.jsonl";
    scratch.run(&format!("{line} --out raw")).succeeds();
    scratch.run(&format!("{line} --out fitted --dev dev.jsonl")).succeeds();
    scratch.run("calibrate raw --dev dev.jsonl --out later/").ends(0, &["calibration error"]);
    scratch.run("calibrate later --dev dev.jsonl --out twice/").succeeds();
    scratch.run("quantize fitted --out small/").succeeds();
    let report = |model: &str| scratch.run(&format!("eval dev.jsonl --json --model {model}")).json();
    let error = |model: &str| report(model)["calibration_error"].as_f64().unwrap();
    assert!(error("raw") > 0.3 && ["fitted", "later", "small"].iter().all(|model| error(model) < 0.05));
    assert_eq!((&report("later")["f1"], report("later")), (&report("raw")["f1"], report("twice")));

    scratch.run("calibrate raw --dev dev.jsonl --out later").ends(1, &["--overwrite"]);
    scratch.write("other.jsonl", r#"{"text": "Oslo", "entities": [[0, 4, "city"]]}"#);
    scratch.run("calibrate raw --dev other.jsonl --out none").ends(1, &["other.jsonl", "only 0 entities", "DNA, cell"]);
}
