//! A model-labelled corpus of made-up sentences, with entities nested up to three deep.

use serde_json::json;

/// `[TYPE` opens an entity and `]` closes it. `PROTEIN` and `CELL` stand for one of the names below.
const TEMPLATES: [&str; 8] = [
    "[protein PROTEIN ] binds the [DNA [protein PROTEIN ] promoter ] in [cell CELL cells ] .",
    "The [DNA [protein PROTEIN ] gene ] was silent .",
    "We found no [protein [protein PROTEIN ] receptor ] on [cell CELL cells ] .",
    "Loss of the [DNA [protein [protein PROTEIN ] receptor ] gene ] raised [protein PROTEIN ] .",
    "Only [cell [protein PROTEIN ] positive CELL cells ] grew .",
    "At 37 ° C , [protein PROTEIN ] left the nucleus .",
    "Both [protein PROTEIN ] and [protein PROTEIN ] act on this [DNA enhancer ] .",
    "Nothing changed in the controls .",
];
const PROTEINS: [&str; 8] = ["CD4", "CD28", "IL2", "GATA3", "p53", "Myc", "IκB", "STAT5"];
const CELLS: [&str; 4] = ["T", "B", "NK", "mast"];

/// An entity over the words `start..end`, with `level` entities around it.
struct Mention {
    start: usize,
    end: usize,
    label: &'static str,
    level: usize,
}

struct Sentence {
    words: Vec<&'static str>,
    mentions: Vec<Mention>,
}

pub struct Corpus(Vec<Sentence>);

impl Corpus {
    pub fn train() -> Self {
        Self::generate(384, 1)
    }

    /// The same templates, with the names drawn anew.
    pub fn test() -> Self {
        Self::generate(40, 2)
    }

    fn generate(sentences: usize, mut state: u64) -> Self {
        let mut draw = |names: &[&'static str]| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            names[(state >> 33) as usize % names.len()]
        };
        let sentence = |template: &&'static str| {
            let (mut words, mut mentions, mut open) = (Vec::new(), Vec::new(), Vec::new());
            for token in template.split(' ') {
                match token {
                    "PROTEIN" => words.push(draw(&PROTEINS)),
                    "CELL" => words.push(draw(&CELLS)),
                    "]" => {
                        let (start, label) = open.pop().unwrap();
                        mentions.push(Mention { start, end: words.len(), label, level: open.len() });
                    }
                    _ if token.starts_with('[') => open.push((words.len(), &token[1..])),
                    _ => words.push(token),
                }
            }
            Sentence { words, mentions }
        };
        Self(TEMPLATES.iter().cycle().take(sentences).map(sentence).collect())
    }

    /// Only the entities that lie in no other.
    pub fn outermost(mut self) -> Self {
        self.0.iter_mut().for_each(|sentence| sentence.mentions.retain(|mention| mention.level == 0));
        self
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|sentence| sentence.words.join(" ") + "\n").collect()
    }

    pub fn json_lines(&self) -> String {
        let line = |Sentence { words, mentions }: &Sentence| {
            let offset = |word: usize| words[..word].iter().map(|word| word.chars().count() + 1).sum::<usize>();
            let entity = |m: &Mention| json!({"start": offset(m.start), "end": offset(m.end) - 1, "label": m.label});
            format!(
                "{}\n",
                json!({"text": words.join(" "), "entities": mentions.iter().map(entity).collect::<Vec<_>>()})
            )
        };
        self.0.iter().map(line).collect()
    }

    /// A word and a column of BIO tags for each level, the outermost first.
    pub fn columns(&self) -> String {
        let mut table = String::new();
        for Sentence { words, mentions } in &self.0 {
            for (index, word) in words.iter().enumerate() {
                let tag = |level| match mentions.iter().find(|m| m.level == level && (m.start..m.end).contains(&index))
                {
                    Some(mention) => format!("{}-{}", if mention.start == index { 'B' } else { 'I' }, mention.label),
                    None => "O".to_owned(),
                };
                table += &format!("{word}\t{}\n", [0, 1, 2].map(tag).join("\t"));
            }
            table.push('\n');
        }
        table
    }
}
