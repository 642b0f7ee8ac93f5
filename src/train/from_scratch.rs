//! A new model for a corpus: its labels and vocabularies, and whatever pretrained parts its settings name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::corpus::Corpus;
use super::examples::{Annotated, annotate};
use crate::backend::SharedFloats;
use crate::backend::random::Random;
use crate::checkpoint::checked_values;
use crate::checkpoint::language_model::LanguageModelFile;
use crate::error::{Error, ErrorKind, InFile, OrKind, Result};
use crate::formats::read_term_list;
use crate::formats::vectors::Vectors;
use crate::model::settings::{ModelSettings, SplitterChoice, require};
use crate::model::{Alphabet, BpeUnits, Gazetteer, Lexicon, ModelConfig, bpe_units, language_model_prefix};
use crate::nn::{Group, ParamSpec};
use crate::text::bpe::Bpe;
use crate::text::{Document, LabelSet, Splitter};

/// Where a new model's parameters get their initial values.
#[derive(Default)]
pub struct InitialWeights {
    #[cfg(feature = "transformers")]
    transformer: Option<crate::checkpoint::import::Weights>,
    language_models: Vec<LanguageModelFile>,
    /// By parameter: the pretrained vectors, and the row of each.
    tables: HashMap<String, (Vectors, Vec<u32>)>,
}

impl InitialWeights {
    pub fn values(&self, spec: &ParamSpec, random: Random) -> Result<SharedFloats> {
        #[cfg(feature = "transformers")]
        if let Some(weights) =
            self.transformer.as_ref().filter(|weights| spec.group != Group::Fresh && weights.has(&spec.name))
        {
            return checked_values(spec, weights.tensor(&spec.name)?);
        }
        for (index, file) in self.language_models.iter().enumerate() {
            if let Some(name) = spec.name.strip_prefix(&format!("{}.", language_model_prefix(index))) {
                return checked_values(spec, file.tensor(name)?);
            }
        }
        // Frozen noise would only mislead.
        let mut values = if spec.group == Group::Frozen { vec![0.0; spec.size()] } else { spec.first_values(random) };
        if let Some((vectors, rows)) = self.tables.get(&spec.name) {
            for (vector, &row) in vectors.values.chunks(vectors.size).zip(rows) {
                values[row as usize * vectors.size..][..vectors.size].copy_from_slice(vector);
            }
        }
        Ok(Arc::new(values))
    }

    /// `learned` with the words of `vectors`, which become the initial values of the table `name`.
    fn adopt(&mut self, name: &str, learned: &Lexicon, vectors: Vectors) -> Lexicon {
        let lexicon = learned.with(vectors.words.iter().cloned());
        let rows = vectors.words.iter().map(|word| lexicon.number(word)).collect();
        self.tables.insert(format!("{name}.weight"), (vectors, rows));
        lexicon
    }
}

pub fn learn_labels(settings: &ModelSettings, annotated: &[Annotated]) -> LabelSet {
    LabelSet::learn(settings.labels.scheme, annotated.iter().map(|one| (one.passage.rows(), &one.spans[..])))
}

pub fn splitter_for(settings: &ModelSettings, documents: &[Document]) -> Splitter {
    match settings.text.splitter {
        SplitterChoice::Auto => Splitter::closest_to(documents),
        SplitterChoice::Fine => Splitter::Fine,
        SplitterChoice::Coarse => Splitter::Coarse,
    }
}

pub fn check_entities(annotated: &[Annotated]) -> Result<()> {
    if annotated.iter().all(|one| one.spans.is_empty()) {
        return Err(Error::new("the training corpus has no entities to learn from"));
    }
    Ok(())
}

fn word_counts<'a>(words: &[&'a str]) -> BTreeMap<&'a str, u64> {
    let mut counts = BTreeMap::new();
    words.iter().filter(|word| **word != " ").for_each(|word| *counts.entry(*word).or_insert(0) += 1);
    counts
}

/// The BPE units of `words`, and white space.
pub fn learn_units(merges: &Bpe, words: &[&str]) -> Lexicon {
    let units = word_counts(words).into_keys().flat_map(|word| bpe_units(merges, word)).map(|(unit, _)| unit);
    Lexicon::default().with(units.chain([" ".to_owned()]))
}

/// The model that `settings` describe, for `corpus`.
pub fn configure<'a>(
    settings: ModelSettings,
    corpus: Corpus<'a, '_>,
) -> Result<(ModelConfig, Vec<Annotated<'a>>, InitialWeights)> {
    let splitter = splitter_for(&settings, corpus.documents);
    let (no_labels, mut initial) = (learn_labels(&settings, &[]), InitialWeights::default());
    let mut config = ModelConfig::bare(settings.clone(), Some(splitter), no_labels);
    let annotated = annotate(&config, corpus.documents, corpus.threads);
    check_entities(&annotated)?;
    if settings.has_transformer() {
        open_transformer(&mut config, &mut initial).or_kind(ErrorKind::Model)?;
    }
    initial.language_models = LanguageModelFile::open_all(&settings.language_models.files).or_kind(ErrorKind::Model)?;
    config.language_models = initial.language_models.iter().map(|file| file.description.clone()).collect();

    let words = corpus.words(&settings, &annotated);
    config.labels = learn_labels(&settings, &annotated);
    config.alphabet = settings.has_characters().then(|| Alphabet::learn(words.iter().copied()));
    if settings.has_gazetteer() {
        let lists = settings.gazetteer.files.iter().map(|file| read_term_list(Path::new(file)));
        config.gazetteer = Some(Gazetteer::new(&lists.collect::<Result<Vec<_>>>()?));
    }
    config.sparse = settings.sparse.enabled.then(|| corpus.sparse_features(&settings, &annotated));
    config.lexicon = settings.has_words().then(|| Lexicon::learn(words.iter().copied(), settings.words.min_count));
    if let Some(learned) = config.lexicon.as_ref().filter(|_| !settings.words.vectors.is_empty()) {
        let vectors = read_word_vectors(&settings, &words)?;
        config.settings.words.size = vectors.size;
        config.lexicon = Some(initial.adopt("words", learned, vectors));
    }
    if settings.bpe.size > 0 {
        let merges = Bpe::learn(word_counts(&words).into_iter(), settings.bpe.merges);
        config.bpe = Some(BpeUnits { units: learn_units(&merges, &words), merges, size: settings.bpe.size });
    }
    if settings.has_pretrained_bpe() {
        let merges = Bpe::read(Path::new(&settings.pretrained_bpe.codes))?;
        let (path, learned) = (Path::new(&settings.pretrained_bpe.vectors), learn_units(&merges, &words));
        let vectors = Vectors::read(path, |_, _| true)?;
        report_coverage(path, "kinds of BPE unit", learned.words(), &vectors)?;
        let size = vectors.size;
        config.pretrained_bpe =
            Some(BpeUnits { units: initial.adopt("pretrained_bpe", &learned, vectors), merges, size });
    }
    Ok((config, annotated, initial))
}

/// The file's first words, which are its commonest, and any others that the corpus has.
fn read_word_vectors(settings: &ModelSettings, words: &[&str]) -> Result<Vectors> {
    let path = Path::new(&settings.words.vectors);
    let wanted: HashSet<String> =
        word_counts(words).into_keys().flat_map(|word| [word.to_owned(), Lexicon::key(word)]).collect();
    let vectors = Vectors::read(path, |rank, word| rank < settings.words.vectors_kept || wanted.contains(word))?;
    report_coverage(path, "words", words.iter().copied().filter(|word| *word != " "), &vectors)?;
    Ok(vectors)
}

fn report_coverage<'a>(
    path: &Path,
    what: &str,
    symbols: impl Iterator<Item = &'a str>,
    vectors: &Vectors,
) -> Result<()> {
    let known = Lexicon::default().with(vectors.words.iter().cloned());
    let (found, all) =
        symbols.fold((0, 0), |(found, all), symbol| (found + usize::from(known.number(symbol) > 0), all + 1));
    if found == 0 {
        return Err(Error::new(format!("the file has a vector for none of the corpus's {what}"))).in_file(path);
    }
    log::info!("{}: vectors for {:.1}% of the corpus's {what}", path.display(), 100.0 * found as f64 / f64::from(all));
    Ok(())
}

#[cfg(feature = "transformers")]
fn open_transformer(model: &mut ModelConfig, initial: &mut InitialWeights) -> Result<()> {
    use crate::checkpoint::import::Pretrained;
    let settings = &model.settings.transformer;
    let Pretrained { config, pieces, weights, .. } = Pretrained::open(settings.name.as_ref())?;
    require("transformer.frozen_layers", settings.frozen_layers, ..=config.spec.layers.len())?;
    model.transformer = Some(crate::model::TransformerParts { config, pieces });
    initial.transformer = Some(weights);
    Ok(())
}

#[cfg(not(feature = "transformers"))]
fn open_transformer(_: &mut ModelConfig, _: &mut InitialWeights) -> Result<()> {
    Err(Error::new("this build lacks the `transformers` feature"))
}
