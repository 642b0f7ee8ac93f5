//! BERT's word pieces, as Hugging Face's tokeniser makes them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::{Normalizer, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer};

use super::piece_index::PieceIndex;
use super::{Span, Strings};
use crate::error::{Error, Result};

/// A vocabulary of word pieces and the rules for cutting text into them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Definition", into = "Definition")]
pub struct WordPieces {
    normalisation: Normalisation,
    index: Arc<PieceIndex>,
    unknown_id: u32,
    start_id: u32,
    end_id: u32,
}

/// What is done to text before it is cut. Control characters are always dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Normalisation {
    pub lowercase: bool,
    pub strip_accents: bool,
    /// Whether each CJK ideograph is a word of its own.
    pub split_ideographs: bool,
}

/// The pieces of some words, without `[CLS]` and `[SEP]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pieces {
    pub ids: Vec<u32>,
    /// For each word, the index in `ids` of its first piece.
    pub first: Vec<u32>,
}

/// The form in a model file.
#[derive(Serialize, Deserialize)]
struct Definition {
    normalisation: Normalisation,
    vocabulary: Strings,
}

impl WordPieces {
    /// A piece's id is its index in `vocabulary`: the last, if it is listed twice.
    pub fn new(vocabulary: Strings, normalisation: Normalisation) -> Result<Self> {
        let index = Arc::new(PieceIndex::new(vocabulary));
        let id = |piece| index.id(piece).ok_or_else(|| Error::new(format!("the vocabulary has no {piece}")));
        let (unknown_id, start_id, end_id) = (id("[UNK]")?, id("[CLS]")?, id("[SEP]")?);
        Ok(Self { normalisation, index, unknown_id, start_id, end_id })
    }

    /// Every word gets at least one piece. A word that spells `[SEP]` is text like any other.
    pub fn encode(&self, words: &[&str]) -> Pieces {
        let mut pieces = Pieces { ids: Vec::with_capacity(2 * words.len()), first: Vec::with_capacity(words.len()) };
        for word in words {
            let first = pieces.ids.len();
            self.for_each_part(word, |part, _| self.index.cut(part, self.unknown_id, &mut pieces.ids));
            if pieces.ids.len() == first {
                pieces.ids.push(self.unknown_id);
            }
            pieces.first.push(first as u32);
        }
        pieces
    }

    /// The words of raw text as BERT splits it: at white space, and around punctuation and ideographs.
    pub fn words(&self, text: &str) -> Vec<Span> {
        let mut words = Vec::new();
        let mut offset = 0;
        // No word crosses these, and the library keeps sixteen bytes of alignment for each byte it is given.
        for stretch in text.split([' ', '\t', '\n', '\r']) {
            self.for_each_part(stretch, |_, span| words.push(offset + span.start..offset + span.end));
            offset += stretch.len() + 1;
        }
        words
    }

    /// The id of `[CLS]`.
    pub fn start_id(&self) -> u32 {
        self.start_id
    }

    /// The id of `[SEP]`.
    pub fn end_id(&self) -> u32 {
        self.end_id
    }

    /// One more than the highest id.
    pub fn len(&self) -> usize {
        self.index.pieces().len()
    }

    /// Visits the normalised form of each of BERT's words in `text`, with its place there.
    fn for_each_part(&self, text: &str, mut visit: impl FnMut(&str, Span)) {
        let Normalisation { lowercase, strip_accents, split_ideographs } = self.normalisation;
        let is_normal = |byte: u8| byte.is_ascii_alphanumeric() && !(lowercase && byte.is_ascii_uppercase());
        match text.as_bytes() {
            [] => return,
            [byte] if byte.is_ascii_punctuation() => return visit(text, 0..1),
            bytes if bytes.iter().copied().all(is_normal) => return visit(text, 0..text.len()),
            _ => {}
        }
        let normaliser = BertNormalizer::new(true, split_ideographs, Some(strip_accents), lowercase);
        let mut parts = PreTokenizedString::from(text);
        parts.normalize(|text| normaliser.normalize(text)).expect("BERT's normaliser has no failure");
        BertPreTokenizer.pre_tokenize(&mut parts).expect("BERT's pre-tokeniser has no failure");
        for (part, (start, end), _) in parts.get_splits(OffsetReferential::Original, OffsetType::Byte) {
            visit(part, start..end);
        }
    }
}

impl TryFrom<Definition> for WordPieces {
    type Error = Error;

    fn try_from(definition: Definition) -> Result<Self> {
        Self::new(definition.vocabulary, definition.normalisation)
    }
}

impl From<WordPieces> for Definition {
    fn from(pieces: WordPieces) -> Self {
        Self { normalisation: pieces.normalisation, vocabulary: pieces.index.pieces().clone() }
    }
}
