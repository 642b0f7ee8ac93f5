//! A speed, with its table of time by kernel.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::backend::KernelTime;
use crate::backend::cpu::Peak;

#[derive(Serialize)]
pub struct Speed {
    words_per_second: f64,
    passes: usize,
    /// Of all passes together.
    seconds: f64,
    /// The kernels' operations, in any precision, over all the time.
    gflops: Option<f64>,
    share_of_peak_arithmetic: Option<f64>,
    kernels: Vec<Kernel>,
}

#[derive(Serialize)]
struct Kernel {
    #[serde(flatten)]
    time: KernelTime,
    share_of_peak_arithmetic: Option<f64>,
    share_of_peak_bandwidth: Option<f64>,
}

impl Speed {
    pub fn new(words: usize, passes: usize, seconds: f64, times: Vec<KernelTime>) -> Self {
        let operations: f64 =
            times.iter().map(|KernelTime { work, .. }| work.flops + work.half_operations + work.int8_operations).sum();
        let kernel = |time| Kernel { time, share_of_peak_arithmetic: None, share_of_peak_bandwidth: None };
        Self {
            words_per_second: (passes * words) as f64 / seconds,
            passes,
            seconds,
            gflops: (!times.is_empty()).then_some(operations / seconds / 1e9),
            share_of_peak_arithmetic: None,
            kernels: times.into_iter().map(kernel).collect(),
        }
    }

    pub fn has_kernels(&self) -> bool {
        !self.kernels.is_empty()
    }

    /// A share is the time that the work would take at the peak, over the time that it took.
    pub fn compare_with(&mut self, peak: Peak) {
        let mut total = 0.0;
        for Kernel { time, share_of_peak_arithmetic, share_of_peak_bandwidth } in &mut self.kernels {
            let narrow = time.work.half_operations / peak.half_gops + time.work.int8_operations / peak.int8_gops;
            let least = (time.work.flops / peak.gflops + narrow) / 1e9;
            *share_of_peak_arithmetic = (least > 0.0).then_some(least / time.seconds);
            *share_of_peak_bandwidth = Some(time.work.bytes / 1e9 / peak.gigabytes_per_second / time.seconds);
            total += least;
        }
        self.share_of_peak_arithmetic = Some(total / self.seconds);
    }
}

fn percent(share: Option<f64>) -> String {
    share.map(|share| format!("{:.1}%", 100.0 * share)).unwrap_or_default()
}

impl Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} words/s", self.words_per_second)?;
        if !self.has_kernels() {
            return writeln!(f);
        }
        if self.share_of_peak_arithmetic.is_some() {
            write!(f, ", {} of the peak arithmetic", percent(self.share_of_peak_arithmetic))?;
        }
        let mut row = |kernel: &str, [calls, ms, time, arithmetic, bandwidth]: [String; 5]| {
            let row = format!("  {kernel:24} {calls:>8} {ms:>10} {time:>7} {arithmetic:>11} {bandwidth:>10}");
            write!(f, "\n{}", row.trim_end())
        };
        row("kernel", ["calls", "ms", "time", "arithmetic", "bandwidth"].map(String::from))?;
        let spent = |seconds: f64| (format!("{:.1}", 1e3 * seconds), percent(Some(seconds / self.seconds)));
        for Kernel { time, share_of_peak_arithmetic, share_of_peak_bandwidth } in &self.kernels {
            let ((ms, share), calls) = (spent(time.seconds), time.calls.to_string());
            row(
                time.kernel,
                [calls, ms, share, percent(*share_of_peak_arithmetic), percent(*share_of_peak_bandwidth)],
            )?;
        }
        let (ms, share) = spent(self.seconds - self.kernels.iter().map(|kernel| kernel.time.seconds).sum::<f64>());
        row("outside the kernels", [String::new(), ms, share, String::new(), String::new()])?;
        writeln!(f)
    }
}
