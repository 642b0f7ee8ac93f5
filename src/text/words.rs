//! Splitting a sentence into words.

use serde::{Deserialize, Serialize};
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

use super::abbreviations::{self, Abbreviation};
use super::{Document, Span};

/// A way to split raw text into words. A model records the one that it was trained with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Splitter {
    /// Runs of letters and digits, and single other characters: `IL`, `-`, `2`.
    Fine,
    /// What lies between spaces, less the punctuation at its ends: `IL-2`, `U.S.`, `3.5`.
    Coarse,
}

impl Splitter {
    /// The words of one sentence, in order.
    pub fn words(self, text: &str) -> Vec<Span> {
        match self {
            Self::Fine => fine_words(text),
            Self::Coarse => coarse_words(text),
        }
    }

    /// The splitter that best leaves the documents' given words as they are; `Fine` if they give none.
    pub fn closest_to(documents: &[Document]) -> Self {
        let (mut against_fine, mut against_coarse) = (0, 0);
        for document in documents {
            for span in document.sentences.iter().flatten().flatten() {
                let word = &document.text[span.clone()];
                against_fine += usize::from(fine_words(word).len() > 1);
                // A lone hyphen shows a corpus that cuts compounds, which `Coarse` would leave whole in raw text.
                against_coarse += usize::from(word == "-" || coarse_words(word).len() > 1);
            }
        }
        if against_coarse < against_fine { Self::Coarse } else { Self::Fine }
    }
}

/// White space, control characters and zero-width characters: no part of any word.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || c.is_control() || (!c.is_ascii() && c.general_category() == GeneralCategory::Format)
}

fn is_mark(c: char) -> bool {
    !c.is_ascii() && c.general_category_group() == GeneralCategoryGroup::Mark
}

/// The stretches of `text` between blanks.
pub(super) fn chunks(text: &str) -> impl Iterator<Item = Span> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let start = position + text[position..].find(|c| !is_blank(c) && !is_mark(c))?;
        position = text[start..].find(is_blank).map_or(text.len(), |length| start + length);
        Some(start..position)
    })
}

fn fine_words(text: &str) -> Vec<Span> {
    let mut words: Vec<Span> = Vec::new();
    for chunk in chunks(text) {
        let mut in_run = false;
        for (offset, c) in text[chunk.clone()].char_indices() {
            let start = chunk.start + offset;
            match words.last_mut() {
                Some(word) if is_mark(c) || (in_run && c.is_alphanumeric()) => word.end = start + c.len_utf8(),
                _ => {
                    words.push(start..start + c.len_utf8());
                    in_run = c.is_alphanumeric();
                }
            }
        }
    }
    words
}

fn coarse_words(text: &str) -> Vec<Span> {
    let mut words = Vec::new();
    let mut chunks = chunks(text).peekable();
    while let Some(chunk) = chunks.next() {
        let first_new = words.len();
        peel(&text[chunk.clone()], chunks.peek().is_none(), &mut words);
        for word in &mut words[first_new..] {
            *word = chunk.start + word.start..chunk.start + word.end;
        }
    }
    words
}

/// Appends the leading punctuation, the core and the trailing punctuation of one chunk.
fn peel(chunk: &str, ends_sentence: bool, words: &mut Vec<Span>) {
    const LEADING: &str = "([{\"'`“‘„«¿¡$£€";
    const TRAILING: &str = ")]}\"'”’»,;:!?%…";
    const CLITICS: [&str; 4] = ["'s", "’s", "n't", "n’t"];

    let mut core = 0..chunk.len();
    while let Some(c) = chunk[core.clone()].chars().next().filter(|&c| LEADING.contains(c)) {
        let rest = &chunk[core.start + c.len_utf8()..];
        if CLITICS.contains(&&chunk[core.clone()]) || rest.starts_with(is_mark) {
            break;
        }
        words.push(core.start..core.start + c.len_utf8());
        core.start += c.len_utf8();
    }
    let first_trailing = words.len();
    while let Some(c) = chunk[core.clone()].chars().next_back() {
        let rest = &chunk[core.clone()];
        let length = match CLITICS.iter().find(|&clitic| rest.ends_with(clitic)) {
            Some(clitic) => clitic.len(),
            None if rest.ends_with("...") => 3,
            None if c == '.' && !owns_its_stop(&rest[..rest.len() - 1], ends_sentence) => 1,
            None if TRAILING.contains(c) => c.len_utf8(),
            None => break,
        };
        words.push(core.end - length..core.end);
        core.end -= length;
    }
    if !core.is_empty() {
        words.push(core);
    }
    words[first_trailing..].reverse();
}

fn owns_its_stop(stem: &str, ends_sentence: bool) -> bool {
    match abbreviations::classify(stem) {
        Some(Abbreviation::Letter | Abbreviation::BeforeNumber) => !ends_sentence,
        Some(Abbreviation::NeverLast | Abbreviation::MaybeLast) => true,
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::text::seeded;

    fn split(splitter: Splitter, text: &str) -> String {
        splitter.words(text).into_iter().map(|word| &text[word]).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn fine_words_are_runs_and_single_characters() {
        assert_eq!(split(Splitter::Fine, "CD28-mediated (NF-κB), 3.5%"), "CD28 - mediated ( NF - κB ) , 3 . 5 %");
        assert_eq!(split(Splitter::Fine, "nai\u{308}ve ❤\u{fe0f}x"), "nai\u{308}ve ❤\u{fe0f} x");
        assert_eq!(split(Splitter::Fine, "\u{feff}a\u{a0}b\u{200b}c\0 \u{fe0f}\r\n"), "a b c");
    }

    #[test]
    fn coarse_words_keep_inner_punctuation() {
        for (text, words) in [
            ("IL-2 (3.5%), in the U.S., rose.", "IL-2 ( 3.5 % ) , in the U.S. , rose ."),
            ("\"Crohn's isn't rare...\"", "\" Crohn 's is n't rare ... \""),
            ("Dr. J. Li gave CD4+ cells vitamin D.", "Dr. J. Li gave CD4+ cells vitamin D ."),
        ] {
            assert_eq!(split(Splitter::Coarse, text), words);
        }
    }

    #[test]
    fn the_closest_splitter_follows_the_given_words() {
        let given = |text: &str| Document { sentences: Some(vec![chunks(text).collect()]), ..Document::new(text) };
        assert_eq!(Splitter::closest_to(&[given("IL-2 rose 3.5 times .")]), Splitter::Coarse);
        assert_eq!(Splitter::closest_to(&[given("IL - 2 and IL - 4 rose 3.5 times .")]), Splitter::Fine);
        assert_eq!(Splitter::closest_to(&[Document::new("IL-2 rose")]), Splitter::Fine);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn words_hold_every_visible_character_once(text in "[a-cD1é.,()'st’\" \n\u{301}\u{200b}😀-]{0,40}") {
            let visible = |text: &str| text.chars().filter(|&c| !is_blank(c) && !is_mark(c)).collect::<String>();
            for splitter in [Splitter::Fine, Splitter::Coarse] {
                prop_assert!(splitter.words(&text).iter().all(|word| !word.is_empty()));
                prop_assert_eq!(visible(&split(splitter, &text)), visible(&text));
            }
        }
    }
}
