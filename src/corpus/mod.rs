//! Corpus formats, all to and from [`Document`](crate::Document), and scoring.
