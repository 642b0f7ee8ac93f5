//! Scoring predictions against gold entities, and saying how sure a score is.

mod counts;
mod nesting;
mod report;
mod resampling;
mod score;

pub use report::ScoreReport;
pub use resampling::Resampling;
pub use score::Score;

#[cfg(test)]
mod tests;
