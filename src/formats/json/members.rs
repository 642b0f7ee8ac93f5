//! Writing a JSON object member by member, in a given order.

use std::collections::HashSet;
use std::io::Write;

use serde::Serialize;

use crate::formats::losses::{Loss, Losses};
use crate::formats::offsets::OffsetMap;
use crate::text::{Entity, Fields, Span};

/// An object that is being written.
pub struct Members<'a> {
    out: &'a mut Vec<u8>,
    losses: &'a mut Losses,
    pub keys: Vec<&'static str>,
    is_empty: bool,
}

impl<'a> Members<'a> {
    pub fn write(out: &'a mut Vec<u8>, losses: &'a mut Losses, fill: impl FnOnce(&mut Self)) {
        out.push(b'{');
        let mut members = Self { out, losses, keys: Vec::new(), is_empty: true };
        fill(&mut members);
        members.out.push(b'}');
    }

    fn key(&mut self, key: &str) {
        self.out.extend(if std::mem::take(&mut self.is_empty) { "" } else { ", " }.bytes());
        value(self.out, &key);
        self.out.extend(b": ");
    }

    fn own_key(&mut self, key: &'static str) {
        self.keys.push(key);
        self.key(key);
    }

    pub fn value(&mut self, key: &'static str, item: impl Serialize) {
        self.own_key(key);
        value(self.out, &item);
    }

    pub fn json(&mut self, key: &'static str, json: Option<&String>) {
        if let Some(json) = json {
            self.own_key(key);
            self.out.extend(json.bytes());
        }
    }

    fn list<T>(
        &mut self,
        key: &'static str,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Vec<u8>, &mut Losses, T),
    ) {
        self.own_key(key);
        self.out.push(b'[');
        for (index, item) in items.into_iter().enumerate() {
            self.out.extend(if index == 0 { "" } else { ", " }.bytes());
            write(self.out, self.losses, item);
        }
        self.out.push(b']');
    }

    pub fn values(&mut self, key: &'static str, items: impl IntoIterator<Item: Serialize>) {
        self.list(key, items, |out, _, item| value(out, &item));
    }

    pub fn objects<T>(
        &mut self,
        key: &'static str,
        items: impl IntoIterator<Item = T>,
        fill: impl Fn(&mut Members, T),
    ) {
        self.list(key, items, |out, losses, item| Members::write(out, losses, |members| fill(members, item)));
    }

    pub fn object(&mut self, key: &'static str, fill: impl FnOnce(&mut Members)) {
        self.own_key(key);
        Members::write(self.out, self.losses, fill);
    }

    pub fn score(&mut self, entity: &Entity) {
        entity.score.iter().for_each(|&score| self.value("score", (f64::from(score) * 1e4).round() / 1e4));
    }

    pub fn span(&mut self, map: &OffsetMap, span: &Span) {
        self.value("start", map.offset_of(span.start));
        self.value("end", map.offset_of(span.end));
    }

    /// These come last. A name that is taken gets a `_` after it, since JSON readers keep only one value for a key.
    pub fn fields(&mut self, fields: &Fields) {
        if fields.is_empty() {
            return;
        }
        let mut taken: HashSet<String> = self.keys.iter().map(|&key| key.to_owned()).collect();
        for (index, (name, json)) in fields.iter().enumerate() {
            let mut key = name.to_owned();
            if taken.contains(&key) {
                self.losses.add_field(Loss::ChangedName, name);
                key.push('_');
            }
            while !taken.insert(key.clone()) {
                key += &index.to_string();
            }
            self.key(&key);
            self.out.extend(json.bytes());
        }
    }
}

fn value(out: &mut Vec<u8>, item: &impl Serialize) {
    serde_json::to_writer(out.by_ref(), item).expect("strings and numbers can be written to memory");
}
