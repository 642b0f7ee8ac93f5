//! `spanwise suggest`, and the formats of the tools that people label in.

use serde_json::{Value, json};

use crate::harness::Scratch;

const DOUBTFUL: &str = "Both Zork and Quux bind the Blip receptor gene in odd cells .";

#[test]
fn it_chooses_what_the_model_doubts_and_skips_what_is_labelled() {
    let scratch = Scratch::with_model();
    let labelled = String::from_utf8(scratch.read("test.txt")).unwrap();
    scratch.write("pool.txt", format!("Nothing changed .\n{labelled}\n{DOUBTFUL}\n{DOUBTFUL}\n"));
    let ran = scratch.run("suggest pool.txt --model model --except test.jsonl");
    ran.ends(0, &["chose 2 of 2 documents", "42 more"]);
    assert_eq!(
        ran.json_lines(),
        scratch.pipe(&format!("{DOUBTFUL}\nNothing changed .\n"), "tag --model model").json_lines()
    );
    assert_eq!(scratch.run("suggest pool.txt --model model -n 1").json()["text"], DOUBTFUL);

    scratch.run("suggest test.txt --model model --except test.jsonl").ends(1, &["test.txt", "labelled already"]);
    scratch.run("suggest pool.txt --model model --except test.jsonl pool.txt").ends(1, &["labelled already"]);
    scratch.run("suggest pool.txt --model model -o train.jsonl").ends(1, &["--overwrite"]);
    scratch.run("suggest pool.txt --model model --except test.jsonl -o test.jsonl").ends(2, &["also an input"]);
}

#[test]
fn a_corpus_goes_to_label_studio_and_doccano_and_comes_back() {
    let scratch = Scratch::new();
    let record = json!({"id": "a", "text": "🧬 CD4\r\nand p53 gene", "year": 2020, "entities": [[2, 5, "protein"], [11, 19, "DNA"]]});
    scratch.write("one.jsonl", record.to_string());
    let mentions = |file: &str| -> Vec<Value> {
        let back = scratch.run(&format!("convert {file} --format jsonl")).json();
        assert_eq!(back["year"], 2020);
        back["entities"].as_array().unwrap().iter().map(|one| json!([one["text"], one["label"]])).collect()
    };
    for (format, file) in [("label-studio", "tasks.json"), ("doccano", "tasks.jsonl")] {
        scratch.run(&format!("convert one.jsonl --format {format} -o {file}")).succeeds();
        assert_eq!(mentions(file), [json!(["CD4", "protein"]), json!(["p53 gene", "DNA"])]);
    }
    let doccano: Value = serde_json::from_slice(&scratch.read("tasks.jsonl")).unwrap();
    assert_eq!(doccano["label"], json!([[3, 6, "protein"], [12, 20, "DNA"]]));
}

#[test]
fn a_models_answers_are_predictions_and_do_not_come_back_as_labels() {
    let scratch = Scratch::with_model();
    scratch.write("two.txt", "The CD4 gene was silent .\nNothing changed in the controls .\n");
    scratch.run("suggest two.txt --model model --format label-studio -o tasks.json").succeeds();
    let tasks: Value = serde_json::from_slice(&scratch.read("tasks.json")).unwrap();
    let first = &tasks[0]["predictions"][0]["result"][0];
    assert_eq!(first["value"], json!({"start": 4, "end": 12, "text": "CD4 gene", "labels": ["DNA"]}));
    assert_eq!([&first["from_name"], &first["to_name"], &first["type"]], ["label", "text", "labels"]);
    assert_eq!((&tasks[1]["predictions"][0]["result"], &tasks[1]["annotations"]), (&json!([]), &Value::Null));
    assert!(
        scratch.run("convert tasks.json --format jsonl").json_lines().iter().all(|one| one["entities"][0].is_null())
    );
}
