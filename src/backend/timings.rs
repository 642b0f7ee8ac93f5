//! Time by kernel, for `spanwise bench`.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

#[derive(Default)]
pub struct Timings {
    recording: AtomicBool,
    kernels: Mutex<BTreeMap<&'static str, KernelTime>>,
}

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct KernelTime {
    pub kernel: &'static str,
    pub calls: usize,
    pub seconds: f64,
}

impl Timings {
    pub fn time(&self, kernel: &'static str, run: impl FnOnce()) {
        let start = self.recording.load(Relaxed).then(Instant::now);
        run();
        if let Some(start) = start {
            let seconds = start.elapsed().as_secs_f64();
            let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
            let total = kernels.entry(kernel).or_insert(KernelTime { kernel, calls: 0, seconds: 0.0 });
            total.calls += 1;
            total.seconds += seconds;
        }
    }

    pub fn start(&self) {
        self.recording.store(true, Relaxed);
    }

    /// What ran since `start`, the costliest first.
    pub fn stop(&self) -> Vec<KernelTime> {
        self.recording.store(false, Relaxed);
        let kernels = std::mem::take(&mut *self.kernels.lock().unwrap_or_else(PoisonError::into_inner));
        let mut kernels: Vec<_> = kernels.into_values().collect();
        kernels.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        kernels
    }
}
