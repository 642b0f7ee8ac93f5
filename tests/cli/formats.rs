//! Every command on the formats of other tools.

use serde_json::{Value, json};

use crate::harness::{Scratch, training};

#[test]
fn each_format_serves_every_command() {
    let scratch = Scratch::with_model();
    let counts = |score: Value| ["gold", "predicted", "correct"].map(|name| score[name].as_u64().unwrap());
    let expected = counts(scratch.run("eval test.jsonl --model model --json").json());
    for format in ["brat", "i2b2", "pubtator", "bioc", "bioc-json"] {
        let (gold, found) = (format!("gold-{format}"), format!("found-{format}"));
        assert_eq!(scratch.run(&format!("convert test.jsonl --format {format} -o {gold}")).succeeds().stderr, "");
        assert_eq!(scratch.run(&format!("inspect {gold} --json")).json()["entities"], 95);
        scratch.run(&format!("tag {gold} --model model --format {format} -o {found}")).succeeds();
        for source in ["--model model", &format!("--predictions {found}")] {
            assert_eq!(counts(scratch.run(&format!("eval {gold} {source} --json")).json()), expected, "{format}");
        }
    }
    scratch.run(&training("--train gold-brat --dev gold-bioc --epochs 1 --out new")).succeeds();
}

#[test]
fn a_folder_is_written_whole_and_replaces_nothing() {
    let scratch = Scratch::new();
    scratch.run("convert test.jsonl --format brat -o corpus").succeeds();
    assert_eq!(scratch.list("corpus").len(), 81);
    scratch.run("convert train.jsonl --format brat -o corpus").ends(1, &["corpus: this already exists"]);
    for input in ["corpus", "corpus/1.ann"] {
        scratch.run(&format!("convert {input} --format jsonl -o corpus/1.txt")).ends(2, &["also an input"]);
    }
    assert_eq!(
        scratch.run("convert corpus/2.ann --format brat").succeeds().stdout.as_bytes(),
        scratch.read("corpus/2.ann")
    );
    scratch.run("convert corpus --format brat").ends(2, &["--output FOLDER"]);

    scratch.write("bad.jsonl", "{\"text\": \"a\"}\n{");
    let before = scratch.list(".");
    scratch.run("convert bad.jsonl --format brat -o other").ends(1, &["bad.jsonl:2: "]);
    assert_eq!(scratch.list("."), before);
}

#[test]
fn what_a_format_cannot_hold_is_counted() {
    let record =
        r#"{"id": "a b/c", "text": "pHA\nrose\n", "entities": [[1, 3, "a \"tag\""], [4, 9, "x"]], "types": ["x"]}"#;
    let scratch = Scratch::new();
    for (format, phrases) in [
        ("conll", &["inside a word, which was cut there: 1", "moved to those of words: 1"][..]),
        ("i2b2", &["moved to those of words: 2", "in their type: 1"]),
        ("brat", &["moved to those of words: 1", "in their type: 1"]),
        ("pubtator", &["changed identifier: 1", "line breaks or other control characters: 1"]),
        ("bioc", &["no longer marked so: 1"]),
    ] {
        scratch.pipe(record, &format!("convert - --format {format}")).ends(0, phrases);
    }
}

#[test]
fn given_words_are_tagged_as_given_and_answered_by_index() {
    let scratch = Scratch::with_model();
    let words = json!(["CD28", "binds", "the", "IκB", "promoter", "in", "T", "cells", ".", " ", "\u{200b}", "a b-c"]);
    let answer = scratch.pipe(&json!({"tokens": words}).to_string(), "tag --model model").json();
    assert_eq!(answer["words"], words);
    let entities = answer["entities"].as_array().unwrap();
    assert!(entities.iter().any(|found| (&found["word_start"], &found["word_end"]) == (&json!(3), &json!(5))));
    for found in entities {
        let [start, end] = ["word_start", "word_end"].map(|key| found[key].as_u64().unwrap() as usize);
        let covered: Vec<_> = (start..end).map(|index| words[index].as_str().unwrap()).collect();
        assert_eq!(found["text"], covered.join(" "));
    }
}

#[test]
fn an_entitys_text_is_the_input_between_its_offsets_whatever_the_text() {
    let scratch = Scratch::with_model().and_transformer().and_fixture("tiny-roberta").and_fixture("tiny-xlm-roberta");
    let odd = [
        "\u{a0}",
        "\u{200b}",
        "\u{ad}",
        "\u{2010}\u{2011}",
        "e\u{301}",
        "\u{301}",
        "İßΣ",
        "細胞",
        "👩‍🔬",
        "\0\u{7f}",
        "[SEP]",
        "</s>",
    ];
    let mut lines =
        odd.map(|odd| format!("{odd} CD28{odd}binds the Iκ{odd}B promoter in T {odd} cells.{odd}")).to_vec();
    lines.extend(odd.map(str::to_owned));
    lines.extend([String::new(), format!("CD4 {} binds CD28.", "ACGT".repeat(12_500))]);
    let models: &[&str] = if cfg!(feature = "transformers") {
        &["model", "tiny-bert", "tiny-roberta", "tiny-xlm-roberta"]
    } else {
        &["model"]
    };
    for model in models {
        let answers = scratch.pipe(&lines.join("\n"), &format!("tag --model {model}")).json_lines();
        assert_eq!(answers.iter().map(|answer| answer["text"].as_str().unwrap()).collect::<Vec<_>>(), lines);
        let mut count = 0;
        for (answer, line) in answers.iter().zip(&lines) {
            for found in answer["entities"].as_array().unwrap() {
                let [start, end] = ["start", "end"].map(|key| found[key].as_u64().unwrap() as usize);
                assert_eq!(found["text"], line.chars().take(end).skip(start).collect::<String>());
                count += 1;
            }
        }
        assert!(count >= odd.len(), "{model}");
    }
}

#[test]
fn a_long_job_can_mark_invalid_text_and_go_on() {
    let scratch = Scratch::with_model();
    for (name, start, row, line) in [
        ("a.txt", "", "TEXT\n", 2),
        ("a.jsonl", "", "{\"text\": \"TEXT\"}\n", 2),
        ("a.json", "", "{\n\"text\": \"TEXT\"}\n", 4),
        ("a.csv", "id,text\n", "1,TEXT\n", 3),
        ("a.pubtator", "", "1|t|TEXT\n", 2),
        ("a.conll", "", "TEXT\tO\n\n", 3),
    ] {
        let rows = ["CD4", "CD4 ~", "CD4"].map(|text| row.replace("TEXT", text)).concat();
        let bytes =
            (start.to_owned() + &rows).bytes().map(|byte| if byte == b'~' { 0xb5 } else { byte }).collect::<Vec<_>>();
        scratch.write(name, bytes);
        let fault = format!("{name}:{line}: not valid UTF-8");
        scratch.run(&format!("tag --model model {name}")).ends(1, &[&fault, "--keep-going"]);
        let answers = scratch.run(&format!("tag --model model {name} --keep-going")).ends(0, &[&fault]).json_lines();
        assert_eq!(
            answers.iter().map(|answer| answer.get("error").is_some()).collect::<Vec<_>>(),
            [false, true, false]
        );
        assert_eq!((&answers[1]["text"], &answers[1]["entities"]), (&json!("CD4 \u{fffd}"), &json!([])));
    }
}

#[test]
fn inspect_lists_what_training_would_stop_at() {
    let scratch = Scratch::new();
    scratch.write("bad.pubtator", "1|t|CD4 binds\n1\t0\t3\tCD4\tx\n1\t1\t4\tCD4\tx\n1\t2\t5\tCD4\tx\n");
    let ran = scratch.run("inspect bad.pubtator");
    assert!(ran.ends(1, &["error: bad.pubtator:3: ", "--skip-misplaced"]).stdout.contains("bad.pubtator:4: "));
    assert_eq!(scratch.run("inspect bad.pubtator --skip-misplaced --json").json()["findings"][0]["count"], 2);
    scratch.run("convert bad.pubtator --format jsonl").ends(1, &["bad.pubtator:3: "]);
    scratch.run("convert bad.pubtator --format jsonl --skip-misplaced").ends(0, &["misplaced entities left out: 2"]);

    let shared = &scratch.run("inspect test.jsonl --dev test.txt --json").json()["findings"][0];
    assert_eq!((&shared["kind"], &shared["count"]), (&json!("shared_sentences"), &json!(40)));
}
