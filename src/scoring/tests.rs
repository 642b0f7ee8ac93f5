use proptest::prelude::*;
use serde_json::{Value, json};

use super::counts::Counts;
use super::nesting::Nesting;
use super::*;
use crate::backend::random::Random;
use crate::text::{Document, Entity, Span, seeded};

const RESAMPLING: Resampling = Resampling { samples: 4000, seed: 1 };

fn entities(list: &[(Span, &str)]) -> Vec<Entity> {
    list.iter().map(|(span, label)| Entity::new(span.clone(), *label)).collect()
}

fn scored(gold: &Document, predicted: &[(Span, &str)]) -> Scores {
    let mut score = Score::default();
    score.add_document(gold, &entities(predicted));
    Scores::new(&score, None, RESAMPLING)
}

fn gold(list: &[(Span, &str)]) -> Document {
    Document { entities: entities(list), ..Document::new("a b c d e f g h") }
}

/// Gold, predicted and correct.
fn counts(row: &Value) -> [u64; 3] {
    ["gold", "predicted", "correct"].map(|name| row[name].as_u64().unwrap())
}

#[test]
fn only_the_same_span_and_type_match_and_only_once() {
    assert_eq!(Score::default().f1(), 0.0);
    let gold = gold(&[(0..1, "x"), (0..1, "x"), (0..3, "x")]);
    let report = json!(scored(&gold, &[(0..1, "x"), (0..1, "x"), (0..3, "y"), (0..5, "x"), (2..3, "x")]));
    assert_eq!([&report["precision"], &report["recall"], &report["f1"]], [0.25, 0.5, 1.0 / 3.0]);
    let per_type = json!({
        "x": {"precision": 1.0 / 3.0, "recall": 0.5, "f1": 0.4, "gold": 2, "predicted": 3, "correct": 1},
        "y": {"precision": 0.0, "recall": 0.0, "f1": 0.0, "gold": 0, "predicted": 1, "correct": 0},
    });
    assert_eq!(report["per_type"], per_type);
    assert_eq!(report["macro"], json!({"precision": 1.0 / 6.0, "recall": 0.25, "f1": 0.2}));
    assert!(report["f1_interval"].is_null() && report.get("official").is_none());
}

#[test]
fn what_nobody_labelled_is_not_held_against_a_prediction() {
    let gold = Document { unknown: vec![4..5, 2..3], labelled_types: Some(vec!["x".into()]), ..gold(&[(2..3, "x")]) };
    for (span, label, predicted) in [(2..3, "x", 1), (2..5, "x", 0), (2..7, "x", 1), (0..1, "x", 1), (0..1, "y", 0)] {
        assert_eq!(json!(scored(&gold, &[(span.clone(), label)]))["predicted"], predicted, "{span:?} {label}");
    }
}

#[test]
fn the_table_parts_entities_by_type_nesting_and_length() {
    // The first prediction is outer as it is in the gold; the second is flat, although it lies within a gold entity.
    let gold = gold(&[(0..11, "x"), (0..1, "y"), (12..15, "x")]);
    let expected = "\
type     precision  recall     F1  gold  predicted  correct
x            50.00   50.00  50.00     2          2        1
y             0.00    0.00   0.00     1          0        0
macro        25.00   25.00  25.00
all          50.00   33.33  40.00     3          2        1

nesting  precision  recall     F1  gold  predicted  correct
flat          0.00    0.00   0.00     1          1        0
outer       100.00  100.00 100.00     1          1        1
inner         0.00    0.00   0.00     1          0        0

words    precision  recall     F1  gold  predicted  correct
1             0.00    0.00   0.00     1          1        0
2             0.00    0.00   0.00     1          0        0
5+          100.00  100.00 100.00     1          1        1

F1 40.00";
    let cells = |text: &str| text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join("|")).collect();
    let [found, expected]: [Vec<String>; 2] =
        [&scored(&gold, &[(0..11, "x"), (12..13, "x")]).to_string(), expected].map(cells);
    assert_eq!(found, expected);
}

#[test]
fn the_official_score_follows_biocreatives_rule() {
    let alternatives = entities(&[(0..1, "x"), (0..7, "x"), (10..11, "x")]);
    let gold = Document { alternatives, ..gold(&[(0..3, "x"), (6..9, "x")]) };
    for (predicted, expected, why) in [
        (&[(0..3, "x")][..], [2, 1, 1], "the gold span"),
        (&[(0..1, "x")], [2, 1, 1], "an alternative"),
        (&[(0..1, "x"), (0..3, "x")], [2, 1, 1], "an entity is found once"),
        (&[(0..7, "x")], [2, 2, 2], "an alternative finds all that it overlaps"),
        (&[(10..11, "x")], [2, 0, 0], "an alternative that overlaps nothing is neither right nor wrong"),
        (&[(2..3, "x")], [2, 1, 0], "overlap alone is not enough"),
    ] {
        assert_eq!(counts(&json!(scored(&gold, predicted))["official"]), expected, "{why}");
    }
}

/// Documents with one entity and one prediction each, right where `is_right`.
fn documents(count: usize, is_right: impl Fn(usize) -> bool) -> Vec<Counts> {
    (0..count).map(|index| Counts { gold: 1, predicted: 1, correct: is_right(index).into() }).collect()
}

#[test]
fn the_interval_is_the_binomial_one_where_f1_is_a_proportion() {
    let [low, high] = RESAMPLING.interval(&documents(400, |index| index % 5 > 0)).unwrap();
    let margin = 1.96 * (0.8 * 0.2 / 400f64).sqrt();
    assert!((low - (0.8 - margin)).abs() < 0.004 && (high - (0.8 + margin)).abs() < 0.004, "{low} {high}");
}

#[test]
fn the_paired_test_is_the_sign_test_where_f1_is_a_proportion() {
    // They disagree on ten documents, eight to two, and agree on 390 that an unpaired test would take for noise.
    let first = documents(400, |index| index < 8 || (index >= 10 && index % 2 == 0));
    let second = documents(400, |index| (8..10).contains(&index) || (index >= 10 && index % 2 == 0));
    let p = RESAMPLING.p_value(&first, &second).unwrap();
    assert!((p - 2.0 * (1.0 + 10.0 + 45.0) / 1024.0).abs() < 0.015, "{p}");
    assert_eq!(RESAMPLING.p_value(&second, &first), Some(p));

    let [low, high] = RESAMPLING.difference_interval(&first, &second).unwrap();
    let margin = 1.96 * ((10.0 / 400.0 - 0.015f64.powi(2)) / 400.0).sqrt();
    assert!((low - (0.015 - margin)).abs() < 0.003 && (high - (0.015 + margin)).abs() < 0.003, "{low} {high}");
}

#[test]
fn equally_good_systems_differ_significantly_once_in_twenty() {
    let system = |random: Random| -> Vec<Counts> {
        let document = |random: Random| {
            let correct = random.below(0, 4);
            Counts { gold: 3, predicted: correct + random.below(1, 3), correct }
        };
        (0..30).map(|index| document(random.child(index))).collect()
    };
    let p = |seed: u64| {
        let [first, second] = [0, 1].map(|side| system(Random::new(seed).child(side)));
        Resampling { samples: 199, seed }.p_value(&first, &second).unwrap()
    };
    let alarms = (0..2000).filter(|&seed| p(seed) <= 0.05).count();
    assert!((70..=130).contains(&alarms), "{alarms}");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn nesting_is_as_defined(spans in prop::collection::vec((0..8usize, 1..5usize), 0..7)) {
        let spans: Vec<Span> = spans.into_iter().map(|(start, length)| start..start + length).collect();
        let holds = |outer: &Span, inner: &Span| outer != inner && outer.start <= inner.start && inner.end <= outer.end;
        let places = Nesting::of_each(spans.iter().cloned());
        for span in &spans {
            let expected = match span {
                _ if spans.iter().any(|other| holds(other, span)) => Nesting::Inner,
                _ if spans.iter().any(|other| holds(span, other)) => Nesting::Outer,
                _ => Nesting::Flat,
            };
            prop_assert_eq!(places[span], expected);
        }
    }
}
