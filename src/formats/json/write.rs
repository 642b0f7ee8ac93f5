//! Writing a document as one JSON object on one line.

use super::members::Members;
use crate::formats::losses::Losses;
use crate::formats::offsets::{OffsetMap, Offsets};
use crate::text::{Document, Entity, Relation, Section, Span};

impl Members<'_> {
    /// What follows an entity's place.
    fn details(&mut self, entity: &Entity) {
        self.score(entity);
        let Entity { section, long_form, concept, concept_name, .. } = entity;
        for (key, text) in
            [("section", section), ("long_form", long_form), ("concept", concept), ("concept_name", concept_name)]
        {
            text.iter().for_each(|text| self.value(key, text));
        }
        self.json("id", entity.id.as_ref());
        self.fields(&entity.fields);
    }
}

pub fn write(out: &mut Vec<u8>, document: &Document, offsets: Offsets, losses: &mut Losses) {
    let (map, words) = (OffsetMap::new(&document.text, offsets), document.word_spans());
    Members::write(out, losses, |record| {
        record.json("id", document.id.as_ref());
        record.value("text", &document.text);
        write_layout(record, document, &words, &map);
        if !(document.is_raw && document.is_unlabelled()) {
            write_labels(record, document, &words, &map);
        } else if document.fields.json("entities").is_some_and(|json| json.starts_with('[')) {
            record.keys.push("entities");
        }
        if let Some(fault) = &document.fault {
            record.value("error", fault);
        }
        record.fields(&document.fields);
    });
}

fn write_layout(record: &mut Members, document: &Document, words: &[Span], map: &OffsetMap) {
    if let Some(sentences) = &document.sentences {
        record.values("words", document.words(words));
        let lengths = sentences.iter().map(Vec::len).filter(|&length| length > 0);
        let starts = Vec::from_iter(lengths.scan(0, |next, length| Some(std::mem::replace(next, *next + length))));
        if starts.len() > 1 {
            record.values("sentence_starts", starts);
        }
    }
    if !document.columns.is_empty() {
        record.values("columns", &document.columns);
    }
    if document.starts_article {
        record.value("document_start", true);
    }
    if !document.sections.is_empty() {
        record.objects("sections", &document.sections, |members, Section { span, fields, sentence }| {
            members.span(map, span);
            if let Some(sentence) = sentence {
                members.object("sentence", |own| own.fields(&sentence.fields));
                members.value("continues", sentence.continues);
            }
            members.fields(fields);
        });
    }
}

fn write_labels(record: &mut Members, document: &Document, words: &[Span], map: &OffsetMap) {
    record.objects("entities", &document.entities, |members, entity| {
        members.span(map, &(entity.start..entity.end));
        members.value("label", &entity.label);
        members.value("text", &document.text[entity.start..entity.end]);
        if document.sentences.is_some() {
            let Span { start, end } = entity.words_among(words);
            members.value("word_start", start);
            members.value("word_end", end);
        }
        members.details(entity);
    });
    if !document.discontinuous.is_empty() {
        record.objects("discontinuous", &document.discontinuous, |members, other| {
            members.objects("fragments", &other.fragments, |fragment, span| fragment.span(map, span));
            members.value("label", &other.entity.label);
            members.details(&other.entity);
        });
    }
    if !document.relations.is_empty() {
        record.objects("relations", &document.relations, |members, Relation { id, label, arguments, fields }| {
            members.json("id", id.as_ref());
            members.value("label", label);
            members.objects("arguments", arguments, |own, argument| {
                own.value("role", &argument.role);
                own.json("target", Some(&argument.target));
            });
            members.fields(fields);
        });
    }
    if !document.unknown.is_empty() {
        record.objects("unknown", &document.unknown, |members, span| members.span(map, span));
    }
    if let Some(types) = &document.labelled_types {
        record.values("types", types);
    }
}
