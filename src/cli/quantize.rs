//! `spanwise quantize`.

use std::path::PathBuf;

use clap::Args;

use crate::error::{InFile, Result};
use crate::model::store::Storage;
use crate::model::{Loaded, MODEL_FILE};

#[derive(Args)]
pub struct Arguments {
    /// A folder, a file or a Hugging Face name
    model: PathBuf,
    /// The file to write, or an existing folder to write it in
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
}

pub fn run(Arguments { model, out }: Arguments) -> Result<()> {
    let out = if out.is_dir() { out.join(MODEL_FILE) } else { out };
    Loaded::open(Some(&model))?.save(&out, Storage::Int8)?;
    log::info!("wrote {}, {:.1} MB", out.display(), out.metadata().in_file(&out)?.len() as f64 / 1e6);
    Ok(())
}
