//! Partly labelled corpora, going on from a trained model, and the threshold.

use serde_json::{Value, json};

use crate::combinations::SMALL_BYTES;
use crate::corpus::Corpus;
use crate::harness::{Scratch, training};

/// `corpus` with each line changed by `edit`, which is given its number too.
pub fn edited(corpus: Corpus, edit: impl Fn(usize, &mut Value)) -> String {
    let line = |(number, line): (usize, &str)| {
        let mut document = serde_json::from_str(line).unwrap();
        edit(number, &mut document);
        format!("{document}\n")
    };
    corpus.json_lines().lines().enumerate().map(line).collect()
}

fn with_types(corpus: Corpus, types: &[&str]) -> String {
    edited(corpus, |_, document| {
        document["entities"]
            .as_array_mut()
            .unwrap()
            .retain(|entity| types.contains(&entity["label"].as_str().unwrap()));
    })
}

fn type_f1(scratch: &Scratch, model: &str, kind: &str) -> f64 {
    scratch.run(&format!("eval test.jsonl --json --model {model}")).json()["per_type"][kind]["f1"].as_f64().unwrap()
}

/// One model for each head, and one over bytes, all for flat entities.
fn flat_models() -> [String; 5] {
    let words = "--set words.size=32 --set labels.scheme=bio --epochs 10 --set head.kind";
    [
        format!("{words}=decoders --set train.own_backward=true"),
        format!("{words}=softmax"),
        format!("{words}=spans"),
        "--preset word-crf --set train.rate=0.1 --epochs 6".to_owned(),
        format!("--preset byte-ner-small {SMALL_BYTES} --set train.rate=0.007 --epochs 12"),
    ]
}

fn flat_scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("test.jsonl", Corpus::test().outermost().json_lines());
    scratch
}

#[test]
fn unknown_stretches_are_not_taught_as_empty() {
    let scratch = flat_scratch();
    // Two lines in three lose their entities, and may say that nobody looked there.
    let thinned = |marked: bool| {
        edited(Corpus::train().outermost(), |number, document| {
            if number % 3 != 0 {
                let hidden = std::mem::replace(&mut document["entities"], json!([]));
                let stretches =
                    hidden.as_array().unwrap().iter().map(|e| json!({"start": e["start"], "end": e["end"]}));
                document["unknown"] = stretches.filter(|_| marked).collect();
            }
        })
    };
    scratch.write("marked.jsonl", thinned(true));
    scratch.write("unmarked.jsonl", thinned(false));
    let f1 = |corpus: &str, model: &str| {
        scratch.run(&training(&format!("--train {corpus} --out model --overwrite {model}"))).succeeds();
        scratch.f1("test.jsonl --model model")
    };
    for model in flat_models() {
        let marked = f1("marked.jsonl", &model);
        assert!(marked > 0.95, "{marked} with {model}");
    }
    assert!(f1("unmarked.jsonl", &flat_models()[3]) < 0.5);
}

#[test]
fn corpora_with_different_types_train_together() {
    let scratch = flat_scratch();
    scratch.write("a.jsonl", with_types(Corpus::train().outermost(), &["protein", "DNA"]));
    scratch.write("b.jsonl", with_types(Corpus::train().outermost(), &["cell"]));
    let line = "--train a.jsonl --train b.jsonl --out model --overwrite --preset word-crf --set train.rate=0.1";
    scratch.run(&training(line)).ends(0, &["a.jsonl has no cell", "b.jsonl has no DNA, protein"]);
    let inferred = scratch.weights();
    scratch.run(&training(&format!("{line} --complete"))).succeeds();
    let muddled = scratch.f1("test.jsonl --model model");
    scratch.run(&training(&format!("{line} --partial"))).succeeds();
    let f1 = scratch.f1("test.jsonl --model model");
    assert!(f1 > 0.95 && muddled < 0.9, "{f1} with --partial, {muddled} with --complete");
    assert!(scratch.weights() == inferred);
}

#[test]
fn a_small_part_of_a_corpus_still_labels_the_types_that_it_lacks() {
    let scratch = Scratch::new();
    scratch.write("small.jsonl", r#"{"text": "CD4 rose.", "entities": [[0, 3, "protein"]]}"#);
    let [inferred, complete] = ["", "--complete"].map(|flag| {
        let line = format!("--train test.jsonl small.jsonl --out model --overwrite --preset word-crf {flag}");
        scratch.run(&training(&line)).succeeds();
        scratch.weights()
    });
    assert!(inferred == complete);
}

#[test]
fn a_model_that_cannot_express_most_entities_is_not_trained() {
    let scratch = Scratch::new();
    scratch.write("inside.jsonl", "{\"text\": \"pCD4x rose.\", \"entities\": [[1, 4, \"protein\"]]}\n".repeat(20));
    let ran = scratch.run(&training("--train inside.jsonl --out model"));
    ran.ends(1, &["20 of 20 training entities start or end inside a word", "byte-ner-small"]);
    assert!(!scratch.path("model").exists());
}

/// The new type sorts first, and the new corpus has words of its own, so every kind of number shifts.
fn assert_adds_a_type(scratch: &Scratch, corpus: fn() -> Corpus, model: &str, epochs: u32) {
    scratch.write("old.jsonl", with_types(corpus(), &["protein", "cell"]).replace("silent", "active"));
    scratch.write("new.jsonl", with_types(corpus(), &["DNA"]));
    scratch.run(&training(&format!("--train old.jsonl --out old --overwrite {model}"))).succeeds();
    let line = "train --threads 1 --train new.jsonl --init old --keep-old-types --out new --overwrite";
    let before = ["protein", "cell"].map(|kind| type_f1(scratch, "old", kind));

    // With next to no learning, the grown model is the old one.
    scratch.run(&format!("{line} --epochs 1 --set train.rate=1e-9")).ends(0, &["the old model filled in"]);
    for (kind, before) in ["protein", "cell"].iter().zip(before) {
        assert!(before > 0.7 && type_f1(scratch, "new", kind) > before - 0.1, "{kind} after growing {model}");
    }
    scratch.run(&format!("{line} --epochs {epochs}")).succeeds();
    assert!(type_f1(scratch, "new", "DNA") > 0.95, "the new type with {model}");
    for (kind, before) in ["protein", "cell"].iter().zip(before) {
        assert!(type_f1(scratch, "new", kind) > before - 0.02, "{kind} with {model}");
    }
}

#[test]
fn init_learns_a_new_type_and_keeps_the_old_ones() {
    for model in flat_models() {
        assert_adds_a_type(&flat_scratch(), || Corpus::train().outermost(), &model, 12);
    }
    assert_adds_a_type(&Scratch::new(), Corpus::train, "--set words.size=32 --epochs 6", 6);
}

/// One type goes and another comes, so the labels are as many as before, under other numbers.
#[test]
fn init_answers_with_the_corpuss_own_types_and_keeps_what_it_knew_of_them() {
    let scratch = flat_scratch();
    scratch.write("old.jsonl", with_types(Corpus::train().outermost(), &["cell", "protein"]));
    scratch.write("new.jsonl", with_types(Corpus::train().outermost(), &["DNA", "cell"]));
    for model in flat_models() {
        scratch.run(&training(&format!("--train old.jsonl --out old --overwrite {model}"))).succeeds();
        let line = "train --threads 1 --train new.jsonl --dev new.jsonl --init old --out new --overwrite";
        scratch.run(&format!("{line} --epochs 1 --set train.rate=1e-9")).ends(0, &["the corpus has no protein"]);
        assert!(type_f1(&scratch, "new", "cell") > 0.7, "{model}");
        scratch.run(&format!("{line} --epochs 12")).succeeds();
        let new = scratch.run("inspect new --json").json();
        let f1 = scratch.f1("new.jsonl --model new");
        assert_eq!((&new["types"], new["training"]["dev_f1"].as_f64()), (&json!(["DNA", "cell"]), Some(f1)));
        assert!(f1 > 0.95, "{model}");
    }
    scratch.run("eval new.jsonl --model old").ends(0, &["never labels protein", "with --types DNA,cell"]);
}

#[cfg(feature = "transformers")]
#[test]
fn init_goes_on_from_an_imported_classifier() {
    let scratch = flat_scratch().and_transformer();
    scratch.write("new.jsonl", Corpus::train().outermost().json_lines());
    let types = |model: &str| scratch.run(&format!("inspect {model} --json")).json()["types"].clone();
    let rates =
        "--set train.rate=0.06 --set train.transformer_rate=0.02 --set train.batch=8 --set transformer.dropout=0.02";
    scratch.run(&format!("train --init tiny-bert --train new.jsonl --out new --epochs 12 --threads 1 {rates} --set train.old_types=absent")).succeeds();
    assert_eq!([types("tiny-bert"), types("new")], [json!(["DNA", "protein"]), json!(["DNA", "cell", "protein"])]);
    assert!(scratch.f1("test.jsonl --model new") > 0.9);
}

#[test]
fn init_refuses_to_change_the_models_shape() {
    let scratch = Scratch::with_model();
    let ran = scratch.run("train --init model --train test.jsonl --out new --set encoder.units=99");
    ran.ends(2, &["encoder.units is 16", "cannot change"]);
}

#[test]
fn the_threshold_trades_precision_for_recall_both_ways() {
    let scratch = flat_scratch();
    // Proteins are marked one time in three, and cells two times in three, so a good model is unsure of both.
    let noisy = edited(Corpus::train().outermost(), |number, document| {
        document["entities"].as_array_mut().unwrap().retain(|entity| match entity["label"].as_str().unwrap() {
            "protein" => number % 3 == 0,
            "cell" => number % 3 != 0,
            _ => true,
        });
    });
    scratch.write("noisy.jsonl", noisy);
    for model in flat_models() {
        scratch.run(&training(&format!("--train noisy.jsonl --out model --overwrite {model}"))).succeeds();
        let correct = ["--threshold 0.05", "", "--threshold 0.93"].map(|flag| {
            scratch.run(&format!("eval test.jsonl --json --model model {flag}")).json()["correct"].as_u64().unwrap()
        });
        assert!(correct[0] > correct[1] && correct[1] > correct[2], "{correct:?} with {model}");
        let tagged = scratch.run("tag test.txt --model model --threshold 0.2").json_lines();
        let mut entities = tagged.iter().flat_map(|line| line["entities"].as_array().unwrap());
        assert!(entities.all(|entity| entity["score"].as_f64().unwrap() >= 0.2));
    }
}

#[test]
fn a_dev_set_that_labels_the_old_types_is_scored_as_eval_scores_it() {
    let scratch = Scratch::with_model();
    scratch.write("new.jsonl", with_types(Corpus::test(), &["DNA"]));
    // Half of the proteins go, so that the model's are false there.
    let thinned = edited(Corpus::test(), |number, document| {
        document["entities"].as_array_mut().unwrap().retain(|entity| entity["label"] != "protein" || number % 2 == 0);
    });
    scratch.write("dev.jsonl", thinned);
    scratch
        .run("train --init model --keep-old-types --train new.jsonl --dev dev.jsonl --out new --epochs 1 --threads 1")
        .succeeds();
    let in_training = scratch.run("inspect new --json").json()["training"]["dev_f1"].as_f64().unwrap();
    assert!(in_training < 0.95 && (in_training - scratch.f1("dev.jsonl --model new")).abs() < 1e-12);
}
