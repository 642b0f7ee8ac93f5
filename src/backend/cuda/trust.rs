//! Holding a device's kernels to the reference: in full for `spanwise check`, and briefly before `auto` takes their results.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};

use super::Cuda;
use super::family::Family;
use super::tiles::Tile;
use super::verdict::Verdict;
use crate::backend::check::{self, Outcome, Wanted};
use crate::error::{Error, Result};

impl Cuda {
    /// Runs the cases of the operations that are `wanted`. Each buffer is then an allocation of its own, so that a
    /// sanitiser knows its bounds. A failure is remembered, and so is a pass of every case.
    pub fn check(mut self, wanted: Wanted) -> Vec<Outcome> {
        self.device.queue().allocate_singly();
        let is_whole = Cell::new(true);
        let outcomes = self.run_cases(&|name| {
            let runs = wanted(name);
            is_whole.set(is_whole.get() && runs);
            runs
        });
        match self.judge(&outcomes, &self) {
            Some(Verdict::Passed) if !is_whole.get() => {}
            verdict => verdict.iter().for_each(|verdict| self.verdict.write(verdict)),
        }
        outcomes
    }

    /// The device, unless it fails a short check of what every model needs, or has failed one with this driver, build and
    /// precision. From now on it gives no result until each kernel that it has launched has passed such a check.
    pub fn trusted(mut self) -> Result<Self> {
        let mut checked = match self.verdict.read() {
            Some(Verdict::Passed) => return Ok(self),
            Some(Verdict::Failed(why)) => return Err(self.refusal(&why)),
            Some(Verdict::Covered(kernels)) => kernels,
            None => BTreeSet::new(),
        };
        if checked.is_empty() {
            self.extend_check(&mut checked, true, &|name| Family::of_operation(name) == Family::default())?;
        }
        self.checked = Some(Mutex::new(checked));
        Ok(self)
    }

    /// Checks the layers of the kernels that have been launched for the first time.
    pub(super) fn check_launched(&self) -> Result<()> {
        let Some(checked) = &self.checked else { return Ok(()) };
        let mut checked = checked.lock().unwrap_or_else(PoisonError::into_inner);
        let mut unchecked = self.kernels.launched();
        let trains = || self.kernels.launched().into_iter().any(|kernel| Family::of_kernel(kernel).trains);
        // The first round is meant to do. The others are for a kernel that only rare cases launch.
        for (sampled, of_any_layer) in [(true, false), (false, false), (false, true)] {
            unchecked.retain(|kernel| !checked.contains(kernel.name));
            if unchecked.is_empty() {
                return Ok(());
            }
            let layers: Vec<_> = unchecked.iter().map(|kernel| Family::of_kernel(kernel).layer).collect();
            let trains = trains();
            let is_akin = |family: Family| layers.contains(&family.layer) && (trains || !family.trains);
            self.extend_check(&mut checked, sampled, &|name| of_any_layer || is_akin(Family::of_operation(name)))?;
        }
        match unchecked.iter().find(|kernel| !checked.contains(kernel.name)) {
            Some(kernel) => Err(Error::new(format!("no case checks the kernel {}", kernel.name))),
            None => Ok(()),
        }
    }

    /// Runs cases of the operations that are `wanted`, and adds the kernels that they launch to those that are `checked`.
    fn extend_check(&self, checked: &mut BTreeSet<String>, sampled: bool, wanted: Wanted) -> Result<()> {
        if checked.is_empty() {
            log::info!("checking the kernels on {} before their first use", self.device.properties.name);
        }
        let (mut checker, wanted) = (self.sibling(), &|name| wanted(name) && !self.tuner.has_rejected(name));
        let outcomes = match sampled {
            true => check::sample(|is_drawn| checker.run_cases(&|name| wanted(name) && is_drawn(name))),
            false => checker.run_cases(wanted),
        };
        let verdict = self.judge(&outcomes, &checker);
        let verdict = verdict.ok_or_else(|| {
            Error::out_of_memory("the GPU has too little free memory for the check of its kernels")
                .help("stop other programs that use it (nvidia-smi lists them), or use --device cpu")
        })?;
        // Another process may have found a fault meanwhile.
        if let Some(Verdict::Failed(why)) = self.verdict.read() {
            return Err(self.refusal(&why));
        }
        if let Verdict::Failed(why) = &verdict {
            self.verdict.write(&verdict);
            return Err(self.refusal(why));
        }
        checked.extend(checker.kernels.launched().iter().map(|kernel| kernel.name.to_owned()));
        self.verdict.write(&Verdict::Covered(checked.clone()));
        Ok(())
    }

    fn refusal(&self, why: &str) -> Error {
        Error::new(format!("{} failed the check of its kernels: {why}", self.device.properties.name))
            .help(format!("to check it again, run `spanwise check --device cuda --precision {}`", self.precision))
    }

    /// Every operation, and the matmuls again in each tile shape.
    fn run_cases(&mut self, wanted: Wanted) -> Vec<Outcome> {
        let tolerance = self.precision.into();
        let mut outcomes = check::all(self, tolerance, wanted);
        for tile in self.tensor_format.map(|_| Tile::on(&self.device.properties)).unwrap_or_default() {
            self.tuner.forced = Some(tile);
            outcomes.extend(check::tiled_matmuls(self, tolerance, wanted, tile.name()));
        }
        self.tuner.forced = None;
        outcomes
    }

    /// `None` if a case may have failed only because other programs hold the memory of the `checker`. The persistent
    /// tiles are checked last and nothing needs them, so the failure of one counts against that tile alone.
    fn judge(&self, outcomes: &[Outcome], checker: &Self) -> Option<Verdict> {
        let tiles = Tile::on(&self.device.properties);
        for outcome in outcomes {
            let Some(failure) = &outcome.failure else { continue };
            if checker.has_run_out_of_memory.load(Ordering::Relaxed) {
                return None;
            }
            let why = format!("{} ({}): {}", outcome.kernel, outcome.case, failure.lines().next().unwrap_or_default());
            match tiles.iter().find(|tile| tile.is_persistent() && tile.name() == outcome.kernel) {
                Some(&tile) => self.tuner.reject(tile, &why),
                None => return Some(Verdict::Failed(why)),
            }
        }
        Some(Verdict::Passed)
    }
}
