//! `spanwise check`.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::{self, Display};

use clap::Args;
use serde::Serialize;

use super::flags::{Hardware, Report};
use crate::backend::check::{self, Outcome, Tolerance, Wanted};
use crate::backend::cpu::Cpu;
use crate::backend::{Backend, Precision};
use crate::device::Opened;
use crate::error::{Error, Result};

#[derive(Args)]
pub struct Arguments {
    /// Check only these, named as in the table; on a GPU one kernel's fault fails all that follow it [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    kernel: Vec<String>,
    /// Check nothing, but name the kernels that this device has in this precision
    #[arg(long, conflicts_with_all = ["kernel", "time_product"])]
    list: bool,
    /// Check nothing, but time one product of N × N matrices
    #[arg(long, value_name = "N", conflicts_with = "kernel", value_parser = clap::value_parser!(u16).range(1..=16384))]
    time_product: Option<u16>,
    #[command(flatten)]
    hardware: Hardware,
    #[command(flatten)]
    report: Report,
}

#[derive(Serialize)]
struct Checked {
    device: String,
    passed: usize,
    failed: usize,
    cases: Vec<Outcome>,
}

#[derive(Serialize)]
struct Names(BTreeSet<&'static str>);

pub fn run(Arguments { kernel, list, time_product, hardware, report }: Arguments) -> Result<()> {
    report.check([])?;
    let precision = hardware.precision.unwrap_or_default();
    let opened = hardware.device.open_unchecked(precision, hardware.threads)?;
    if let Some(size) = time_product.map(usize::from) {
        return report.print(&match opened {
            Opened::Cpu(cpu) => check::time_product(&cpu, size)?,
            #[cfg(feature = "cuda")]
            Opened::Cuda(cuda) => check::time_product(&cuda, size)?,
        });
    }
    let known = RefCell::new(BTreeSet::new());
    let wanted = |name: &'static str| {
        known.borrow_mut().insert(name);
        !list && (kernel.is_empty() || kernel.iter().any(|chosen| chosen == name))
    };
    let (device, cases) = match opened {
        Opened::Cpu(cpu) => check_cpu(cpu, precision, &wanted),
        #[cfg(feature = "cuda")]
        Opened::Cuda(cuda) => (cuda.name(), cuda.check(&wanted)),
    };
    let known = known.into_inner();
    if list {
        return report.print(&Names(known));
    }
    if let Some(unknown) = kernel.iter().find(|name| !known.contains(name.as_str())) {
        return Err(Error::usage(format!("there is no kernel {unknown:?}")).help("--list names them all"));
    }
    let failed = cases.iter().filter(|case| !case.passed()).count();
    report.print(&Checked { device, passed: cases.len() - failed, failed, cases })?;
    if failed > 0 { Err(Error::new(format!("{failed} cases disagree with the reference"))) } else { Ok(()) }
}

/// Under `auto` a model meets the kernels of f32, of 16 bits, and for the embedded model those of int8.
fn check_cpu(mut cpu: Cpu, asked: Precision, wanted: Wanted) -> (String, Vec<Outcome>) {
    let mut precisions =
        if asked == Precision::Auto { vec![Precision::F32, cpu.precision(), Precision::Int8] } else { vec![asked] };
    precisions.dedup();
    let all = Vec::from_iter(precisions.iter().map(Precision::to_string)).join(", ");
    let (name, mut outcomes) =
        (cpu.name().replacen(&format!(", {},", cpu.precision()), &format!(", {all},"), 1), Vec::new());
    for precision in precisions {
        cpu = cpu.in_precision(precision);
        let cases = match precision {
            Precision::F32 => check::all(&cpu, Tolerance::F32, wanted),
            _ => check::low_precision(&cpu, precision.into(), wanted),
        };
        outcomes.extend(cases.into_iter().map(|case| Outcome { case: format!("{}, {precision}", case.case), ..case }));
    }
    (name, outcomes)
}

impl Display for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().copied()).join("\n"))
    }
}

impl Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\n{:28} {:>6} {:>7} {:>12}", self.device, "kernel", "cases", "failed", "worst error")?;
        let mut by_kernel: Vec<&Outcome> = self.cases.iter().collect();
        by_kernel.sort_by_key(|case| case.kernel);
        for cases in by_kernel.chunk_by(|a, b| a.kernel == b.kernel) {
            let failed = cases.iter().filter(|case| !case.passed()).count();
            let worst = cases.iter().map(|case| case.error).fold(0.0, f64::max);
            writeln!(f, "{:28} {:>6} {failed:>7} {worst:>12.1e}", cases[0].kernel, cases.len())?;
        }
        for Outcome { kernel, case, failure, .. } in &self.cases {
            failure.iter().try_for_each(|failure| writeln!(f, "FAILED {kernel} ({case}): {failure}"))?;
        }
        write!(f, "\n{} passed, {} failed", self.passed, self.failed)
    }
}
