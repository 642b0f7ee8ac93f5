//! Telling a file's format from its name and its first lines.

use std::path::Path;

use super::InputFormat;
use super::conll::{DOCUMENT_START, cells, has_label, is_label};

/// The format of the file `name`, which starts with `head`. `labelled` says that entities are expected.
pub fn detect(name: &str, head: &str, labelled: bool) -> InputFormat {
    let name = name.to_lowercase();
    let extension = Path::new(name.trim_end_matches(".gz")).extension().and_then(|extension| extension.to_str());
    let lines = filled_lines(head);
    if lines.first().is_some_and(|line| starts_json(line)) {
        return InputFormat::Jsonl;
    }
    match extension {
        _ if are_columns(&lines, labelled) => InputFormat::Conll,
        Some("jsonl" | "ndjson" | "json") => InputFormat::Jsonl,
        Some("conll" | "iob" | "iob1" | "iob2" | "iobes" | "bio") => InputFormat::Conll,
        Some("tsv") if labelled => InputFormat::Conll,
        _ if lines.iter().take(3).any(|line| starts_json(line)) && labelled => InputFormat::Jsonl,
        _ => InputFormat::Text,
    }
}

/// Whether most lines of `head` are a word with its labels.
pub fn has_labelled_rows(head: &str) -> bool {
    are_labelled(&rows_of(&filled_lines(head)))
}

fn filled_lines(head: &str) -> Vec<&str> {
    head.lines().map(str::trim_ascii).filter(|line| !line.is_empty()).collect()
}

fn rows_of<'a>(lines: &[&'a str]) -> Vec<Vec<&'a str>> {
    lines.iter().filter(|line| !line.starts_with('#')).map(|line| cells(line)).collect()
}

fn are_labelled(rows: &[Vec<&str>]) -> bool {
    rows.iter().filter(|row| has_label(row)).count() * 2 >= rows.len().max(1) && have_one_width(rows)
}

/// The name of the separator, if `head` is words and labels with commas or semicolons between them.
pub fn unsupported_separator(head: &str) -> Option<&'static str> {
    let lines = filled_lines(head);
    let parts_labels = |separator: char| {
        let last_cells = lines.iter().filter_map(|line| Some(line.rsplit_once(separator)?.1.trim_matches('"')));
        let labels = last_cells.filter(|cell| is_label(cell) && !cell.contains([' ', '\t'])).count();
        labels > 2 && labels * 2 > lines.len()
    };
    [(',', "commas"), (';', "semicolons")]
        .into_iter()
        .find(|&(separator, _)| parts_labels(separator))
        .map(|(_, name)| name)
}

/// Whether `line` opens a JSON object, alone or in an array. `{` and `[` are also words in a column file.
fn starts_json(line: &str) -> bool {
    let object = line.strip_prefix('[').unwrap_or(line).trim_start();
    object.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"') && rest.contains(':'))
}

fn are_columns(lines: &[&str], labelled: bool) -> bool {
    if lines.first().is_some_and(|line| line.starts_with(DOCUMENT_START)) {
        return true;
    }
    let rows = rows_of(lines);
    if labelled {
        return are_labelled(&rows);
    }
    // Prose has `streptolysin O` and `human B-cells` too, so it takes several such lines, or a tab.
    let is_plain_tag = |cell: &&str| *cell == "O" || cell.starts_with("I-");
    let is_tabbed = lines.iter().any(|line| line.contains('\t'));
    let has_plain_tag = rows.iter().flatten().any(is_plain_tag);
    let is_tag = |cell: &&str| is_label(cell) && !cell.contains(' ');
    let tagged = rows.iter().filter(|row| row.len() > 1 && row.iter().any(is_tag)).count();
    tagged * 3 >= rows.len().max(1) * 2 && have_one_width(&rows) && (is_tabbed || (tagged > 1 && has_plain_tag))
}

/// Whether most rows have the same number of cells, as lines of prose do not.
fn have_one_width(rows: &[Vec<&str>]) -> bool {
    let mut widths: Vec<usize> = rows.iter().map(Vec::len).collect();
    widths.sort_unstable();
    widths.chunk_by(|a, b| a == b).any(|run| run.len() * 2 >= rows.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use InputFormat::{Conll, Jsonl, Text};

    #[test]
    fn content_comes_before_the_name() {
        for (name, head, format) in [
            ("a.txt", "\n{\"text\": \"a\"}\n", Jsonl),
            ("a.txt", "IL-2\tB-protein\n", Conll),
            ("a.txt", "# note\nIL-2 B-protein\nrose O\n", Conll),
            ("a.txt", "{\tO\n\"\tO\n", Conll),
            ("eng.testa", "-DOCSTART- -X- O O\n", Conll),
            ("A.CONLL.GZ", "words\nalone\n", Conll),
            ("a.jsonl", "broken\n", Jsonl),
        ] {
            assert_eq!(detect(name, head, false), format, "{head:?}");
        }
    }

    #[test]
    fn prose_that_resembles_a_format_is_text() {
        for head in [
            "",
            "streptolysin O\n",
            "human B-cells\nmurine B-cells\n",
            "We used blood group O\nand then some other words came.\n",
            "123\tB-cell lymphoma is common.\n",
            "{IL-2} rose\n",
            "[3H]thymidine uptake\n",
            "# A heading\n",
        ] {
            assert_eq!(detect("a.tsv", head, false), Text, "{head:?}");
        }
    }
}
