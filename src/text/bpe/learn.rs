//! Learning merges: the commonest pair of neighbours is joined, again and again.

use std::collections::{BinaryHeap, HashMap};
use std::mem;
use std::sync::Arc;

use super::{Bpe, Codes, END_OF_WORD, Pair, Symbol, Symbols, Version};

/// A pair seen less often than this is no pattern.
const MIN_COUNT: u64 = 2;

impl Bpe {
    /// Learns up to `merges` merges from words and their counts, in whatever order those come.
    ///
    /// Of equally common pairs, the one that sorts last is taken, as in subword-nmt.
    pub fn learn<'a>(words: impl Iterator<Item = (&'a str, u64)>, merges: usize) -> Self {
        let mut learner = Learner::default();
        words.for_each(|(word, count)| learner.add(word, count));
        let merges = std::iter::from_fn(|| learner.merge_commonest()).take(merges).collect();
        Codes { version: Version::JoinedEnd, merges }.into()
    }
}

#[derive(Default)]
struct Learner {
    symbols: Symbols,
    words: Vec<(Vec<Symbol>, u64)>,
    pairs: Pairs,
    /// An entry may overstate its pair's count, and is put right when it comes to the top.
    queue: BinaryHeap<(u64, Arc<str>, Arc<str>, Pair)>,
}

#[derive(Default)]
struct Pairs {
    seen: HashMap<Pair, Occurrences>,
    /// The pairs whose counts rose since they were last queued.
    risen: Vec<Pair>,
}

#[derive(Default)]
struct Occurrences {
    count: u64,
    /// The words that hold the pair, or once did.
    words: Vec<u32>,
    has_risen: bool,
}

impl Pairs {
    fn add(&mut self, pair: Pair, word: u32, count: u64) {
        let seen = self.seen.entry(pair).or_default();
        seen.count += count;
        if seen.words.last() != Some(&word) {
            seen.words.push(word);
        }
        if !mem::replace(&mut seen.has_risen, true) {
            self.risen.push(pair);
        }
    }

    fn remove(&mut self, pair: Pair, count: u64) {
        self.seen.entry(pair).and_modify(|seen| seen.count -= count);
    }

    fn count(&self, pair: Pair) -> u64 {
        self.seen.get(&pair).map_or(0, |seen| seen.count)
    }
}

impl Learner {
    fn add(&mut self, word: &str, count: u64) {
        let Some((last, _)) = word.char_indices().next_back() else { return };
        let mut symbols: Vec<_> = word[..last].split_inclusive(|_| true).map(|c| self.symbols.add(c)).collect();
        symbols.push(self.symbols.add(&[&word[last..], END_OF_WORD].concat()));
        for pair in symbols.windows(2) {
            self.pairs.add((pair[0], pair[1]), self.words.len() as u32, count);
        }
        self.words.push((symbols, count));
    }

    fn merge_commonest(&mut self) -> Option<(String, String)> {
        for pair in mem::take(&mut self.pairs.risen) {
            self.pairs.seen.entry(pair).and_modify(|seen| seen.has_risen = false);
            self.enqueue(pair);
        }
        loop {
            let (count, left, right, pair) = self.queue.pop()?;
            if count == self.pairs.count(pair) {
                let joined = self.symbols.add(&format!("{left}{right}"));
                for word in self.pairs.seen.remove(&pair)?.words {
                    self.merge_in(word, pair, joined);
                }
                return Some((left.to_string(), right.to_string()));
            }
            self.enqueue(pair);
        }
    }

    fn enqueue(&mut self, pair: Pair) {
        let (count, name) = (self.pairs.count(pair), |symbol: Symbol| self.symbols.names[symbol as usize].clone());
        if count >= MIN_COUNT {
            self.queue.push((count, name(pair.0), name(pair.1), pair));
        }
    }

    /// Joins `pair` throughout a word, from the left, and moves the counts of its neighbours.
    fn merge_in(&mut self, word: u32, pair: Pair, joined: Symbol) {
        let (symbols, count) = &mut self.words[word as usize];
        let (mut read, mut written) = (0, 0usize);
        while read < symbols.len() {
            if symbols[read..].starts_with(&[pair.0, pair.1]) {
                if let Some(&before) = symbols[..written].last() {
                    self.pairs.remove((before, pair.0), *count);
                    self.pairs.add((before, joined), word, *count);
                }
                if let Some(&after) = symbols.get(read + 2) {
                    self.pairs.remove((pair.1, after), *count);
                    self.pairs.add((joined, after), word, *count);
                }
                read += 1;
                symbols[read] = joined;
            }
            symbols[written] = symbols[read];
            (read, written) = (read + 1, written + 1);
        }
        symbols.truncate(written);
    }
}
