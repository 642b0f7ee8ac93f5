//! `spanwise calibrate`.

use std::path::PathBuf;

use clap::Args;

use super::flags::{Hardware, Input, Types};
use super::output::check_output;
use super::overwrite::{model_file, protect_file, protect_model};
use crate::checkpoint::Loaded;
use crate::checkpoint::store::{Storage, TensorFile};
use crate::error::{Error, InFile, Result};
use crate::formats::read_all;
use crate::scoring::Score;
use crate::{Options, Tagger};

/// A fit to fewer entities would be mostly chance.
const LEAST_ENTITIES: usize = 20;

#[derive(Args)]
pub struct Arguments {
    /// A folder, a file or a Hugging Face name
    model: PathBuf,
    /// A labelled corpus that the model has not learned from
    #[arg(long, value_name = "FILE")]
    dev: PathBuf,
    /// The file to write, or a folder to write it in: an existing one, or a name that ends in /
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
    /// Replace another model at PATH
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    types: Types,
    #[command(flatten)]
    hardware: Hardware,
}

pub fn run(Arguments { model, dev, out, overwrite, input, types, hardware }: Arguments) -> Result<()> {
    let out = model_file(out)?;
    check_output(Some(&out), [&model, &dev])?;
    protect_model(&out, overwrite).and(protect_file(&out, overwrite))?;
    let (mut gold, mut types) = (read_all(&dev, input.options(true))?, types.map()?);
    gold.iter_mut().for_each(|document| types.apply(document));
    types.check("the corpus")?;

    let mut loaded = Loaded::open(Some(&model))?;
    loaded.config.calibration = None;
    let Hardware { device, precision, threads } = hardware;
    let mut tagged = gold.clone();
    Tagger::new(loaded.clone(), &Options { device, precision, threads, ..Options::default() })?
        .tag_documents(&mut tagged)?;
    // A type that the corpus never labels would look wrong every time.
    let labelled = crate::text::types_in(&gold);
    tagged.iter_mut().for_each(|document| document.entities.retain(|entity| labelled.contains(&entity.label)));
    let before = Score::of(&gold, &tagged).verdicts;
    let Some(calibration) = before.fit().filter(|_| before.len() >= LEAST_ENTITIES) else {
        let own = loaded.config.labels.types().join(", ");
        return Err(Error::new(format!("the model finds only {} entities of this corpus's types", before.len())).help(
            format!("it takes {LEAST_ENTITIES}; the model's types are {own}, and --rename changes the corpus's"),
        ))
        .in_file(&dev);
    };
    loaded.config.calibration = Some(calibration);
    loaded.save(&out, loaded.file().map_or(Storage::F32, TensorFile::storage))?;
    let [raw, fitted] =
        [&before, &before.under(calibration)].map(|verdicts| verdicts.calibration_error().unwrap_or(0.0));
    log::info!(
        "wrote {}; on this corpus the calibration error is {fitted:.3}, and {raw:.3} uncalibrated",
        out.display()
    );
    Ok(())
}
