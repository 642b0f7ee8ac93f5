//! The formats that are written: what each is called, and what it has no place for.

use std::path::Path;

use super::detect::extension_of;
use super::losses::Loss;
use super::standoff::Standoff;
use crate::error::{Error, Result};

/// A format that documents can be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum OutputFormat {
    /// The text with its entities in brackets, for people to read
    Text,
    /// One JSON object on a line for each document
    Jsonl,
    /// Those objects in one array
    Json,
    /// Label Studio's tasks in one JSON array, with a model's entities as predictions
    LabelStudio,
    /// doccano's JSON lines, with offsets in UTF-16 units
    Doccano,
    /// A row for each mention, with commas between the cells
    Csv,
    /// The same with tabs
    Tsv,
    /// A word and its label on each line
    Conll,
    /// brat's .ann lines; with --output FOLDER, a .txt and a .ann file for each document
    Brat,
    /// A title, an abstract and a line for each mention
    Pubtator,
    /// One BioC collection, as XML
    #[cfg_attr(feature = "cli", value(alias = "bioc-xml"))]
    Bioc,
    /// One BioC collection, as JSON
    BiocJson,
    /// i2b2's .con lines; with --output FOLDER, a .txt and a .con file for each document
    I2b2,
    /// byteNER's .tgt lines; with --output NAME.src, both files of the pair
    Bytener,
    /// GENETAG's lines of mentions, as its official scorer reads them
    Genetag,
    /// One page that needs no other file, with nested entities as boxes within boxes
    Html,
}

impl OutputFormat {
    pub(super) fn standoff(self) -> Option<Standoff> {
        match self {
            Self::Brat => Some(Standoff::Brat),
            Self::I2b2 => Some(Standoff::I2b2),
            _ => None,
        }
    }

    /// Whether the output `path` is to be a folder, rather than one document's annotations.
    pub(crate) fn fills_folder(self, path: &Path) -> bool {
        self.standoff().is_some() && Standoff::of_file(path).is_none() && path != Path::new("-")
    }

    pub(crate) fn is_table(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }

    /// What `--format` calls it.
    pub(crate) fn name(self) -> String {
        format!("{self:?}").replace("BiocJson", "bioc-json").replace("LabelStudio", "label-studio").to_lowercase()
    }

    /// The format that the extension of `path` stands for, if it is a known one. It fails if that cannot be written.
    pub(crate) fn of_file(path: &Path) -> Result<Option<Self>> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        // Corpora are often named like `train.pubtator.txt`.
        let name = name.trim_end_matches(".gz").trim_end_matches(".txt");
        Ok(Some(match &*extension_of(name) {
            "jsonl" | "ndjson" => Self::Jsonl,
            "json" if name.ends_with("bioc.json") => Self::BiocJson,
            "json" => Self::Json,
            "biocjson" => Self::BiocJson,
            "xml" | "bioc" | "biocxml" => Self::Bioc,
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "conll" | "iob" | "iob2" | "bio" => Self::Conll,
            "pubtator" => Self::Pubtator,
            "html" | "htm" => Self::Html,
            "ann" => Self::Brat,
            "con" => Self::I2b2,
            "src" | "tgt" => Self::Bytener,
            "eval" => Self::Genetag,
            other if UNWRITTEN.split(' ').any(|known| known == other) => {
                return Err(Error::usage(format!("spanwise cannot write .{other} files"))
                    .within(path.display())
                    .help("name a file such as NAME.csv, NAME.jsonl or NAME.conll; only .gz is compressed"));
            }
            _ => return Ok(None),
        }))
    }

    /// What it has no place for at all. Its writer counts what it can hold only in part.
    pub(super) fn drops(self) -> Vec<Loss> {
        use Loss::*;
        const OF_TEXT: [Loss; 4] = [Sections, SectionFields, Collection, StartMarks];
        const OF_WORDS: [Loss; 2] = [Words, Columns];
        const OF_ENTITIES: [Loss; 5] = [Concepts, Names, Relations, Discontinuous, Scores];
        const OF_LABELLING: [Loss; 2] = [Unlabelled, PartlyLabelled];
        let most = [&OF_TEXT[..], &OF_WORDS, &OF_ENTITIES, &OF_LABELLING, &[EntityFields, Fields]].concat();
        let dropped = match self {
            Self::Jsonl | Self::Json => vec![Collection],
            Self::LabelStudio => {
                most.into_iter().filter(|loss| !matches!(loss, Fields | Scores | Unlabelled)).collect()
            }
            Self::Doccano => most.into_iter().filter(|loss| *loss != Fields).collect(),
            Self::Bioc | Self::BiocJson => vec![Words, Columns, StartMarks],
            Self::Pubtator => {
                [&OF_WORDS[..], &OF_LABELLING, &[Collection, StartMarks, Discontinuous, Names, Scores, Fields]].concat()
            }
            Self::Brat => [&OF_TEXT[..], &OF_WORDS, &[PartlyLabelled, Names, Scores, Fields]].concat(),
            Self::I2b2 => [&OF_TEXT[..], &OF_ENTITIES, &[Columns, PartlyLabelled, Fields]].concat(),
            Self::Conll => [&OF_ENTITIES[..], &[Sections, SectionFields, Collection, EntityFields]].concat(),
            Self::Csv | Self::Tsv => {
                [&OF_TEXT[..], &OF_WORDS, &[Texts, Relations, Discontinuous, EntityFields, PartlyLabelled]].concat()
            }
            Self::Text | Self::Bytener => [&most[..], &[Ids]].concat(),
            Self::Genetag => [&most[..], &[Texts]].concat(),
            Self::Html => most.into_iter().filter(|loss| !matches!(loss, Concepts | Names)).collect(),
        };
        [dropped, vec![Alternatives]].concat()
    }
}

/// Extensions that promise a format which spanwise does not write.
const UNWRITTEN: &str = "xlsx xls ods numbers docx doc rtf odt pdf parquet arrow feather avro orc h5 hdf5 pkl pickle npy npz rds \
                         rdata sav dta db sqlite sqlite3 spacy conllu iob1 iobes bmes xmi nxml nbib ris bib yaml yml toml md tex \
                         png jpg jpeg svg zip tar tgz bz2 xz zst 7z safetensors onnx pt";
