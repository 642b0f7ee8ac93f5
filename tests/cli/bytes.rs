//! Models over bytes: entities inside words, whole characters, and documents of any length.

use serde_json::{Value, json};

use crate::combinations::SMALL_BYTES;
use crate::harness::{Scratch, training};

const TAGS: [&str; 3] = ["HA", "GFP", "βgal"];
const GENES: [&str; 4] = ["APG12", "Cdc42", "IκBα", "Rab5"];

/// A made-up caption, with a tag and a gene inside the name of a plasmid.
fn caption(number: usize) -> (String, Vec<(usize, usize, &'static str)>) {
    let (tag, gene) = (TAGS[number % 3], GENES[number % 4]);
    let before = ["Cells got p", "We used 2 µg of p", "p", "漢字 lanes hold p", "As in the text, p"][number % 5];
    let (start, gap) = (before.chars().count(), before.chars().count() + tag.chars().count());
    (
        format!("{before}{tag}-{gene} for a day. "),
        vec![(start, gap, "tag"), (gap + 1, gap + 1 + gene.chars().count(), "gene")],
    )
}

/// The captions of `numbers` as one document.
fn document(numbers: std::ops::Range<usize>) -> String {
    let (mut text, mut length, mut entities) = (String::new(), 0, Vec::new());
    for (caption, spans) in numbers.map(caption) {
        entities.extend(
            spans
                .iter()
                .map(|(start, end, label)| json!({"start": length + start, "end": length + end, "label": label})),
        );
        length += caption.chars().count();
        text += &caption;
    }
    format!("{}\n", json!({"text": text, "entities": entities}))
}

fn trained(epochs: usize) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("captions.jsonl", (0..40).map(|first| document(first..first + 3)).collect::<String>());
    let line = format!("--preset byte-ner-small {SMALL_BYTES} --set text.window=40 --train captions.jsonl --out model");
    scratch.run(&training(&format!("{line} --epochs {epochs}"))).ends(0, &["bytes/s"]);
    scratch
}

#[test]
fn entities_inside_words_are_found_across_every_seam_of_a_long_document() {
    let scratch = trained(8);
    scratch.write("long.jsonl", document(0..2500));
    assert!(scratch.read("long.jsonl").len() > 70_000, "several stretches, and thousands of windows");
    let score = scratch.run("eval long.jsonl --model model --json").json();
    assert_eq!((&score["gold"], &score["predicted"], &score["correct"]), (&json!(5000), &json!(5000), &json!(5000)));

    let texts = ["", &caption(1).0, &caption(2).0.repeat(9)].join("\n");
    let alone: Vec<Value> = texts
        .split('\n')
        .flat_map(|line| scratch.pipe(&format!("{line}\n"), "tag --model model --threads 1").json_lines())
        .collect();
    assert_eq!(scratch.pipe(&texts, "tag --model model --threads 3").json_lines(), alone);
}

#[test]
fn an_unsure_and_eager_model_still_cuts_no_character() {
    let scratch = trained(1);
    let text = "βκα漢字🧬µ é̃ p漢HA-κκ🧬5 ".repeat(30);
    let tagged = &scratch.pipe(&text, "tag --model model --threshold 0 --offsets bytes").json_lines()[0];
    let entities = tagged["entities"].as_array().unwrap();
    assert!(entities.iter().any(|entity| !entity["text"].as_str().unwrap().is_ascii()));
    let mut end_before = 0;
    for entity in entities {
        let [start, end] = ["start", "end"].map(|key| entity[key].as_u64().unwrap() as usize);
        assert_eq!(text.get(start..end), entity["text"].as_str());
        assert!(end_before <= start, "flat entities do not overlap");
        end_before = end;
    }
}

#[test]
fn neither_half_of_a_byte_ner_pair_is_written_over() {
    let scratch = Scratch::new();
    scratch.write("gold.src", "pHA-APG12\n");
    scratch.write("gold.tgt", "S1 L2 tag\n");
    for line in [
        "tag gold.src --format bytener -o gold.tgt",
        "eval gold.src -o gold.tgt",
        "convert gold.tgt --format jsonl -o gold.src",
    ] {
        scratch.run(line).ends(2, &["also an input"]);
    }
    assert_eq!(scratch.read("gold.tgt"), b"S1 L2 tag\n");
}
