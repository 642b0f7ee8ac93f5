//! The pieces of RoBERTa (BPE over bytes) and XLM-RoBERTa (unigram), which carry the space before a word.

use tokenizers::{Encoding, ModelWrapper, Tokenizer};

use super::{LONGEST_WORD_CHARS, Pieces, tokenizer_json};
use crate::error::{Error, Result};
use crate::text::words::chunks;
use crate::text::{Span, Splitter};

pub struct RobertaPieces {
    /// The text of `tokenizer.json`.
    pub description: String,
    tokenizer: Tokenizer,
    unknown_id: u32,
    pub frame: [u32; 2],
    /// Pieces that steer the model. A unigram vocabulary lists them with the others, so text can spell them.
    special_ids: Vec<u32>,
    pub len: usize,
}

impl RobertaPieces {
    pub fn new(description: String) -> Result<Self> {
        let parsed = tokenizer_json::read(&description);
        let mut tokenizer = parsed.map_err(|cause| Error::new(format!("the tokeniser cannot be read: {cause}")))?;
        match tokenizer.get_model() {
            ModelWrapper::BPE(bpe) if bpe.dropout.is_some_and(|share| share > 0.0) => {
                return Err(Error::new("the tokeniser has BPE dropout, so its pieces are random"));
            }
            ModelWrapper::BPE(_) | ModelWrapper::Unigram(_) => {}
            _ => return Err(Error::new("the tokeniser is not RoBERTa's: its model is neither BPE nor Unigram")),
        }
        tokenizer.set_encode_special_tokens(true);
        let id =
            |piece| tokenizer.token_to_id(piece).ok_or_else(|| Error::new(format!("the vocabulary has no {piece}")));
        let (unknown_id, frame) = (id("<unk>")?, [id("<s>")?, id("</s>")?]);
        let special_ids = ["<s>", "</s>", "<pad>", "<mask>"].into_iter().flat_map(id).collect();
        let len = tokenizer.get_vocab(true).into_values().max().map_or(0, |id| id as usize + 1);
        Ok(Self { description, tokenizer, unknown_id, frame, special_ids, len })
    }

    pub fn encode(&self, words: &[&str], attached: &[bool]) -> Pieces {
        let (mut pieces, mut next) = (Pieces::default(), 0);
        while next < words.len() {
            let count = 1 + attached.iter().skip(next + 1).take_while(|&&is_attached| is_attached).count();
            let (mut stretch, mut starts) = (String::new(), Vec::new());
            for word in &words[next..next + count] {
                starts.push(stretch.len());
                stretch.extend(word.chars().take(LONGEST_WORD_CHARS));
            }
            let (encoding, before) = (self.after_space(&stretch), pieces.ids.len());
            let plain = |&id: &u32| if self.special_ids.contains(&id) { self.unknown_id } else { id };
            pieces.ids.extend(encoding.get_ids().iter().map(plain));
            if encoding.is_empty() {
                pieces.ids.push(self.unknown_id);
            }
            // The space may be a piece of its own, and is then the word's first, as in transformers.
            let holding = |start| encoding.get_offsets().partition_point(|&(_, end)| start > 0 && end <= start + 1);
            let last = pieces.ids.len() - 1;
            pieces.first.extend(starts.into_iter().map(|start| (before + holding(start)).min(last) as u32));
            next += count;
        }
        pieces
    }

    /// Runs of letters and digits and single other characters, joined where one piece holds parts of two.
    pub fn words(&self, text: &str) -> Vec<Span> {
        let mut words: Vec<Span> = Vec::new();
        for chunk in chunks(text) {
            let parts = Splitter::Fine.words(&text[chunk.clone()]);
            let encoding = if parts.len() > 1 { self.after_space(&text[chunk.clone()]) } else { Encoding::default() };
            for part in parts {
                let starts_piece =
                    encoding.get_offsets().binary_search_by_key(&(part.start + 1), |piece| piece.0).is_ok();
                match words.last_mut() {
                    Some(word) if part.start > 0 && !starts_piece => word.end = chunk.start + part.end,
                    _ => words.push(chunk.start + part.start..chunk.start + part.end),
                }
            }
        }
        words
    }

    /// Its offsets count the space too. It is empty if the vocabulary cannot spell the text.
    fn after_space(&self, text: &str) -> Encoding {
        self.tokenizer.encode(format!(" {text}"), false).unwrap_or_default()
    }
}
