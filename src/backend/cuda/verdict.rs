//! Whether the kernels gave right results on a device, remembered in the cache.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::files::write_atomically;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Every case.
    Passed,
    /// These kernels, in the cases that were run.
    Covered(BTreeSet<String>),
    /// With what was wrong.
    Failed(String),
}

/// Without a path nothing is remembered.
pub struct VerdictFile(pub Option<PathBuf>);

impl VerdictFile {
    /// A damaged file counts as none, so the device is checked again.
    pub fn read(&self) -> Option<Verdict> {
        serde_json::from_slice(&fs::read(self.0.as_ref()?).ok()?).ok()
    }

    pub fn write(&self, verdict: &Verdict) {
        let Some(path) = &self.0 else { return };
        if let Err(error) = write_atomically(path, |file| serde_json::to_writer(file, verdict).map_err(Error::new)) {
            log::warn!("cannot cache the result of the GPU's check, so each run repeats it: {error}");
        }
    }
}
