//! The models inside the binary, and what the README and their card say of them.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::harness::Scratch;

fn read(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

#[test]
fn the_readmes_article_gives_the_readmes_table() {
    // A score's last digits depend on the instruction set.
    fn without_scores(table: &str) -> Vec<Vec<&str>> {
        let rows = table.lines().map(|row| row.split(',').collect::<Vec<_>>());
        rows.map(|cells| [&cells[..6], &cells[7..]].concat()).collect()
    }
    let readme = read("README.md");
    let shown = readme.split_once("```text\n").unwrap().1.split_once("```").unwrap().0;
    let ran = Scratch::new().pipe(&read("examples/pubmed.xml"), "tag --format csv");
    assert_eq!(without_scores(&ran.succeeds().stdout), without_scores(shown));
}

#[test]
fn the_readmes_command_prints_what_the_readme_shows() {
    let readme = read("README.md");
    let text = readme.split_once("tag --model genia --text \"").unwrap().1.split_once('"').unwrap().0;
    let ran = Scratch::new().pipe(text, "tag --model genia --format text");
    let shown = ran.succeeds().stdout.trim();
    assert!(shown.contains("[["), "no entity inside another: {shown}");
    assert!(readme.contains(shown), "the README does not show: {shown}");
}

#[test]
fn a_local_model_named_genia_wins_and_a_folder_without_one_does_not() {
    let scratch = Scratch::new().and_fixture("stored-1/models/word-crf.safetensors");
    let types = || scratch.run("inspect genia --json").json()["types"].clone();
    scratch.write("genia/notes", "no model");
    assert_eq!(types(), json!(["DNA", "RNA", "cell_line", "cell_type", "protein"]));
    scratch.write("genia/model.safetensors", scratch.read("stored-1/models/word-crf.safetensors"));
    assert_eq!(types(), json!(["DNA", "cell", "protein"]));
}

#[test]
fn the_genia_model_is_at_most_eight_megabytes() {
    assert!(Scratch::new().run("inspect genia --json").json()["bytes"].as_u64().unwrap() <= 8_000_000);
}

#[test]
fn the_default_model_is_at_most_twelve_megabytes_and_embedded_names_it() {
    let [by_default, named] = ["inspect --json", "inspect embedded --json"].map(|line| Scratch::new().run(line).json());
    assert!(by_default["bytes"].as_u64().unwrap() <= 12_000_000);
    assert_eq!(by_default["types"], json!(["CellLine", "Chemical", "Disease", "Gene", "Species", "Variant"]));
    assert_eq!(by_default, named);
}

#[test]
fn it_finds_each_type_and_knows_recent_names() {
    let expected = "[SARS-CoV-2|Species] causes [COVID-19|Disease], which is treated with [remdesivir|Chemical].\n\
        The [BRCA1|Gene] variant [p.(Cys61Gly)|Variant] was expressed in [HeLa|CellLine] cells.\n";
    let text: String = expected.split(['[', ']']).map(|part| part.split('|').next().unwrap()).collect();
    assert_eq!(Scratch::new().pipe(&text, "tag --format text --no-link").succeeds().stdout, expected);
}

#[test]
fn a_model_that_goes_on_from_it_takes_the_usual_settings_of_training() {
    let scratch = Scratch::new();
    scratch.write("new.jsonl", r#"{"text": "The liver grew.", "entities": [[4, 9, "Organ"]]}"#);
    scratch.run("train --init embedded --train new.jsonl --epochs 1 --out new").succeeds();
    let summary = scratch.run("inspect new --json").json();
    assert_eq!((&summary["types"], &summary["training"]["recipe"]["train"]["batch"]), (&json!(["Organ"]), &json!(32)));
}

#[test]
fn it_runs_in_int8_unless_told_otherwise() {
    let tag =
        |flags| Scratch::new().pipe(include_str!("../../src/bench/sample.txt"), &format!("tag {flags}")).json_lines();
    let by_default = tag("");
    assert!(by_default == tag("--precision auto") && by_default == tag("--precision int8"));
    assert!(by_default != tag("--precision f32"));
}

mod corpora {
    use super::*;

    /// The last cell of the card's row that starts so.
    fn stated(row: &str) -> f64 {
        let card = read("weights/README.md");
        let row = card.lines().find(|line| line.starts_with(row)).unwrap();
        row.trim_end_matches('|').rsplit('|').next().unwrap().trim().parse().unwrap()
    }

    #[test]
    #[ignore = "needs the corpora in ../shared/data"]
    fn it_scores_on_biored_dev_what_its_card_says() {
        let scratch = Scratch::new();
        let dev = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/biored/dev.pubtator.gz");
        fs::copy(dev, scratch.path("dev.pubtator.gz")).unwrap();
        let names = "GeneOrGeneProduct=Gene DiseaseOrPhenotypicFeature=Disease ChemicalEntity=Chemical OrganismTaxon=Species \
            SequenceVariant=Variant";
        let renames: String = names.split(' ').map(|pair| format!(" --rename {pair}")).collect();
        let (f1, stated) = (100.0 * scratch.f1(&format!("dev.pubtator.gz{renames}")), stated("| with abbreviations"));
        // Another instruction set rounds int8 differently, and one mention is 0.03.
        assert!((f1 - stated).abs() < 0.2, "F1 is {f1}, and the card says {stated}");
    }

    #[test]
    #[ignore = "needs the corpora in ../shared/data"]
    fn the_genia_model_scores_on_genia_dev_what_its_card_says() {
        let dev = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/genia/dev.jsonl.gz");
        let stated = stated("| dev |");
        let scratch = Scratch::new();
        fs::copy(dev, scratch.path("dev.jsonl.gz")).unwrap();
        let f1 = 100.0 * scratch.f1("dev.jsonl.gz --model genia --precision f32");
        // Another instruction set may turn a near tie.
        assert!((f1 - stated).abs() < 0.05, "F1 is {f1}, and the card says {stated}");
        let by_default = 100.0 * scratch.f1("dev.jsonl.gz --model genia");
        assert!(by_default >= f1 - 0.1, "F1 is {by_default} by default, and {f1} in f32");
    }
}
