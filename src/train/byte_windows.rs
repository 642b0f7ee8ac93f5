//! The windows of bytes that a model trains on.

use crate::text::{Document, Span};

/// Windows of at most `size` bytes, each starting about half a window after the last. None starts or ends inside an
/// entity or a character, so one that holds a longer entity is longer.
pub fn byte_windows(document: &Document, size: usize) -> Vec<Span> {
    let text = &document.text;
    let mut may_cut: Vec<bool> = (0..=text.len()).map(|byte| text.is_char_boundary(byte)).collect();
    document.entities.iter().for_each(|entity| may_cut[entity.start + 1..entity.end].fill(false));
    // The last cut in `after + 1..=wanted`, or else the first beyond.
    let cut = |after: usize, wanted: usize| {
        let wanted = wanted.clamp(after + 1, text.len());
        (after + 1..=wanted).rev().chain(wanted..).find(|&byte| may_cut[byte]).expect("the end of the text is a cut")
    };
    let (mut windows, mut start, mut end) = (Vec::new(), 0, 0);
    while end < text.len() {
        let next_end = cut(end, start + size);
        // Rather than overlap and be too long, start where the last window ended.
        start = if next_end > start + size { end } else { start };
        end = next_end;
        windows.push(start..end);
        start = cut(start, start + size / 2).min(end);
    }
    windows
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::text::{Entity, seeded};

    #[test]
    fn plain_text_is_cut_every_half_window() {
        assert_eq!(byte_windows(&Document::new("x".repeat(320)), 150), [0..150, 75..225, 150..300, 225..320]);
        assert!(byte_windows(&Document::new(""), 150).is_empty());
    }

    #[test]
    fn a_short_window_leaves_no_gap_behind_it() {
        for (len, expected) in [(300, &[0..150, 150..195, 195..300][..]), (200, &[0..150, 150..195, 195..200])] {
            let mut document = Document::new("x".repeat(len));
            document.entities = vec![Entity::new(40..80, "a"), Entity::new(150..195, "a")];
            assert_eq!(byte_windows(&document, 150), expected);
        }
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn every_byte_is_covered_and_nothing_is_cut(text in "[aé漢 ]{1,80}", marks in prop::collection::vec((0..200usize, 1..30usize), 0..5)) {
            let mut document = Document::new(text.clone());
            let spans = marks.iter().map(|&(start, len)| text.floor_char_boundary(start)..text.ceil_char_boundary(start + len));
            document.entities = spans.filter(|span| !span.is_empty()).map(|span| Entity::new(span, "x")).collect();
            let windows = byte_windows(&document, 16);
            prop_assert!((0..text.len()).all(|byte| windows.iter().any(|window| window.contains(&byte))));
            prop_assert!(windows.iter().all(|window| !window.is_empty()));
            for edge in windows.iter().flat_map(|window| [window.start, window.end]) {
                prop_assert!(text.is_char_boundary(edge));
                prop_assert!(document.entities.iter().all(|entity| edge <= entity.start || edge >= entity.end));
            }
            prop_assert!(!document.entities.is_empty() || windows.iter().all(|window| window.len() <= 16));
        }
    }
}
