//! Keeping a command's result from replacing a model.

use std::path::{Path, PathBuf, is_separator};

use crate::checkpoint::store::first_bytes;
use crate::checkpoint::{MODEL_FILE, holds_model};
use crate::error::{Error, InFile, Result};
use crate::files::folder_of;

/// Fails if a file written at `path` would replace or hide a model, unless the user gave `--overwrite`.
pub fn protect_model(path: &Path, overwrite: bool) -> Result<()> {
    if overwrite || !is_model(path) {
        return Ok(());
    }
    Err(Error::new("there is already a model here").help("choose another --out, or replace it with --overwrite"))
        .in_file(path)
}

/// Fails if `path` holds anything at all, unless it `may_go`. A slip in `--out` must not turn a corpus into a model.
pub fn protect_file(path: &Path, may_go: bool) -> Result<()> {
    if may_go || !path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
        return Ok(());
    }
    Err(Error::new("there is already a file here").help("choose another --out, or replace it with --overwrite"))
        .in_file(path)
}

/// Whether `path` holds weights, in safetensors or PyTorch's form, or is another part of a published model.
pub fn is_model(path: &Path) -> bool {
    const PARTS: [&str; 6] =
        ["config.json", "tokenizer.json", "tokenizer_config.json", "vocab.txt", "vocab.json", "merges.txt"];
    let folder = folder_of(path);
    let is_part = PARTS.iter().any(|part| path.ends_with(part)) && path.exists() && folder.join(PARTS[0]).exists();
    // A safetensors file opens with its header's length in eight bytes, and then the header's brace.
    let is_safetensors = first_bytes(path).is_ok_and(|bytes| bytes.get(4..9) == Some(b"\0\0\0\0{"));
    #[cfg(feature = "transformers")]
    if crate::checkpoint::import::pytorch::recognises(path) {
        return true;
    }
    is_safetensors || ((is_part || path.ends_with(MODEL_FILE)) && holds_model(folder))
}

/// The file that `--out` means: itself, or the model in a folder that exists or whose name ends in a separator.
pub fn model_file(out: PathBuf) -> Result<PathBuf> {
    if out.to_string_lossy().ends_with(is_separator) {
        std::fs::create_dir_all(&out).in_file(&out)?;
    }
    Ok(if out.is_dir() { out.join(MODEL_FILE) } else { out })
}
