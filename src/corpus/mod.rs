//! Corpus formats, all to and from [`Document`](crate::Document), and scoring.

mod bytener;
mod codes;
mod conll;
mod detect;
mod groups;
mod jsonl;
mod lines;
mod losses;
mod offsets;
mod plain;
mod reader;
mod score;
mod stats;
mod table;
mod terminal;
pub mod vectors;
mod writer;

pub use bytener::Pair;
pub use groups::Groups;
pub use offsets::Offsets;
pub use reader::{InputFormat, ReadOptions, Reader, read_all};
pub use score::{Score, score_predictions};
pub use stats::CorpusStats;
pub use writer::{OutputFormat, Writer};

#[cfg(test)]
mod tests;
