//! An entity's place among the others of its document.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::text::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    /// It neither holds nor lies within another.
    Flat,
    /// It holds another, and lies within none.
    Outer,
    /// It lies within a longer one.
    Inner,
}

impl Nesting {
    /// In the order of the variants.
    pub const NAMES: [&str; 3] = ["flat", "outer", "inner"];

    pub fn of_each(spans: impl Iterator<Item = Span>) -> HashMap<Span, Self> {
        let mut spans: Vec<Span> = spans.collect();
        // In this order a span comes after all that hold it.
        spans.sort_by_key(|span| (span.start, Reverse(span.end)));
        spans.dedup();
        let mut places = vec![Self::Flat; spans.len()];
        let (mut nearest_end, mut furthest_end) = (usize::MAX, 0);
        for (span, place) in spans.iter().zip(&mut places).rev() {
            if nearest_end <= span.end {
                *place = Self::Outer;
            }
            nearest_end = nearest_end.min(span.end);
        }
        for (span, place) in spans.iter().zip(&mut places) {
            if span.end <= furthest_end {
                *place = Self::Inner;
            }
            furthest_end = furthest_end.max(span.end);
        }
        spans.into_iter().zip(places).collect()
    }
}
