use serde_json::json;

use super::*;
use crate::text::Entity;

#[test]
fn only_the_same_span_and_type_match_and_only_once() {
    let entities =
        |list: &[(usize, &str)]| list.iter().map(|&(end, label)| Entity::new(0..end, label)).collect::<Vec<_>>();
    let mut score = Score::default();
    assert_eq!(score.f1(), 0.0);
    let gold = Document { entities: entities(&[(1, "x"), (1, "x"), (2, "x")]), ..Document::new("abc") };
    score.add_document(&gold, &entities(&[(1, "x"), (1, "x"), (2, "y"), (3, "x")]));
    score.add_document(&Document::new("abc"), &entities(&[(2, "x")]));
    let expected = json!({
        "precision": 0.25, "recall": 0.5, "f1": 1.0 / 3.0, "gold": 2, "predicted": 4, "correct": 1,
        "per_type": {
            "x": {"precision": 1.0 / 3.0, "recall": 0.5, "f1": 0.4, "gold": 2, "predicted": 3, "correct": 1},
            "y": {"precision": 0.0, "recall": 0.0, "f1": 0.0, "gold": 0, "predicted": 1, "correct": 0},
        },
    });
    assert_eq!(serde_json::to_value(&score).unwrap(), expected);
    assert_eq!(score.to_string().lines().last(), Some("all       25.00   50.00  33.33     2          4        1"));
}

#[test]
fn what_nobody_labelled_is_not_held_against_a_prediction() {
    let line = r#"{"text": "a b c d", "entities": [[2, 3, "x"]], "unknown": [[4, 5], [2, 3]], "types": ["x"]}"#;
    let gold = read(line, LABELLED).unwrap().remove(0);
    for (span, label, predicted) in [(2..3, "x", 1), (2..5, "x", 0), (2..7, "x", 1), (0..1, "x", 1), (0..1, "y", 0)] {
        let mut score = Score::default();
        score.add_document(&gold, &[Entity::new(span.clone(), label)]);
        assert_eq!(serde_json::to_value(&score).unwrap()["predicted"], predicted, "{span:?} {label}");
    }
    let (lines, head) = Lines::new("in".to_owned(), line.as_bytes(), false).unwrap();
    assert_eq!(CorpusStats::of(Reader::new(lines, &head, LABELLED).unwrap()).unwrap().unknown, 2);
}

#[test]
fn predictions_may_be_in_another_format() {
    let options = ReadOptions { format: Some(InputFormat::Conll), ..UNLABELLED };
    assert_eq!(score_predictions(&sample("nested.conll"), &sample("nested.jsonl"), options).unwrap().f1(), 1.0);
}

#[test]
fn predictions_for_other_texts_are_refused() {
    let gold = std::fs::read_to_string(sample("nested.jsonl")).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    for (predictions, cause) in [
        (gold.repeat(2), "the number of documents is 6, but in"),
        (gold.lines().next().unwrap().to_owned(), "the number of documents is 1, but in"),
        (gold.replace("probe", "prove"), "the text of document 2 is not that in"),
    ] {
        std::fs::write(&file, predictions).unwrap();
        let message = score_predictions(&sample("nested.jsonl"), file.path(), LABELLED).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn the_samples_are_counted() {
    let stats = |name| CorpusStats::of(Reader::open(&sample(name), UNLABELLED).unwrap()).unwrap();
    let expected = json!({
        "documents": 3, "sentences": 3, "tokens": 29, "unknown": 0, "entities": 7, "nested": 3, "depth": 2,
        "per_type": {"DNA": 2, "cell_line": 1, "cell_type": 1, "protein": 3},
    });
    assert_eq!(serde_json::to_value(stats("nested.conll")).unwrap(), expected);
    let raw = stats("abstracts.txt");
    assert_eq!((raw.documents, raw.sentences, raw.entities), (3, 5, 0));
}
