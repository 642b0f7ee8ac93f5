//! `spanwise export`. `tests/peers/test_export.py` opens the same folders with transformers.
#![cfg(feature = "transformers")]

use crate::corpus::Corpus;
use crate::harness::{Scratch, training};

#[test]
fn each_encoder_learns_and_its_export_gives_the_same_answers() {
    for encoder in ["tiny-bert", "tiny-distilbert", "tiny-roberta", "tiny-xlm-roberta"] {
        let scratch = Scratch::new().and_fixture(encoder);
        scratch.write("flat.jsonl", Corpus::test().outermost().json_lines());
        let run = format!("--preset bert --transformer {encoder} --train train.jsonl --out model --epochs 6");
        scratch.run(&training(&run)).succeeds();
        let f1 = scratch.f1("flat.jsonl --model model");
        assert!(f1 > 0.9, "{encoder}: {f1}");

        scratch.run("export model --out exported").succeeds();
        scratch.run("convert flat.jsonl --format conll -o words.conll").succeeds();
        let [own, exported] =
            ["model", "exported"].map(|model| scratch.run(&format!("tag words.conll --model {model}")).json_lines());
        // They part only where the likeliest labels are ill-formed.
        assert!(own.iter().zip(&exported).filter(|(own, exported)| own == exported).count() >= 38, "{encoder}");
        scratch.run("export model --out model").ends(1, &["not an empty folder"]);
    }
}

#[test]
fn a_model_that_transformers_lacks_is_refused() {
    let scratch = Scratch::with_model();
    scratch.run("export model --out exported").ends(1, &["has no transformer", "--preset bert"]);
    assert!(!scratch.path("exported").exists());
}
