use serde_json::json;

use super::*;
use crate::text::Entity;

/// The entities that `predictions` gives for each document of `gold`.
pub fn predicted(gold: &Path, predictions: &Path, options: ReadOptions) -> Result<Vec<Vec<Entity>>> {
    let mut predictions = Predictions::open(predictions, "gold", options)?;
    let found = Reader::open(gold, options)?.map(|document| predictions.next_for(&document?)).collect::<Result<_>>()?;
    predictions.finish().map(|()| found)
}

#[test]
fn unknown_tokens_are_counted() {
    let line = r#"{"text": "a b c d", "entities": [[2, 3, "x"]], "unknown": [[4, 5], [2, 3]], "types": ["x"]}"#;
    let (lines, head) = Lines::new("in".to_owned(), line.as_bytes(), false).unwrap();
    assert_eq!(CorpusStats::of(Reader::new(lines, &head, LABELLED).unwrap(), Vec::new()).unwrap().0.unknown, 2);
}

#[test]
fn predictions_may_be_in_another_format() {
    let options = ReadOptions { format: Some(InputFormat::Conll), ..UNLABELLED };
    let gold = read_all(&sample("nested.conll"), options).unwrap().into_iter().map(|document| document.entities);
    assert!(gold.eq(predicted(&sample("nested.conll"), &sample("nested.jsonl"), options).unwrap()));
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
        let message = predicted(&sample("nested.jsonl"), file.path(), LABELLED).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn the_samples_are_counted() {
    let stats = |name| CorpusStats::of(Reader::open(&sample(name), UNLABELLED).unwrap(), Vec::new()).unwrap().0;
    let expected = json!({
        "documents": 3, "sentences": 3, "tokens": 29, "unknown": 0, "entities": 7, "nested": 3, "depth": 2,
        "per_type": {"DNA": 2, "cell_line": 1, "cell_type": 1, "protein": 3}, "findings": [],
    });
    assert_eq!(serde_json::to_value(stats("nested.conll")).unwrap(), expected);
    let raw = stats("abstracts.txt");
    assert_eq!((raw.documents, raw.sentences, raw.entities), (3, 5, 0));
}
