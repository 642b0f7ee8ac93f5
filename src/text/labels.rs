//! The labels that a model chooses among, and the way from spans to labels and back.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::levels::{WordSpan, levels, levels_from_outside, outermost};
use super::tags::{Slot, Tag, joint_name, parse_slot, read_level};
use crate::error::{Error, Result};
use crate::ordering::Ordered;

/// How a sentence's spans become one label for each word, or for each byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    /// A BIO tag for each nesting level, the innermost first, which loses nothing.
    Joint,
    /// One BIO tag, for the outermost spans.
    Bio,
    /// One IOBES tag, for the outermost spans.
    Iobes,
    /// An IOBES tag for each nesting level, which loses nothing.
    JointIobes,
    /// As `Joint`, with the outermost level first. An entity's tags then do not depend on what it holds.
    JointOuter,
}

impl Scheme {
    /// Whether its labels hold entities that overlap.
    pub fn is_nested(self) -> bool {
        matches!(self, Self::Joint | Self::JointIobes | Self::JointOuter)
    }

    /// Each word's BIO tags, by level.
    fn levels(self, words: usize, spans: &[WordSpan]) -> Vec<Label<&str>> {
        match self {
            Self::Bio | Self::Iobes => levels(words, outermost(spans)),
            Self::Joint | Self::JointIobes => levels(words, spans),
            Self::JointOuter => levels_from_outside(words, spans),
        }
    }

    fn tags(self) -> TagsInUse {
        let marks_ends = matches!(self, Self::Iobes | Self::JointIobes);
        TagsInUse { begin: true, end: marks_ends, single: marks_ends }
    }
}

/// A word's tags by level, without trailing `O` levels.
type Label<T> = Vec<Slot<T>>;

/// A model's labels, numbered as its outputs are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct LabelSet {
    /// `None` for an imported classifier's labels.
    scheme: Option<Scheme>,
    /// Sorted; labels refer to types by their index here.
    types: Vec<String>,
    labels: Vec<Label<usize>>,
    numbers: HashMap<Label<usize>, u32>,
    /// By type.
    tags: Vec<TagsInUse>,
    /// An imported classifier's own names, if they are not those of [`Self::name`].
    published: Vec<String>,
}

/// Which tags a type has besides `I`. An imported classifier may use IO, BIO or IOBES.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct TagsInUse {
    begin: bool,
    end: bool,
    single: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    scheme: Option<Scheme>,
    labels: Vec<Label<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    published: Vec<String>,
}

fn map_types<T, U>(label: &[Slot<T>], mut map: impl FnMut(&T) -> U) -> Label<U> {
    label.iter().map(|slot| slot.as_ref().map(|(tag, kind)| (*tag, map(kind)))).collect()
}

impl LabelSet {
    /// The labels that `sentences` need, each given as its word count and its spans. Label 0 is `O`.
    ///
    /// A flat scheme gets every tag of each type, seen or not.
    pub fn learn<'a>(scheme: Scheme, sentences: impl Iterator<Item = (usize, &'a [WordSpan])>) -> Self {
        let mut labels = BTreeSet::from([Label::new()]);
        for (words, spans) in sentences {
            if scheme.is_nested() {
                let named = scheme.levels(words, spans);
                let spell =
                    |slot: Option<(Tag, _, bool)>| slot.map(|(tag, kind, last)| (scheme.tags().spell(tag, last), kind));
                labels.extend((0..words).map(|word| with_ends(&named, word).map(spell).collect()));
            } else {
                labels.extend(
                    outermost(spans)
                        .into_iter()
                        .flat_map(|span| scheme.tags().all().map(|tag| vec![Some((tag, &*span.label))])),
                );
            }
        }
        Self::new(Some(scheme), &labels.iter().map(|label| map_types(label, ToString::to_string)).collect::<Vec<_>>())
    }

    /// A token classifier's labels, in its order: `O`, BIO, IOBES or BILOU tags, or bare type names.
    pub fn from_names(names: &[String]) -> Result<Self> {
        let label = |name: &String| {
            let slot = parse_slot(name).unwrap_or(Some((Tag::Inside, name)));
            slot.map(|(tag, kind)| Some((tag, kind.to_owned()))).into_iter().collect()
        };
        let set =
            Self::try_from(Stored { scheme: None, labels: names.iter().map(label).collect(), published: Vec::new() })?;
        let is_alike = (0..).zip(names).all(|(label, name)| set.name(label) == *name);
        Ok(if is_alike { set } else { Self { published: names.to_vec(), ..set } })
    }

    fn new(scheme: Option<Scheme>, named: &[Label<String>]) -> Self {
        let types: BTreeSet<&String> = named.iter().flatten().flatten().map(|(_, kind)| kind).collect();
        let types: Vec<String> = types.into_iter().cloned().collect();
        let index = |kind: &String| types.partition_point(|other| other < kind);
        let labels: Vec<Label<usize>> = named.iter().map(|label| map_types(label, index)).collect();
        let mut tags = vec![scheme.map_or_else(TagsInUse::default, Scheme::tags); types.len()];
        for &(tag, kind) in labels.iter().flatten().flatten() {
            tags[kind].begin |= tag == Tag::Begin;
            tags[kind].end |= tag == Tag::End;
            tags[kind].single |= tag == Tag::Single;
        }
        let numbers = labels.iter().cloned().zip(0..).collect();
        Self { scheme, types, labels, numbers, tags, published: Vec::new() }
    }

    /// These labels under their own numbers, followed by the new ones of `other`, in the scheme of `other`.
    pub fn extended(&self, other: &Self) -> Result<Self> {
        let scheme = other.scheme.or(self.scheme);
        let unfit = |cause: String| Error::new(format!("the model's labels do not fit the label scheme: {cause}"));
        let differs = |(_, tags): &(_, &TagsInUse)| scheme.is_some_and(|scheme| scheme.tags() != **tags);
        if let Some((kind, tags)) = self.types.iter().zip(&self.tags).find(differs) {
            let tags: Vec<String> = tags.all().map(|tag| tag.to_string()).collect();
            return Err(unfit(format!("it tags {kind} with {}", tags.join(", "))));
        }
        let mut labels = Stored::from(self.clone()).labels;
        let known: BTreeSet<_> = labels.iter().cloned().collect();
        labels.extend(Stored::from(other.clone()).labels.into_iter().filter(|label| !known.contains(label)));
        Self::try_from(Stored { scheme, labels, published: Vec::new() }).map_err(|error| unfit(error.to_string()))
    }

    /// Those of these labels that have no other types than `kept`.
    pub fn keeping(&self, kept: &[String]) -> Self {
        let mut labels = Stored::from(self.clone()).labels;
        labels.retain(|label| label.iter().flatten().all(|(_, kind)| kept.contains(kind)));
        Self::new(self.scheme, &labels)
    }

    /// Each label's number in `other`, if it is there.
    pub fn numbers_in(&self, other: &Self) -> Vec<Option<usize>> {
        let numbers: HashMap<_, _> = Stored::from(other.clone()).labels.into_iter().zip(0..).collect();
        Stored::from(self.clone()).labels.iter().map(|label| numbers.get(label).copied()).collect()
    }

    /// The number of labels.
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// A label as people write it: `B-protein+I-DNA`.
    pub fn name(&self, label: u32) -> String {
        joint_name(map_types(&self.labels[label as usize], |&kind| &self.types[kind]))
    }

    /// A label as transformers knows it: an imported classifier's `U-PER` or `PER`, and not `S-PER` or `I-PER`.
    pub fn published_name(&self, label: u32) -> String {
        self.published.get(label as usize).cloned().unwrap_or_else(|| self.name(label))
    }

    /// The entity types, sorted.
    pub fn types(&self) -> &[String] {
        &self.types
    }

    /// Each word's label. Exact for the sentences learned from; elsewhere an unknown label loses its last levels.
    pub fn encode(&self, words: usize, spans: &[WordSpan]) -> Vec<u32> {
        let named = self.scheme.unwrap_or(Scheme::Bio).levels(words, spans);
        let number = |word: usize| {
            let slot = |slot: Option<(Tag, &str, bool)>| {
                let (tag, name, is_last) = slot?;
                let kind = self.types.binary_search_by(|other| other.as_str().cmp(name)).ok()?;
                Some((self.tags[kind].spell(tag, is_last), kind))
            };
            let label: Label<usize> = with_ends(&named, word).map(slot).collect();
            (0..=label.len()).rev().find_map(|depth| self.numbers.get(&label[..depth])).map_or(0, |&number| number)
        };
        (0..words).map(number).collect()
    }

    /// Whether `next` after `previous` (`None` at a sentence's start) is well-formed on every level.
    pub fn may_follow(&self, previous: Option<u32>, next: u32) -> bool {
        let depth = |label: u32| self.labels[label as usize].len();
        (0..depth(next).max(previous.map_or(0, depth))).all(|level| {
            let open = previous.and_then(|label| self.slot(label, level)).filter(|(tag, _)| tag.leaves_open());
            let open = open.map(|(_, kind)| kind);
            let continued = self.slot(next, level).filter(|(tag, _)| tag.continues()).map(|(_, kind)| kind);
            let may_stop = open.is_none_or(|kind| !self.tags[kind].end);
            let may_start = continued.is_none_or(|kind| !self.tags[kind].begin);
            open == continued || (may_stop && may_start)
        })
    }

    /// Whether a sentence may end on `label`.
    pub fn may_end(&self, label: u32) -> bool {
        self.tags_of(label).all(|(tag, kind)| !(tag.leaves_open() && self.tags[kind].end))
    }

    /// How many entities start at `label`: its `B` and `S` tags.
    pub fn begins(&self, label: u32) -> usize {
        self.tags_of(label).filter(|(tag, _)| !tag.continues()).count()
    }

    /// How many of those start inside another.
    pub fn begins_inside(&self, label: u32) -> usize {
        let mut tags = self.tags_of(label);
        let outermost = if self.scheme == Some(Scheme::JointOuter) { tags.next() } else { tags.last() };
        self.begins(label) - usize::from(outermost.is_some_and(|(tag, _)| !tag.continues()))
    }

    /// How many entities `label` closes: its `E` and `S` tags.
    pub fn ends(&self, label: u32) -> usize {
        self.tags_of(label).filter(|(tag, _)| !tag.leaves_open()).count()
    }

    /// For each label, whether it is `label` with only tags of the open types added. Those are indexed as `types()`.
    ///
    /// An added entity may push others to another level, so tags are compared in their order and not by level.
    pub fn agreeing(&self, label: u32, open_types: &[bool]) -> Vec<bool> {
        let agrees = |other: u32| {
            let mut wanted = self.tags_of(label).peekable();
            let all_fit = self.tags_of(other).all(|tag| wanted.next_if_eq(&tag).is_some() || open_types[tag.1]);
            all_fit && wanted.next().is_none()
        };
        (0..self.len() as u32).map(agrees).collect()
    }

    /// The spans that `labels` spell, by start and the longer first. `probabilities` is `[words, len()]`.
    ///
    /// A span's score is the geometric mean over its words of the probability of all labels that agree on its level.
    pub fn decode(&self, labels: &[u32], probabilities: &[f32]) -> Vec<(WordSpan, f32)> {
        assert_eq!(probabilities.len(), labels.len() * self.len(), "one row of probabilities for each word");
        let depth = labels.iter().map(|&label| self.labels[label as usize].len()).max().unwrap_or(0);
        let mut spans = Vec::new();
        for level in 0..depth {
            let log_agreement = |word: usize| {
                let chosen = self.slot(labels[word], level);
                let row = probabilities[word * self.len()..][..self.len()].iter().zip(0..);
                row.filter(|&(_, label)| self.slot(label, level) == chosen).map(|(p, _)| p).sum::<f32>().ln()
            };
            for (words, kind) in read_level(labels.iter().map(|&label| self.slot(label, level))) {
                let score = (words.clone().map(log_agreement).sum::<f32>() / words.len() as f32).exp();
                let span = WordSpan { start: words.start, end: words.end, label: self.types[kind].clone() };
                spans.push((span, score.clamp(0.0, 1.0)));
            }
        }
        spans.order_by(|(a, a_score), (b, b_score)| {
            a.reading_order().cmp(&b.reading_order()).then(b_score.total_cmp(a_score))
        });
        spans.dedup_by(|(a, _), (b, _)| a == b);
        spans
    }

    /// The words and the type of each entity that `labels` spell, level by level.
    pub fn spans(&self, labels: &[u32]) -> impl Iterator<Item = (std::ops::Range<usize>, &str)> {
        let depth = labels.iter().map(|&label| self.labels[label as usize].len()).max().unwrap_or(0);
        let spans =
            (0..depth).flat_map(move |level| read_level(labels.iter().map(move |&label| self.slot(label, level))));
        spans.map(|(words, kind)| (words, self.types[kind].as_str()))
    }

    /// Whether a word with this label is in no entity, so that `decode` reads none of its probabilities.
    pub fn is_outside(&self, label: u32) -> bool {
        self.tags_of(label).next().is_none()
    }

    fn slot(&self, label: u32, level: usize) -> Slot<usize> {
        *self.labels[label as usize].get(level)?
    }

    /// A label's tags other than `O`, by level.
    fn tags_of(&self, label: u32) -> impl Iterator<Item = (Tag, usize)> {
        self.labels[label as usize].iter().flatten().copied()
    }
}

/// A word's BIO tags and types by level, each with whether the word is its entity's last.
fn with_ends<'a>(labels: &[Label<&'a str>], word: usize) -> impl Iterator<Item = Option<(Tag, &'a str, bool)>> {
    labels[word].iter().enumerate().map(move |(level, slot)| {
        let next = labels.get(word + 1).and_then(|label| *label.get(level)?);
        slot.map(|(tag, kind)| (tag, kind, next != Some((Tag::Inside, kind))))
    })
}

impl TagsInUse {
    fn all(self) -> impl Iterator<Item = Tag> {
        let used = [(Tag::Begin, self.begin), (Tag::Inside, true), (Tag::End, self.end), (Tag::Single, self.single)];
        used.into_iter().filter_map(|(tag, is_used)| is_used.then_some(tag))
    }

    /// The tag that stands for a BIO tag.
    fn spell(self, tag: Tag, is_last: bool) -> Tag {
        match tag {
            Tag::Begin if is_last && self.single => Tag::Single,
            Tag::Begin if self.begin => Tag::Begin,
            _ if is_last && self.end => Tag::End,
            _ => Tag::Inside,
        }
    }
}

impl From<LabelSet> for Stored {
    fn from(set: LabelSet) -> Self {
        let labels = set.labels.iter().map(|label| map_types(label, |&kind| set.types[kind].clone())).collect();
        Self { scheme: set.scheme, labels, published: set.published }
    }
}

impl TryFrom<Stored> for LabelSet {
    type Error = Error;

    fn try_from(Stored { scheme, labels, published }: Stored) -> Result<Self> {
        let first = labels.first().ok_or_else(|| Error::new("the model has no labels"))?;
        if scheme.is_some() && !first.is_empty() {
            return Err(Error::new("the model's first label is not O"));
        }
        let mut seen = BTreeSet::new();
        for (number, label) in labels.iter().enumerate() {
            let mut slots = label.iter().flatten();
            let fault = if slots.clone().any(|(_, kind)| kind.is_empty()) {
                "has no type"
            } else if label.last().is_some_and(Option::is_none) {
                "ends in an O level"
            } else if !scheme.is_some_and(Scheme::is_nested) && label.len() > 1 {
                "has several levels, but the labels are not joint"
            } else if scheme.is_some_and(|scheme| !scheme.tags().end) && slots.any(|(tag, _)| !tag.leaves_open()) {
                "has a tag other than B or I"
            } else if scheme.is_some() && !seen.insert(label) {
                "is listed twice"
            } else {
                continue;
            };
            return Err(Error::new(format!("the model's label {number} {fault}")));
        }
        Ok(Self { published, ..Self::new(scheme, &labels) })
    }
}

#[cfg(test)]
mod tests;
