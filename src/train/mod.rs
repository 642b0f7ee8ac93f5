//! Training: settings, the loop, the optimiser and its schedule, and checkpoints.

mod examples;
mod folder;
mod learner;
mod optimiser;
mod presets;
mod progress;
mod run;
mod schedule;
mod settings;
mod trainer;

pub use examples::Example;
pub use learner::Learner;
pub use presets::{PRESETS, SettingsTable};
pub use progress::{Progress, Trained};
pub use settings::TrainSettings;
pub use trainer::Trainer;
