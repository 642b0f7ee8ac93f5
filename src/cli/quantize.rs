//! `spanwise quantize`.

use std::fs;
use std::path::{Path, PathBuf, is_separator};

use clap::Args;

use super::output::check_output;
use super::overwrite::{protect_file, protect_model};
use crate::checkpoint::store::{Storage, TensorFile, read_description};
use crate::checkpoint::{Loaded, MODEL_FILE};
use crate::error::{InFile, Result};

#[derive(Args)]
pub struct Arguments {
    /// A folder, a file or a Hugging Face name
    model: PathBuf,
    /// The file to write, or a folder to write it in: an existing one, or a name that ends in /
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
    /// The number format to store the large matrices in
    #[arg(long, value_enum, ignore_case = true, default_value = "int8")]
    precision: Storage,
    /// Replace another model at PATH
    #[arg(long)]
    overwrite: bool,
}

pub fn run(Arguments { model, out, precision, overwrite }: Arguments) -> Result<()> {
    if out.to_string_lossy().ends_with(is_separator) {
        fs::create_dir_all(&out).in_file(&out)?;
    }
    let out = if out.is_dir() { out.join(MODEL_FILE) } else { out };
    check_output(Some(&out), [&model])?;
    let loaded = Loaded::open(Some(&model))?;
    let may_go = overwrite || is_quantized_copy(&out, &loaded);
    protect_model(&out, may_go).and(protect_file(&out, may_go))?;
    loaded.save(&out, precision)?;
    log::info!("wrote {}, {:.1} MB", out.display(), out.metadata().in_file(&out)?.len() as f64 / 1e6);
    Ok(())
}

/// Whether `path` holds what an earlier `quantize` made of the same model, which can be made again.
fn is_quantized_copy(path: &Path, model: &Loaded) -> bool {
    let bytes = model.file().map_or(Storage::F32, TensorFile::storage).bytes();
    read_description(path) == Some(model.config.to_json())
        && TensorFile::open_unverified(path).is_ok_and(|file| file.storage().bytes() < bytes)
}
