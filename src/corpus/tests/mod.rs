//! Tests that go through `Reader` and `Writer`.

mod columns;
mod genetag_files;
mod json_lines;
mod pairs;
mod public_corpora;
mod scoring;
mod streams;

use std::io::Cursor;
use std::path::{Path, PathBuf};

use super::lines::Lines;
use super::*;
use crate::error::Result;
use crate::text::Document;

const UNLABELLED: ReadOptions = ReadOptions { format: None, offsets: Offsets::Chars, labelled: false, strict: None };
const LABELLED: ReadOptions = ReadOptions { labelled: true, ..UNLABELLED };

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").join(name)
}

/// Reads `bytes` as a file named `in`.
fn read(bytes: impl AsRef<[u8]>, options: ReadOptions) -> Result<Vec<Document>> {
    let (lines, head) = Lines::new("in".to_owned(), Cursor::new(bytes.as_ref().to_vec()), false)?;
    Reader::new(lines, &head, options)?.collect()
}

fn written(documents: &[Document], format: OutputFormat, offsets: Offsets) -> String {
    let mut out = Vec::new();
    let mut writer = Writer::new(&mut out, format, offsets, false);
    documents.iter().for_each(|document| writer.write(document).unwrap());
    writer.finish().unwrap();
    String::from_utf8(out).unwrap()
}

/// What `bytes` hold, in the bracketed form, a line to each document.
fn shown(bytes: impl AsRef<[u8]>, options: ReadOptions) -> String {
    written(&read(bytes, options).unwrap(), OutputFormat::Text, Offsets::Chars)
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, options: ReadOptions, start: &str) {
    let message = read(bytes, options).unwrap_err().to_string();
    assert!(message.starts_with(start), "{message}");
}
