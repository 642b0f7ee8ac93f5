//! Corpus formats, all to and from [`Document`](crate::Document).

mod bytener;
mod codes;
mod conll;
mod detect;
mod genetag;
mod groups;
pub mod html;
mod jsonl;
mod lines;
mod losses;
mod offsets;
mod plain;
mod predictions;
mod reader;
mod stats;
mod table;
mod terminal;
pub mod vectors;
mod writer;

pub use bytener::Pair;
pub use conll::Strict;
pub use genetag::companions as genetag_companions;
pub use groups::Groups;
pub use offsets::Offsets;
pub use predictions::Predictions;
pub use reader::{InputFormat, ReadOptions, Reader, read_all};
pub use stats::CorpusStats;
pub use table::write_table;
pub use writer::{OutputFormat, Writer};

#[cfg(test)]
mod tests;
