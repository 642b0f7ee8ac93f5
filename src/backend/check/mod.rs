//! One table of cases that holds a back end to the reference, behind both the tests and `spanwise check`.
//!
//! A case is a function generic over the back end. It draws its inputs from a [`Rig`], runs an operation and hands the
//! outputs back. It runs once on the reference, then on the back end in each alignment of memory.

/// Adds a case to a table. The body is compiled twice: for the reference, and for the back end under test.
macro_rules! case {
    ($table:expr, $kernel:expr, $name:expr, $limit:expr, |$rig:ident| $body:expr) => {
        $table.add($kernel, $name, $limit, |$rig| $body, |$rig| $body)
    };
}

mod activation;
mod attention;
mod convolution;
mod decoder;
mod dtypes;
mod fused;
mod gru;
mod heads;
mod linear;
mod low_precision;
mod lstm;
mod optimizer;
mod rig;
mod rows;
mod speed;
#[cfg(test)]
pub mod tests;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rig::{Alignment, Output, Rig};
use serde::Serialize;
pub use speed::time_product;

use super::reference::Reference;
use super::{Backend, Precision, Training};

/// The format to which a back end rounds the operands of its matmuls. All else is held to `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tolerance {
    F32,
    Bf16,
    F16,
    Int16,
    Int8,
}

impl From<Precision> for Tolerance {
    fn from(precision: Precision) -> Self {
        match precision {
            Precision::Auto | Precision::F32 => Self::F32,
            Precision::Bf16 => Self::Bf16,
            Precision::F16 => Self::F16,
            Precision::Int16 => Self::Int16,
            Precision::Int8 => Self::Int8,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub kernel: &'static str,
    pub case: String,
    /// The largest difference from the reference, relative to the value's size plus that typical of its output.
    /// Infinite where a case gave no answer that could be measured.
    pub error: f64,
    pub limit: f64,
    pub failure: Option<String>,
}

impl Outcome {
    pub fn passed(&self) -> bool {
        self.failure.is_none()
    }
}

/// Asked before each case, with the name of its operation, whether to run it.
pub type Wanted<'a> = &'a dyn Fn(&'static str) -> bool;

pub fn all<B: Training>(backend: &B, tolerance: Tolerance, wanted: Wanted) -> Vec<Outcome> {
    let mut table = Table { backend, tolerance, slack: 0.0, wanted, outcomes: Vec::new() };
    forward(&mut table);
    training(&mut table);
    table.outcomes
}

/// Has `check` run three cases of each operation: those a quarter, half and three quarters of the way through its list.
/// A list starts with empty inputs and ends with rare ones, and a new operation is sampled without being named here.
/// A variant that launches kernels of its own needs a name of its own.
pub fn sample(mut check: impl FnMut(Wanted) -> Vec<Outcome>) -> Vec<Outcome> {
    let seen = RefCell::new(BTreeMap::<_, usize>::new());
    let number = |name| {
        let mut seen = seen.borrow_mut();
        let count = seen.entry(name).or_default();
        std::mem::replace(count, *count + 1)
    };
    check(&|name| {
        number(name);
        false
    });
    let counts = seen.take();
    check(&|name| [1, 2, 3].map(|quarters| quarters * counts[name] / 4).contains(&number(name)))
}

/// Checks the operations in which the CPU's lower precisions differ from `f32`. int8 is for weights that never change.
pub fn low_precision<B: Training>(backend: &B, tolerance: Tolerance, wanted: Wanted) -> Vec<Outcome> {
    let mut table = Table { backend, tolerance, slack: 0.0, wanted, outcomes: Vec::new() };
    linear::forward(&mut table, tolerance);
    low_precision::cases(&mut table, tolerance);
    dtypes::matmuls(&mut table);
    if tolerance == Tolerance::Int8 {
        // Its attention is in 16 bits.
        table.tolerance = Tolerance::Bf16;
        attention::forward(&mut table);
        return table.outcomes;
    }
    linear::feed_forwards(&mut table, "feed_forward");
    linear::backward(&mut table);
    attention::forward(&mut table);
    attention::backward(&mut table);
    // No choice of inputs makes a recurrent state exact, and each step rounds it again.
    table.slack = 2.0 * tolerance.rounding_error();
    gru::forward(&mut table);
    gru::backward(&mut table);
    decoder::backward(&mut table);
    lstm::cases(&mut table);
    convolution::cases(&mut table);
    table.outcomes
}

/// A few products in each alignment, under the name of the kernel that the back end has been made to use for them.
pub fn tiled_matmuls<B: Training>(
    backend: &B,
    tolerance: Tolerance,
    wanted: Wanted,
    kernel: &'static str,
) -> Vec<Outcome> {
    let mut table = Table { backend, tolerance, slack: 0.0, wanted, outcomes: Vec::new() };
    linear::tiled(&mut table, kernel);
    table.outcomes
}

/// The cases that need only [`Backend`].
fn forward<B: Backend>(table: &mut Table<B>) {
    rows::forward(table);
    linear::forward(table, table.tolerance);
    linear::feed_forwards(table, "feed_forward");
    dtypes::casts(table);
    dtypes::norms(table);
    dtypes::matmuls(table);
    activation::forward(table);
    attention::forward(table);
    fused::forward(table);
    gru::forward(table);
    decoder::forward(table);
}

fn training<B: Training>(table: &mut Table<B>) {
    rows::backward(table);
    linear::backward(table);
    dtypes::backward(table);
    activation::backward(table);
    attention::backward(table);
    fused::backward(table);
    gru::backward(table);
    decoder::backward(table);
    lstm::cases(table);
    convolution::cases(table);
    heads::cases(table);
    optimizer::cases(table);
}

/// For operations that only move values.
const EXACT: f64 = 0.0;
/// For a few roundings and an approximated function.
const POINTWISE: f64 = 5e-6;
/// For sums of up to a few thousand terms, and recurrences.
const SUMMED: f64 = 5e-5;
/// For large inputs that cancel, which `f32` itself holds to fewer digits.
const CANCELLING: f64 = 1e-3;

struct Table<'a, B: Backend> {
    backend: &'a B,
    tolerance: Tolerance,
    /// Added to each limit, for cases whose own limits allow for no rounding.
    slack: f64,
    wanted: Wanted<'a>,
    outcomes: Vec<Outcome>,
}

impl<B: Backend> Table<'_, B> {
    fn add(
        &mut self,
        kernel: &'static str,
        name: String,
        limit: f64,
        on_reference: impl Fn(&mut Rig<Reference>),
        on_backend: impl Fn(&mut Rig<B>),
    ) {
        // Inputs that cancel would magnify the rounding past any limit that could still catch a fault.
        if (self.slack > 0.0 && limit >= CANCELLING) || !(self.wanted)(kernel) {
            return;
        }
        let limit = limit + self.slack;
        let expected = run(Rig::new(&Reference, &name, Alignment::Odd, self.tolerance), on_reference)
            .map_err(|why| format!("the reference: {why}"));
        for alignment in Alignment::ALL {
            let compared = expected.as_ref().map_err(String::clone).and_then(|expected| {
                let actual = run(Rig::new(self.backend, &name, alignment, self.tolerance), &on_backend)?;
                worst_difference(expected, &actual)
            });
            let (error, failure) = match compared {
                Ok((error, place)) => (error, (error > limit).then_some(place)),
                Err(why) => (f64::INFINITY, Some(why)),
            };
            self.outcomes.push(Outcome {
                kernel,
                case: format!("{name}, {}", alignment.name()),
                error,
                limit,
                failure,
            });
        }
    }
}

fn run<B: Backend>(mut rig: Rig<B>, case: impl Fn(&mut Rig<B>)) -> Result<Vec<Output>, String> {
    catch_unwind(AssertUnwindSafe(|| case(&mut rig))).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        format!("panicked: {}", message.unwrap_or("no message"))
    })?;
    rig.finish()
}

/// The largest error and where it lies.
fn worst_difference(expected: &[Output], actual: &[Output]) -> Result<(f64, String), String> {
    let mut worst = (0.0, String::new());
    for (expected, actual) in expected.iter().zip(actual) {
        let (name, count) = (expected.name, expected.values.len());
        if actual.values.len() != count {
            return Err(format!("{name} has {} values, not {count}", actual.values.len()));
        }
        // A value near zero is what is left of larger terms, and carries their rounding.
        let typical = (expected.values.iter().map(|x| x * x).sum::<f64>() / count as f64).sqrt().clamp(0.1, 1.0);
        for (index, (&want, &got)) in expected.values.iter().zip(&actual.values).enumerate() {
            let place = || format!("{name}[{}, {}] is {got}, not {want}", index / expected.cols, index % expected.cols);
            let error = (got - want).abs() / (want.abs() + typical);
            if !error.is_finite() {
                return Err(place());
            }
            if error > worst.0 {
                worst = (error, place());
            }
        }
    }
    Ok(worst)
}
