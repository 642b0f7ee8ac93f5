//! Raw text, a document to a line or to a paragraph.

use super::lines::Lines;
use crate::error::Result;
use crate::text::Document;

pub fn read_line(lines: &mut Lines) -> Result<Option<Document>> {
    Ok(lines.next_line()?.map(|line| Document::new(line.text)))
}

/// The lines up to the next blank one, joined by line feeds.
pub fn read_paragraph(lines: &mut Lines) -> Result<Option<Document>> {
    let mut paragraph = Vec::new();
    while let Some(line) = lines.next_line()? {
        if !line.text.trim().is_empty() {
            paragraph.push(line.text);
        } else if !paragraph.is_empty() {
            break;
        }
    }
    Ok((!paragraph.is_empty()).then(|| Document::new(paragraph.join("\n"))))
}
