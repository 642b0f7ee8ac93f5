//! Training: settings, the loop, the optimiser and its schedule, and checkpoints.

mod average;
mod batches;
mod byte_windows;
mod choices;
mod corpus;
mod epochs;
mod examples;
mod fingerprints;
mod from_scratch;
mod hold_out;
mod learner;
mod optimiser;
mod presets;
mod progress;
mod run;
mod run_folder;
mod saver;
mod schedule;
mod settings;
mod soft_labels;
mod teachers;
mod trainer;
mod unlearnable;
mod verdict;
mod warm_start;
mod weight_transfer;

#[cfg(test)]
pub use batches::Minibatch;
pub use batches::{batches, goes_by_length};
pub use examples::{Example, Examples, annotate};
pub use learner::{Learner, Step};
pub use presets::{PRESETS, SettingsTable};
pub use progress::{Progress, Trained};
pub use run_folder::{LABELS_FILE, REPLACED_FILE};
pub use settings::TrainSettings;
pub use trainer::Trainer;
