//! Scoring predictions against gold entities, and saying how sure a score is.

mod calibration;
mod concepts;
mod confusion;
mod counts;
mod error_page;
mod nesting;
mod report;
mod resampling;
mod score;

pub use counts::Counts;
pub use error_page::ErrorPage;
pub use report::Scores;
pub use resampling::Resampling;
pub use score::Score;

#[cfg(test)]
mod tests;
