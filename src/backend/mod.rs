//! The operations that models are built from, and the back ends that run them. Each operation is a layer's whole job,
//! so a back end fuses as it likes.

pub mod check;
mod constraints;
pub mod cpu;
#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
pub mod cuda;
mod dtype;
mod health;
mod ops;
mod precision;
pub mod random;
pub mod reference;
mod sequences;
mod stored;
mod tensor;
mod timings;

pub use constraints::{Constraints, TILE};
pub use dtype::{DType, HALF_ALIGNMENT, Typed};
pub use health::Health;
pub use ops::*;
pub use precision::Precision;
pub use random::Dropout;
pub use sequences::Sequences;
pub use stored::{SharedFloats, Stored};
pub use tensor::{Mat, MatMut, Matrix, Shape};
pub use timings::{KernelTime, Timings, Work};
