//! `eval` against seqeval's figures for random tags, which `tests/peers/seqeval_outputs.py` writes.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::harness::Scratch;

#[derive(Deserialize)]
struct Case {
    gold: Vec<String>,
    predicted: Vec<String>,
    /// By our flags and then seqeval's row: precision, recall, F1 and the gold count.
    modes: BTreeMap<String, BTreeMap<String, [f64; 4]>>,
}

fn columns(sentences: &[String]) -> String {
    let rows = |tags: &String| tags.split(' ').map(|tag| format!("w\t{tag}\n")).collect::<String>() + "\n";
    sentences.iter().map(rows).collect()
}

/// Returns the number of reports compared.
fn compare(folder: &Path) -> usize {
    let (scratch, mut reports) = (Scratch::new(), 0);
    for line in std::fs::read_to_string(folder.join("seqeval.jsonl")).unwrap().lines() {
        let Case { gold, predicted, modes } = serde_json::from_str(line).unwrap();
        scratch.write("gold.conll", columns(&gold));
        scratch.write("found.conll", columns(&predicted));
        for (flags, rows) in modes {
            let report = scratch.run(&format!("eval gold.conll --predictions found.conll --json {flags}")).json();
            assert_eq!(report["per_type"].as_object().unwrap().len() + 2, rows.len(), "{flags} {line}");
            for (name, figures) in rows {
                let (row, compared) = match &*name {
                    "micro avg" => (&report, 4),
                    "macro avg" => (&report["macro"], 3),
                    _ => (&report["per_type"][&name], 4),
                };
                for (field, expected) in ["precision", "recall", "f1", "gold"].iter().zip(figures).take(compared) {
                    assert!((row[field].as_f64().unwrap() - expected).abs() < 1e-9, "{field} of {name} {flags} {line}");
                }
            }
            reports += 1;
        }
    }
    reports
}

#[test]
fn eval_gives_seqevals_saved_figures_in_both_modes() {
    assert_eq!(compare(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")), 5);
}

#[test]
#[ignore = "needs seqeval's outputs; run `.ci/full seqeval`"]
fn eval_gives_seqevals_figures_on_many_cases() {
    assert_eq!(compare(Path::new(&std::env::var_os("SPANWISE_PEER_OUTPUTS").unwrap())), 180);
}
