//! Corpus formats, all to and from [`Document`](crate::Document).

mod bioc;
mod bytener;
mod codes;
mod conll;
mod detect;
mod findings;
mod genetag;
mod genia;
mod groups;
pub mod html;
mod json;
mod limits;
mod lines;
mod losses;
mod mentions;
mod names;
mod notes;
mod offsets;
mod plain;
mod predictions;
mod pubtator;
mod reader;
mod spreadsheet;
mod standoff;
mod stats;
mod table;
mod terminal;
pub mod vectors;
mod writer;
mod xml;

pub use bytener::Pair;
pub use conll::Strict;
pub use findings::like_types;
pub use genetag::companions as genetag_companions;
pub use groups::Groups;
pub use offsets::{OffsetMap, Offsets};
pub use predictions::Predictions;
pub use reader::{InputFormat, ReadOptions, Reader, parse_corpus, read_all, read_corpus};
pub use standoff::{holds_annotations, is_part_of};
pub use stats::CorpusStats;
pub use table::write_table;
pub use writer::{OutputFormat, Writer};

#[cfg(test)]
mod tests;
