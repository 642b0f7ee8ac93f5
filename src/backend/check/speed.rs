//! The time of one large matmul, to set beside a vendor's library.

use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::backend::random::Random;
use crate::backend::{Activation, Backend, Epilogue, Mat, Matrix, Role, Shape, Weight};
use crate::error::Result;

/// Enough products between two waits to hide the wait itself.
const IN_A_ROUND: u32 = 8;
const LEAST_TIME: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct ProductTime {
    device: String,
    size: usize,
    seconds: f64,
}

/// A dense layer of `size` rows, inputs and outputs, with its weight prepared. It reads and writes the format of a
/// transformer's products, which is 16 bits on a GPU and f32 on a CPU.
pub fn time_product<B: Backend>(backend: &B, size: usize) -> Result<ProductTime> {
    let [floats, weights] = [0, 1].map(Random::new).map(|random| {
        let values: Vec<f32> = (0..size * size).map(|index| random.signed(index)).collect();
        Matrix::from_host(backend, size, size, &values)
    });
    let activation = Activation { role: Role::Product, rows: size, cols: size, training: false };
    let ([mut x, mut out], prepared) =
        ([activation; 2].map(|wanted| backend.activation(wanted)), B::Prepared::default());
    backend.cast(floats.view(), x.view_mut());
    let weight = Weight { values: weights.view(), prepared: Some(&prepared) };
    let mut round = || -> Result<Duration> {
        let start = Instant::now();
        (0..IN_A_ROUND).for_each(|_| backend.linear(x.view(), weight, Epilogue::Set, out.view_mut()));
        // Any download waits for all the work before it.
        backend.download(Mat { data: &floats.data, shape: Shape::dense(0, 1, 1) })?;
        Ok(start.elapsed())
    };
    round()?;
    let mut times = Vec::new();
    while times.iter().sum::<Duration>() < LEAST_TIME {
        times.push(round()?);
    }
    times.sort();
    Ok(ProductTime { device: backend.name(), size, seconds: (times[times.len() / 2] / IN_A_ROUND).as_secs_f64() })
}

impl Display for ProductTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, size, seconds } = self;
        let gflops = 2e-9 * (*size as f64).powi(3) / seconds;
        write!(f, "{device}\n\na product of {size} × {size} matrices: {:.3} ms, {gflops:.0} GFLOP/s", 1e3 * seconds)
    }
}
