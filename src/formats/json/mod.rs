//! JSON, as lines or as one array, in spanwise's own shape and those of other tools.

mod label_studio;
mod layout;
mod members;
mod object;
mod pubannotation;
mod records;
mod relations;
mod shapes;
mod spacy;
mod spans;
mod unread;
mod words;
mod write;
mod write_tasks;

pub use object::Object;
pub use shapes::{FileState, Shapes};
pub use unread::holds_labels;
pub use words::find_words;
pub use write::write;
pub use write_tasks::{write_doccano, write_task};

use records::Records;

use super::ReadOptions;
use super::lines::Lines;
use super::notes::{Notes, Place};
use crate::error::Result;
use crate::text::Document;

pub struct JsonReader {
    source: Source,
    options: ReadOptions,
    state: FileState,
}

enum Source {
    Lines(Lines),
    Records(Records),
}

impl JsonReader {
    /// Reads a record from each line.
    pub fn of_lines(lines: Lines, options: ReadOptions) -> Self {
        Self { source: Source::Lines(lines), options, state: FileState::new(options) }
    }

    /// Reads records however they lie on lines.
    pub fn of_values(lines: Lines, options: ReadOptions) -> Self {
        Self { source: Source::Records(Records::new(lines)), options, state: FileState::new(options) }
    }

    /// The documents of the next record.
    pub fn read(&mut self, notes: &mut Notes) -> Result<Option<Vec<Document>>> {
        let Self { source, options, state } = self;
        let mut parse = |json: &str, place: Place, fault: &Option<String>, notes: &mut Notes| -> Result<Vec<_>> {
            let mut documents = Shapes { options: *options, place, notes, state }.documents(json)?;
            documents.iter_mut().for_each(|document| document.fault.clone_from(fault));
            Ok(documents)
        };
        let name = match source {
            Source::Lines(lines) => {
                while let Some(line) = lines.next_line_or_marked()? {
                    if line.content().trim().is_empty() {
                        continue;
                    }
                    match parse(line.content(), Place { file: lines.name(), line: line.number }, &line.fault, notes) {
                        Ok(documents) => return Ok(Some(documents)),
                        Err(error) if is_json(line.content()) => return Err(lines.blame(&line, error)),
                        Err(error) => notes.skip_line(lines.blame(&line, error))?,
                    }
                }
                lines.name()
            }
            Source::Records(records) => {
                if let Some((record, collection)) = records.next(options.keep_going, notes)? {
                    let place = Place { file: &records.name, line: record.number };
                    let mut documents =
                        parse(&record.text, place, &record.fault, notes).map_err(|error| error.within(place))?;
                    for document in documents.iter_mut().filter(|_| collection.is_some()) {
                        document.collection.clone_from(&collection);
                    }
                    return Ok(Some(documents));
                }
                &records.name
            }
        };
        state.finish(name, notes).map(|()| None)
    }
}

/// Whether `line` is a JSON object or array. If so, what is wrong with it is more than a stray line.
fn is_json(line: &str) -> bool {
    line.starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok()
}
