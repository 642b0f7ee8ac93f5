use proptest::prelude::*;

use super::*;
use crate::text::seeded;

fn span(start: usize, end: usize, label: &str) -> WordSpan {
    WordSpan { start, end, label: label.to_owned() }
}

fn learn(scheme: Scheme, words: usize, spans: &[WordSpan]) -> LabelSet {
    LabelSet::learn(scheme, [(words, spans)].into_iter())
}

fn imported(names: &str) -> LabelSet {
    LabelSet::from_names(&names.split(' ').map(String::from).collect::<Vec<_>>()).unwrap()
}

fn encoded(set: &LabelSet, words: usize, spans: &[WordSpan]) -> String {
    set.encode(words, spans).into_iter().map(|label| set.name(label)).collect::<Vec<_>>().join(" ")
}

fn decoded(set: &LabelSet, labels: &[u32]) -> Vec<WordSpan> {
    let uniform = vec![1.0 / set.len() as f32; labels.len() * set.len()];
    set.decode(labels, &uniform).into_iter().map(|(span, _)| span).collect()
}

#[test]
fn joint_labels_put_the_innermost_level_first() {
    let spans = [span(0, 2, "DNA"), span(0, 1, "protein")];
    let set = learn(Scheme::Joint, 3, &spans);
    assert_eq!(encoded(&set, 3, &spans), "B-protein+B-DNA O+I-DNA O");
    assert_eq!((set.len(), set.name(0).as_str()), (3, "O"));
    assert_eq!(set.types(), ["DNA", "protein"]);
}

#[test]
fn bio_labels_keep_the_outermost_spans() {
    let spans = [span(0, 1, "inner"), span(0, 2, "outer"), span(1, 3, "crossing"), span(2, 4, "next")];
    assert_eq!(encoded(&learn(Scheme::Bio, 4, &spans), 4, &spans), "B-outer I-outer B-next I-next");
}

#[test]
fn a_score_sums_the_labels_that_agree_on_the_level() {
    let set = learn(Scheme::Joint, 3, &[span(0, 2, "DNA"), span(0, 1, "protein"), span(2, 3, "protein")]);
    let names: Vec<_> = (0..4).map(|label| set.name(label)).collect();
    assert_eq!(names, ["O", "O+I-DNA", "B-protein", "B-protein+B-DNA"]);
    let found = set.decode(&[3, 1], &[0.1, 0.0, 0.4, 0.5, 0.2, 0.72, 0.08, 0.0]);
    assert_eq!((&found[0].0, &found[1].0), (&span(0, 2, "DNA"), &span(0, 1, "protein")));
    assert!((found[0].1 - 0.6).abs() < 1e-6 && (found[1].1 - 0.9).abs() < 1e-6, "{found:?}");
}

#[test]
fn a_span_on_two_levels_is_reported_once() {
    let set: LabelSet = serde_json::from_str(r#"{"scheme":"joint","labels":[[],[["B","x"],["B","x"]]]}"#).unwrap();
    assert_eq!(decoded(&set, &[1]), [span(0, 1, "x")]);
}

#[test]
fn imported_labels_keep_their_order_and_their_scheme() {
    let spans = [span(0, 3, "X"), span(4, 5, "X")];
    for (names, expected) in
        [("B-X I-X O", "B-X I-X I-X O B-X"), ("O U-X B-X I-X L-X", "B-X I-X E-X O S-X"), ("X O", "I-X I-X I-X O I-X")]
    {
        let set = imported(names);
        assert_eq!(encoded(&set, 5, &spans), expected);
        assert_eq!(decoded(&set, &set.encode(5, &spans)), spans);
    }
    assert_eq!(imported("B-X I-X O").name(2), "O");
}

#[test]
fn only_well_formed_labels_may_follow() {
    let after = |set: &LabelSet, previous| {
        let allowed = (0..set.len() as u32).filter(|&next| set.may_follow(previous, next));
        allowed.map(|label| set.name(label)).collect::<Vec<_>>().join(" ")
    };
    let bio = imported("O B-X I-X B-Y I-Y");
    assert_eq!(after(&bio, None), "O B-X B-Y");
    assert_eq!(after(&bio, Some(1)), "O B-X I-X B-Y");
    let iobes = imported("O B-X I-X E-X S-X");
    assert_eq!(after(&iobes, Some(1)), "I-X E-X");
    assert_eq!(after(&iobes, Some(3)), "O B-X S-X");
    assert_eq!(after(&imported("O X Y"), Some(1)), "O I-X I-Y");
    let joint = learn(Scheme::Joint, 3, &[span(0, 2, "D"), span(0, 1, "p"), span(2, 3, "p")]);
    assert_eq!(after(&joint, Some(2)), "O B-p B-p+B-D");
    assert_eq!(after(&joint, Some(3)), "O O+I-D B-p B-p+B-D");
}

#[test]
fn damaged_label_sets_are_refused() {
    for (scheme, labels, cause) in [
        ("joint", "", "no labels"),
        ("joint", r#"[["B","x"]]"#, "first label is not O"),
        ("joint", r#"[],[["B",""]]"#, "has no type"),
        ("joint", "[],[null]", "ends in an O level"),
        ("bio", r#"[],[null,["B","x"]]"#, "several levels"),
        ("bio", r#"[],[["S","x"]]"#, "other than B or I"),
        ("bio", "[],[]", "listed twice"),
    ] {
        let error = serde_json::from_str::<LabelSet>(&format!(r#"{{"scheme":"{scheme}","labels":[{labels}]}}"#));
        assert!(error.unwrap_err().to_string().contains(cause), "{cause}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn joint_labels_lose_nothing(drawn in prop::collection::vec((0..8usize, 1..5usize, "a|b|O|a\\+B-b"), 0..10)) {
        let mut spans: Vec<_> = drawn.iter().map(|(start, words, label)| span(*start, start + words, label)).collect();
        let set = learn(Scheme::Joint, 12, &spans);
        let labels = set.encode(12, &spans);
        spans.sort_by(|a, b| a.reading_order().cmp(&b.reading_order()));
        spans.dedup();
        prop_assert_eq!(decoded(&set, &labels), spans);
        prop_assert!(set.may_follow(None, labels[0]));
        prop_assert!(labels.windows(2).all(|pair| set.may_follow(Some(pair[0]), pair[1])));
        prop_assert_eq!(&serde_json::from_str::<LabelSet>(&serde_json::to_string(&set).unwrap()).unwrap(), &set);
    }
}
