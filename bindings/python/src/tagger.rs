//! Tagging and scoring.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use spanwise::{Document, Scores, Tagger};

use crate::signals::Watch;
use crate::{Corpus, Error, options_of};

/// Its start and end in code points, its label, its text and its score.
type Found = (usize, usize, String, String, f32);

#[pyclass(frozen, module = "spanwise._native")]
pub struct Model(Tagger);

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, model: Option<PathBuf>, options: BTreeMap<String, String>) -> PyResult<Self> {
        let options = options_of(options)?;
        Watch::over(py, |_| model.map_or_else(|| Tagger::embedded(&options), |model| Tagger::open(model, &options)))
            .map(Self)
    }

    fn types(&self) -> &[String] {
        self.0.types()
    }

    fn tag(&self, py: Python, texts: Vec<String>) -> PyResult<Vec<Vec<Found>>> {
        Watch::over(py, |watch| {
            let mut documents: Vec<Document> = texts.into_iter().map(Document::new).collect();
            self.0.tag_documents_while(&mut documents, &|| watch.goes_on())?;
            Ok(documents.into_iter().map(in_code_points).collect())
        })
    }

    /// The report as JSON.
    fn evaluate(&self, py: Python, gold: Corpus) -> PyResult<String> {
        let scores = Watch::over(py, |watch| {
            let gold = gold.read("gold")?;
            let mut predicted = gold.clone();
            self.0.tag_documents_while(&mut predicted, &|| watch.goes_on())?;
            Scores::of(&gold, &predicted)
        })?;
        serde_json::to_string(&scores).map_err(|error| Error::new_err(error.to_string()))
    }
}

/// The entities are sorted by start, so the text is counted once.
fn in_code_points(Document { text, entities, .. }: Document) -> Vec<Found> {
    let (mut byte, mut start) = (0, 0);
    let found = entities.into_iter().map(|entity| {
        (start, byte) = (start + text[byte..entity.start].chars().count(), entity.start);
        let own = &text[entity.start..entity.end];
        (start, start + own.chars().count(), entity.label, own.to_owned(), entity.score.unwrap_or(1.0))
    });
    found.collect()
}
