//! `spanwise inspect`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;

use super::flags::{Input, Report};
use crate::corpus::{CorpusStats, Reader};
use crate::error::Result;
use crate::model::{Loaded, Summary};

#[derive(Args)]
pub struct Arguments {
    /// A model or a corpus [default: the embedded model]
    #[arg(value_name = "MODEL | CORPUS")]
    subject: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    report: Report,
}

pub fn run(arguments: Arguments) -> Result<()> {
    arguments.report.check(&arguments.subject)?;
    match arguments.subject.as_deref() {
        Some(path) if arguments.input.input_format.is_some() || is_corpus(path) => {
            arguments.report.print(&CorpusStats::of(Reader::open(path, arguments.input.options(false))?)?)
        }
        model => arguments.report.print(&Summary::of(&Loaded::open(model)?)?),
    }
}

fn is_corpus(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let named = |extensions: &[&str]| extensions.iter().any(|known| extension == *known);
    if !path.exists() {
        // Otherwise it may be a Hugging Face name.
        return path == Path::new("-")
            || named(&["gz", "jsonl", "json", "txt", "tsv", "conll", "iob", "iob2", "bio", "src", "tgt", "in"]);
    }
    // A safetensors file opens with its header's length in eight bytes, and then the header's brace.
    let mut start = [0; 9];
    let tensors = path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start[4..] == *b"\0\0\0\0{";
    !(path.is_dir() || tensors || named(&["safetensors", "bin"]))
}
