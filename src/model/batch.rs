//! Sentences turned into the numbers that a network's features read.

use std::collections::HashMap;

use super::{Alphabet, Blueprint, Lexicon, TransformerParts};
use crate::backend::random::Random;
use crate::backend::{Backend, Sequences};
use crate::nn::{BertInput, Spellings};
use crate::text::windows::windows;

pub struct Batch<B: Backend> {
    /// A row for each word.
    pub sequences: Sequences<B>,
    pub words: Option<B::Ints>,
    pub spellings: Option<Spellings<B>>,
    pub pieces: Option<BertInput<B>>,
}

impl<B: Backend> Batch<B> {
    /// With `noise`, as in training, some words are taken for unknown ones.
    pub fn new(backend: &B, blueprint: &Blueprint, sentences: &[&[&str]], noise: Option<Random>) -> Self {
        let words = sentences.concat();
        let word_dropout = noise.map(|noise| (noise.named("word dropout"), blueprint.settings.words.dropout));
        let numbers = |lexicon: &Lexicon| -> Vec<u32> {
            let dropped = |row| word_dropout.is_some_and(|(random, rate)| random.unit(row) < rate);
            words.iter().enumerate().map(|(row, word)| if dropped(row) { 0 } else { lexicon.number(word) }).collect()
        };
        Self {
            sequences: Sequences::new(backend, sentences.iter().map(|sentence| sentence.len())),
            words: blueprint.lexicon.as_ref().map(|lexicon| backend.upload_ints(&numbers(lexicon))),
            spellings: blueprint.alphabet.as_ref().map(|alphabet| spellings(backend, alphabet, &words)),
            pieces: blueprint.transformer.as_ref().map(|transformer| pieces(backend, transformer, sentences)),
        }
    }
}

fn spellings<B: Backend>(backend: &B, alphabet: &Alphabet, words: &[&str]) -> Spellings<B> {
    let (mut known, mut spellings) = (HashMap::new(), Vec::new());
    let mut number = |word| {
        *known.entry(word).or_insert_with(|| {
            spellings.push(alphabet.spell(word));
            spellings.len() as u32 - 1
        })
    };
    let of_words: Vec<u32> = words.iter().map(|&word| number(word)).collect();
    Spellings::new(backend, &spellings, &of_words)
}

fn pieces<B: Backend>(backend: &B, transformer: &TransformerParts, sentences: &[&[&str]]) -> BertInput<B> {
    let TransformerParts { config, pieces } = transformer;
    let (mut all_windows, mut word_rows, mut rows) = (Vec::new(), Vec::new(), 0);
    for sentence in sentences {
        let encoded = pieces.encode(sentence);
        let mut firsts = encoded.first.iter().map(|&first| first as usize).peekable();
        for window in windows(encoded.ids.len(), config.positions - 2) {
            while let Some(first) = firsts.next_if(|first| window.owned.contains(first)) {
                word_rows.push((rows + 1 + first - window.pieces.start) as u32);
            }
            rows += window.pieces.len() + 2;
            all_windows.push([&[pieces.start_id()], &encoded.ids[window.pieces], &[pieces.end_id()]].concat());
        }
    }
    BertInput::new(backend, &all_windows, &word_rows)
}
