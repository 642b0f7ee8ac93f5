//! Writing a document as Label Studio or doccano imports it.

use super::members::Members;
use crate::formats::losses::{Loss, Losses};
use crate::formats::offsets::{OffsetMap, Offsets};
use crate::text::Document;

/// A task for Label Studio's template for named entities. A model's answers are a prediction, and so do not pass for
/// somebody's work.
pub fn write_task(out: &mut Vec<u8>, document: &Document, offsets: Offsets, are_answers: bool, losses: &mut Losses) {
    let map = OffsetMap::new(&document.text, offsets);
    let are_guesses = are_answers || document.entities.iter().any(|entity| entity.score.is_some());
    Members::write(out, losses, |task| {
        task.object("data", |data| {
            data.json("id", document.id.as_ref());
            data.value("text", &document.text);
            data.fields(&document.fields);
        });
        let answers = (!document.is_unlabelled()).then_some(&document.entities);
        task.objects(if are_guesses { "predictions" } else { "annotations" }, answers, |answer, entities| {
            if are_guesses {
                answer.value("model_version", "spanwise");
            }
            answer.objects("result", (1..).zip(entities), |result, (number, entity)| {
                result.value("id", format!("T{number}"));
                [("from_name", "label"), ("to_name", "text"), ("type", "labels")]
                    .into_iter()
                    .for_each(|(key, name)| result.value(key, name));
                result.object("value", |value| {
                    value.span(&map, &(entity.start..entity.end));
                    value.value("text", &document.text[entity.start..entity.end]);
                    value.value("labels", [&entity.label]);
                });
                result.score(entity);
            });
        });
    });
}

/// doccano counts as a browser does, and may take CRLF for one character or two. A space in place of the CR is one.
pub fn write_doccano(out: &mut Vec<u8>, document: &Document, losses: &mut Losses) {
    let (map, text) = (OffsetMap::new(&document.text, Offsets::Utf16), document.text.replace('\r', " "));
    losses.add_if(Loss::ChangedText, text != document.text);
    Members::write(out, losses, |record| {
        record.json("id", document.id.as_ref());
        record.value("text", text);
        let spans = document.entities.iter().map(|one| (map.offset_of(one.start), map.offset_of(one.end), &one.label));
        record.values("label", spans);
        record.fields(&document.fields);
    });
}
