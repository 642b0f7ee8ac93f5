//! Cutting one word into the longest pieces that a vocabulary has.
//!
//! The `tokenizers` crate does this too, but copies each piece three times to build its tables.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::LONGEST_WORD_CHARS;
use crate::text::Strings;

/// What marks a piece that goes on from another.
const CONTINUES: &str = "##";

#[derive(Debug)]
pub struct PieceIndex {
    pieces: Strings,
    ids: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl PieceIndex {
    /// A piece's id is its index: the last, if it is listed twice.
    pub fn new(pieces: Strings) -> Self {
        let (mut ids, hasher) = (HashTable::with_capacity(pieces.len()), DefaultHashBuilder::default());
        let piece_of = |id: &u32| pieces.get(*id as usize);
        for (piece, id) in pieces.iter().zip(0..) {
            ids.entry(hasher.hash_one(piece), |id| piece_of(id) == piece, |id| hasher.hash_one(piece_of(id)))
                .insert(id);
        }
        Self { pieces, ids, hasher }
    }

    pub fn pieces(&self) -> &Strings {
        &self.pieces
    }

    pub fn id(&self, piece: &str) -> Option<u32> {
        self.ids.find(self.hasher.hash_one(piece), |&id| self.pieces.get(id as usize) == piece).copied()
    }

    /// Appends the ids of the word's pieces, or `unknown` alone if the pieces cannot spell all of it.
    pub fn cut(&self, word: &str, unknown: u32, ids: &mut Vec<u32>) {
        let first = ids.len();
        if word.chars().nth(LONGEST_WORD_CHARS).is_some() || self.spell(word, ids).is_none() {
            ids.truncate(first);
            ids.push(unknown);
        }
    }

    fn spell(&self, word: &str, ids: &mut Vec<u32>) -> Option<()> {
        let (id, mut done) = self.longest_start(word, 0)?;
        ids.push(id);
        while done < word.len() {
            let (id, length) = self.longest_start(&[CONTINUES, &word[done..]].concat(), CONTINUES.len())?;
            ids.push(id);
            done += length;
        }
        Some(())
    }

    /// The longest piece that starts `text`, and how far it reaches beyond the first `mark` bytes.
    fn longest_start(&self, text: &str, mark: usize) -> Option<(u32, usize)> {
        (mark + 1..=text.len()).rev().find_map(|end| Some((self.id(text.get(..end)?)?, end - mark)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;
    use tokenizers::Model;
    use tokenizers::models::wordpiece::WordPiece;

    use super::*;
    use crate::text::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn words_are_cut_as_hugging_face_cuts_them(
            mut pieces in prop::collection::vec("(##)?[abé#]{0,3}", 0..60),
            words in prop::collection::vec("[abé#]{1,8}|é{99,102}", 20),
        ) {
            pieces.insert(0, "[UNK]".to_owned());
            let ids: HashMap<String, u32, _> = pieces.iter().cloned().zip(0..).collect();
            let theirs = WordPiece::builder().vocab(ids).build().unwrap();
            let ours = PieceIndex::new(pieces.iter().collect());
            let (mut found, mut expected) = (Vec::new(), Vec::new());
            for word in &words {
                ours.cut(word, 0, &mut found);
                expected.extend(theirs.tokenize(word).unwrap().iter().map(|token| token.id));
            }
            prop_assert_eq!(found, expected);
        }
    }
}
