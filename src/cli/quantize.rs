//! `spanwise quantize`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::output::check_output;
use super::overwrite::{model_file, protect_file, protect_model};
use crate::checkpoint::Loaded;
use crate::checkpoint::store::{Storage, TensorFile, read_description};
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
    let out = model_file(out)?;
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
