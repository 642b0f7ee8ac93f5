//! JSON lines: a text and its entities in each object.

use std::io::Write;

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::value::RawValue;

use super::ReadOptions;
use super::lines::Lines;
use super::offsets::{OffsetMap, Offsets};
use crate::error::{Error, Result};
use crate::text::{Document, Entity, Span};

const SHAPE: &str = r#"each line is one object, such as {"text": "IL-4 rose", "entities": [{"start": 0, "end": 4, "label": "protein"}]}"#;

#[derive(Deserialize)]
#[serde(expecting = "an object with a `text`")]
struct Record {
    #[serde(default, deserialize_with = "verbatim")]
    id: Option<String>,
    text: String,
    entities: Option<Vec<Mention>>,
    unknown: Option<Vec<Stretch>>,
    types: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an unknown stretch with `start` and `end`")]
struct Stretch {
    #[serde(deserialize_with = "whole_number")]
    start: usize,
    #[serde(deserialize_with = "whole_number")]
    end: usize,
}

#[derive(Deserialize)]
#[serde(expecting = "an entity with `start`, `end` and `label`")]
struct Mention {
    #[serde(deserialize_with = "whole_number")]
    start: usize,
    #[serde(deserialize_with = "whole_number")]
    end: usize,
    label: String,
    #[serde(default)]
    text: Option<String>,
    #[serde(default)]
    score: Option<f32>,
}

fn verbatim<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Some(<&RawValue>::deserialize(deserializer)?.get().to_owned()))
}

/// Takes `4.0` too, which is how data frames write the integers of a column that has gaps.
fn whole_number<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let number = serde_json::Number::deserialize(deserializer)?;
    let whole = number.as_f64().filter(|value| *value >= 0.0 && value.fract() == 0.0);
    whole.map(|value| value as usize).ok_or_else(|| D::Error::custom(format!("{number} is not an offset")))
}

pub fn read(lines: &mut Lines, options: ReadOptions) -> Result<Option<Document>> {
    while let Some(line) = lines.next_line()? {
        if !line.content().trim().is_empty() {
            return parse(line.content(), options).map(Some).map_err(|error| lines.blame(&line, error));
        }
    }
    Ok(None)
}

fn parse(line: &str, options: ReadOptions) -> Result<Document> {
    if line.starts_with('[') {
        return Err(Error::new("expected a JSON object, found an array")
            .help("put one object on each line; `jq -c '.[]'` does that to an array"));
    }
    let record: Record = serde_json::from_str(line).map_err(|error| {
        let kind = if error.is_data() { "" } else { "not valid JSON: " };
        Error::new(format!("{kind}{}", error.to_string().replace(" at line 1 column ", " at column "))).help(SHAPE)
    })?;
    if options.labelled && record.entities.is_none() {
        return Err(Error::new("the line has no `entities`, and labelled data is needed")
            .help(r#"give a text that holds none `"entities": []`"#));
    }
    let (mut entities, mut unknown) = (Vec::new(), Vec::new());
    if record.entities.is_some() || record.unknown.is_some() {
        let map = OffsetMap::new(&record.text, options.offsets);
        for mention in record.entities.into_iter().flatten() {
            entities.push(locate(mention, &record.text, &map, options.offsets)?);
        }
        for Stretch { start, end } in record.unknown.into_iter().flatten() {
            let span = map.bytes_of(start..end);
            unknown.push(span.map_err(|fault| misplaced("unknown stretch", start..end, &fault, options.offsets))?);
        }
    }
    let labelled_types = record.types.map(|types| types.iter().map(|kind| kind.trim().to_owned()).collect());
    let mut document = Document { entities, unknown, labelled_types, id: record.id, ..Document::new(record.text) };
    document.sort_entities();
    Ok(document)
}

fn locate(mention: Mention, text: &str, map: &OffsetMap, offsets: Offsets) -> Result<Entity> {
    let Mention { start, end, label, text: quoted, score } = mention;
    if label.trim().is_empty() {
        return Err(Error::new(format!("the entity at {start}..{end} has an empty label")));
    }
    let misplaced = |fault: String| misplaced("entity", start..end, &fault, offsets);
    let Span { start, end } = map.bytes_of(start..end).map_err(misplaced)?;
    if let Some(quoted) = quoted.filter(|quoted| *quoted != text[start..end]) {
        return Err(misplaced(format!("covers {:?}, but its `text` is {quoted:?}", &text[start..end])));
    }
    Ok(Entity { start, end, label: label.trim().to_owned(), score })
}

fn misplaced(what: &str, span: Span, fault: &str, offsets: Offsets) -> Error {
    Error::new(format!("the {what} at {span:?} {fault}"))
        .help(format!("offsets count {} from 0, end exclusive; --offsets chooses the unit", offsets.units()))
}

pub fn write(out: &mut Vec<u8>, document: &Document, offsets: Offsets) -> std::io::Result<()> {
    let map = OffsetMap::new(&document.text, offsets);
    out.push(b'{');
    if let Some(id) = &document.id {
        write!(out, r#""id": {id}, "#)?;
    }
    out.extend(br#""text": "#);
    serde_json::to_writer(&mut *out, &document.text)?;
    out.extend(br#", "entities": ["#);
    for (index, entity) in document.entities.iter().enumerate() {
        let separator = if index == 0 { "" } else { ", " };
        let (start, end) = (map.offset_of(entity.start), map.offset_of(entity.end));
        write!(out, r#"{separator}{{"start": {start}, "end": {end}, "label": "#)?;
        serde_json::to_writer(&mut *out, &entity.label)?;
        out.extend(br#", "text": "#);
        serde_json::to_writer(&mut *out, &document.text[entity.start..entity.end])?;
        if let Some(score) = entity.score {
            out.extend(br#", "score": "#);
            serde_json::to_writer(&mut *out, &((f64::from(score) * 1e4).round() / 1e4))?;
        }
        out.push(b'}');
    }
    out.push(b']');
    if !document.unknown.is_empty() {
        let stretch =
            |span: &Span| format!(r#"{{"start": {}, "end": {}}}"#, map.offset_of(span.start), map.offset_of(span.end));
        write!(out, r#", "unknown": [{}]"#, document.unknown.iter().map(stretch).collect::<Vec<_>>().join(", "))?;
    }
    if let Some(types) = &document.labelled_types {
        let types: Vec<String> = types.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
        write!(out, r#", "types": [{}]"#, types.join(", "))?;
    }
    out.extend(b"}\n");
    Ok(())
}
