//! What an output format could not hold.

#[derive(Debug, Default, PartialEq)]
pub struct Losses {
    /// Repeats, entities with no word in them, and those whose type would be read back as something else.
    pub entities: usize,
    /// Documents without a word.
    pub documents: usize,
    pub renamed_entities: usize,
    pub untyped_entities: usize,
    pub alternatives: usize,
    pub changed_texts: usize,
    /// Partly labelled documents that now pass for wholly labelled.
    pub partial_documents: usize,
}

impl Losses {
    pub fn warn(&self) {
        for (count, what) in [
            (self.entities, "entities left out"),
            (self.documents, "empty documents left out"),
            (self.renamed_entities, "entities with `_` for the spaces in their type"),
            (self.untyped_entities, "entities without their type"),
            (self.alternatives, "alternative answers left out"),
            (self.changed_texts, "texts with spaces for their line breaks or byte-order mark"),
            (self.partial_documents, "partly labelled documents no longer marked so"),
        ] {
            if count > 0 {
                log::warn!("the format cannot hold everything; {what}: {count}");
            }
        }
    }
}
