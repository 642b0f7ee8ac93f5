//! Reading columns, a document to each sentence.

use std::collections::VecDeque;

use super::layout::{Layout, holds_label};
use super::{DOCUMENT_START, Strict, UNKNOWN, parse_label};
use crate::corpus::ReadOptions;
use crate::corpus::lines::{Line, Lines};
use crate::error::{Error, Result};
use crate::text::tags::{Slot, Tag, read_level};
use crate::text::{Document, Entity};

/// How many rows the layout is judged by.
const SAMPLE_ROWS: usize = 2000;
/// More lines than this without labels are a fault in the file rather than its title.
const TITLE_LINES: usize = 4;

pub struct ColumnReader {
    labelled: bool,
    /// Whether rows with labels have already come, so that a title can be read past without waiting.
    shows_labels: bool,
    title_lines: usize,
    layout: Option<Layout>,
    /// Sentences that were read to judge the layout.
    sampled: VecDeque<Vec<Line>>,
    has_seen_row: bool,
    irregular: Irregularities,
    strict: Option<Strict>,
    /// The entities that `strict` left out.
    dropped: Tally,
}

impl ColumnReader {
    pub fn new(ReadOptions { labelled, strict, .. }: ReadOptions, shows_labels: bool) -> Self {
        let (sampled, irregular, dropped) = Default::default();
        Self {
            labelled,
            shows_labels,
            title_lines: 0,
            layout: None,
            sampled,
            has_seen_row: false,
            irregular,
            strict,
            dropped,
        }
    }

    pub fn read(&mut self, lines: &mut Lines) -> Result<Option<Document>> {
        while let Some(block) = self.next_block(lines)? {
            let layout = match self.layout.take() {
                Some(layout) => layout,
                None if lines.is_live() && block.iter().all(|line| line.content().starts_with("# ")) => continue,
                None => self.judge_layout(&block, lines)?,
            };
            let document = self.parse(&block, &layout, lines)?;
            self.layout = Some(layout);
            if !document.text.is_empty() {
                return Ok(Some(document));
            }
        }
        if let Tally { count, first_line: Some(line) } = self.dropped {
            log::warn!(
                "{}:{line}: an entity's labels break the scheme, so it is left out ({count} in all)",
                lines.name()
            );
        } else if let Some((count, line)) = self.irregular.summary() {
            log::warn!(
                "{}:{line}: a label does not fit the one before it ({count} in all); read as conlleval reads them",
                lines.name()
            );
        }
        Ok(None)
    }

    fn next_block(&mut self, lines: &mut Lines) -> Result<Option<Vec<Line>>> {
        self.sampled.pop_front().map_or_else(|| read_block(lines), |block| Ok(Some(block)))
    }

    fn judge_layout(&mut self, first: &[Line], lines: &mut Lines) -> Result<Layout> {
        let mut rows = first.len();
        let is_title = |block: &[Line]| !block.iter().any(|line| holds_label(line.content()));
        while rows < SAMPLE_ROWS
            && (!lines.is_live() || (self.shows_labels && is_title(self.sampled.back().map_or(first, Vec::as_slice))))
        {
            let Some(block) = read_block(lines)? else { break };
            rows += block.len();
            self.sampled.push_back(block);
        }
        let blocks = std::iter::once(first).chain(self.sampled.iter().map(Vec::as_slice));
        Ok(Layout::of(
            &blocks.map(|block| block.iter().map(Line::content).collect()).collect::<Vec<_>>(),
            self.labelled,
        ))
    }

    fn parse(&mut self, block: &[Line], layout: &Layout, lines: &Lines) -> Result<Document> {
        let mut document = Document::default();
        let (mut words, mut line_numbers) = (Vec::new(), Vec::new());
        // By column, then word, then the level within a joined label.
        let mut columns: Vec<Vec<Vec<Slot<&str>>>> = vec![Vec::new(); layout.levels.len()];
        for (index, line) in block.iter().enumerate() {
            let mut row = layout.cells(line.content());
            if is_comment(line.content(), &row, layout, words.is_empty()) {
                continue;
            }
            let is_first = !self.has_seen_row;
            let is_header = is_first && layout.is_header(&row);
            let below = block[index + 1..].iter().map(Line::content);
            if is_first && !is_header && self.title_lines < TITLE_LINES && layout.is_title(line.content(), below) {
                log::warn!(
                    "{}:{}: skipped this line as a title; a `# ` before it would make it a comment",
                    lines.name(),
                    line.number
                );
                self.title_lines += 1;
                continue;
            }
            self.has_seen_row = true;
            if is_header {
                continue;
            }
            if row.len() < layout.columns {
                row = line.content().split_ascii_whitespace().collect();
            }
            self.check(&row, line, layout).map_err(|error| lines.blame(line, error))?;
            for (labels, &column) in columns.iter_mut().zip(&layout.levels) {
                labels.push(parse_label(row[column]).ok_or_else(|| lines.blame(line, not_a_label(row[column])))?);
            }
            if !words.is_empty() {
                document.text.push(' ');
            }
            let start = document.text.len();
            document.text.push_str(row[layout.word]);
            words.push(start..document.text.len());
            line_numbers.push(line.number);
            if layout.levels.iter().any(|&column| row[column] == UNKNOWN) {
                let before = document.unknown.pop_if(|stretch| stretch.end + 1 == start);
                document.unknown.push(before.map_or(start, |stretch| stretch.start)..document.text.len());
            }
            if !layout.extras.is_empty() {
                document.columns.push(layout.extras.iter().map(|&column| row[column].to_owned()).collect());
            }
        }
        for labels in &columns {
            for level in 0..labels.iter().map(Vec::len).max().unwrap_or(0) {
                let slots = labels.iter().map(|label| *label.get(level)?);
                self.irregular.count(slots.clone(), &line_numbers);
                for (span, kind) in read_level(slots) {
                    let tag = |word: usize| labels[word][level].expect("a word of an entity has a tag").0;
                    if self.strict.is_some_and(|scheme| !scheme.allows(tag(span.start), tag(span.end - 1))) {
                        self.dropped.add(line_numbers[span.start]);
                        continue;
                    }
                    document.entities.push(Entity::new(words[span.start].start..words[span.end - 1].end, kind));
                }
            }
        }
        document.sentences = Some(vec![words]);
        document.sort_entities();
        Ok(document)
    }

    fn check(&self, row: &[&str], line: &Line, layout: &Layout) -> Result<()> {
        let (expected, found) = (layout.columns, row.len());
        if found != expected {
            let plural = if expected == 1 { "" } else { "s" };
            let error = Error::new(format!("expected {expected} column{plural}, found {found}"));
            let ends_in_label = parse_label(row[found - 1]).is_some();
            return Err(if found > expected && ends_in_label && !line.text.contains('\t') {
                error.help("if the word holds a space, separate the columns with tabs throughout")
            } else {
                error.help("every row needs the same columns; a line that is not a word must start with `# `")
            });
        }
        match row {
            _ if !layout.levels.is_empty() || !self.labelled => Ok(()),
            [_, .., last] if parse_label(last).is_none() => Err(not_a_label(last)),
            [_, _, ..] => Ok(()),
            _ => Err(Error::new("the words have no labels, and labelled data is needed")
                .help("put each word's label after it, with a tab or a space between")),
        }
    }
}

fn not_a_label(cell: &str) -> Error {
    Error::new(format!("{cell:?} is not a label"))
        .help("a label is O, ? for unknown, or a type after one of B- I- E- S- L- U-, such as B-protein")
}

/// The lines up to the next blank line or article mark.
fn read_block(lines: &mut Lines) -> Result<Option<Vec<Line>>> {
    let mut block = Vec::new();
    while let Some(line) = lines.next_line()? {
        let content = line.content();
        if !content.trim().is_empty() && content.split_ascii_whitespace().next() != Some(DOCUMENT_START) {
            block.push(line);
        } else if !block.is_empty() {
            break;
        }
    }
    Ok((!block.is_empty()).then_some(block))
}

/// Whether `line` is a comment, rather than a row, sound or broken, whose word starts with `#`.
fn is_comment(line: &str, row: &[&str], layout: &Layout, starts_sentence: bool) -> bool {
    let is_remark = line.starts_with("# ") && !line.contains('\t');
    if !line.starts_with('#') {
        false
    } else if layout.levels.is_empty() {
        row.len() != layout.columns && (is_remark || starts_sentence)
    } else {
        let has_row_shape = line.contains('\t') && row.len() == layout.columns;
        !layout.fits(row) && !has_row_shape && (is_remark || starts_sentence)
    }
}

/// Counts the labels that break the file's scheme, which is known only at its end.
#[derive(Default)]
struct Irregularities {
    /// `I-` with nothing to continue, which is how IOB1 starts an entity.
    inside_starts: Tally,
    /// `E-` with nothing to continue.
    end_starts: Tally,
    /// An entity that stops without `E-`, which is how BIO ends one.
    open_stops: Tally,
    /// `B-` other than straight after its own type, which IOB1 does not need.
    free_begins: usize,
    has_end_tags: bool,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    count: usize,
    first_line: Option<usize>,
}

impl Tally {
    fn add(&mut self, line: usize) {
        self.count += 1;
        self.first_line.get_or_insert(line);
    }
}

impl Irregularities {
    fn count<'a>(&mut self, slots: impl Iterator<Item = Slot<&'a str>>, line_numbers: &[usize]) {
        let mut open = None;
        for (word, slot) in slots.chain([None]).enumerate() {
            let is_open_type = slot.is_some_and(|(_, kind)| open == Some(kind));
            let tag = slot.map(|(tag, _)| tag);
            if open.is_some() && !(is_open_type && tag.is_some_and(Tag::continues)) {
                self.open_stops.add(line_numbers[word - 1]);
            }
            match tag {
                Some(Tag::Inside) if !is_open_type => self.inside_starts.add(line_numbers[word]),
                Some(Tag::End) if !is_open_type => self.end_starts.add(line_numbers[word]),
                Some(Tag::Begin) if !is_open_type => self.free_begins += 1,
                _ => {}
            }
            self.has_end_tags |= tag.is_some_and(|tag| !tag.leaves_open());
            open = slot.filter(|(tag, _)| tag.leaves_open()).map(|(_, kind)| kind);
        }
    }

    /// How many labels are ill-formed, and the line of the first.
    fn summary(&self) -> Option<(usize, usize)> {
        // CoNLL-2003 is IOB1, yet has a few such `B-`.
        let is_iob1 = self.free_begins * 20 < self.inside_starts.count;
        let faults: &[Tally] = match (self.has_end_tags, is_iob1) {
            (true, _) => &[self.inside_starts, self.end_starts, self.open_stops],
            (false, true) => &[],
            (false, false) => &[self.inside_starts],
        };
        let first_line = faults.iter().filter_map(|tally| tally.first_line).min()?;
        Some((faults.iter().map(|tally| tally.count).sum(), first_line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::tags::parse_slot;

    #[test]
    fn ill_formed_labels_are_judged_by_the_files_own_scheme() {
        for (labels, summary) in [
            ("B-x I-x O B-y", None),
            ("I-x I-x B-x O I-y", None),
            (&format!("{}B-y", "I-x O ".repeat(30)), None),
            ("B-x E-x S-y", None),
            ("B-x O I-x I-y", Some((2, 3))),
            ("S-x B-x O E-x", Some((2, 2))),
        ] {
            let mut irregular = Irregularities::default();
            irregular.count(labels.split(' ').map(|label| parse_slot(label).unwrap()), &Vec::from_iter(1..99));
            assert_eq!(irregular.summary(), summary, "{labels}");
        }
    }
}
