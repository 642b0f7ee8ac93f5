//! BERT's word pieces, as Hugging Face's tokeniser makes them.

use serde::{Deserialize, Serialize};
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::{Normalizer, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer};

use super::Pieces;
use super::index::PieceIndex;
use crate::error::{Error, Result};
use crate::text::{Span, Strings};

/// A vocabulary of word pieces and the rules for cutting text into them.
pub struct BertPieces {
    pub normalisation: Normalisation,
    index: PieceIndex,
    unknown_id: u32,
    pub frame: [u32; 2],
}

/// What is done to text before it is cut. Control characters are always dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Normalisation {
    pub lowercase: bool,
    pub strip_accents: bool,
    /// Whether each CJK ideograph is a word of its own.
    pub split_ideographs: bool,
}

impl BertPieces {
    /// A piece's id is its index in `vocabulary`: the last, if it is listed twice.
    pub fn new(vocabulary: Strings, normalisation: Normalisation) -> Result<Self> {
        let index = PieceIndex::new(vocabulary);
        let id = |piece| index.id(piece).ok_or_else(|| Error::new(format!("the vocabulary has no {piece}")));
        let (unknown_id, frame) = (id("[UNK]")?, [id("[CLS]")?, id("[SEP]")?]);
        Ok(Self { normalisation, index, unknown_id, frame })
    }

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

    pub fn vocabulary(&self) -> &Strings {
        self.index.pieces()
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
