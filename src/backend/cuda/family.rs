//! Kernels that a model needs together, so that they are compiled side by side and checked at one time.

use super::sources::Kernel;

/// A file of kernels, or an operation of the check, is of the first layer whose words its name holds. Every model needs
/// the rest. A name that is sorted wrongly costs only time: a kernel is compiled and checked when it is used.
const LAYERS: [&[&str]; 7] = [
    &["decoder"],
    &["attention", "relative", "rota"],
    &["gru"],
    &["lstm"],
    &["convol", "rectifier"],
    &["crf"],
    &["span"],
];
/// In the names of the kernels and operations that tagging does not need.
const TRAINING: [&str; 8] = ["backward", "gradient", "_by_", "loss", "adam", "sum_squares", "sum_rows", "scatter"];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Family {
    pub layer: Option<usize>,
    pub trains: bool,
}

impl Family {
    pub fn of_kernel(kernel: &Kernel) -> Self {
        Self { layer: Self::of_operation(kernel.file).layer, ..Self::of_operation(kernel.name) }
    }

    pub fn of_operation(name: &str) -> Self {
        let holds = |words: &[&str]| words.iter().any(|word| name.contains(word));
        Self { layer: LAYERS.into_iter().position(holds), trains: holds(&TRAINING) }
    }
}
