//! The most that this machine's threads can compute and read, measured.

use std::hint::black_box;
use std::time::Instant;

use serde::Serialize;

use super::Cpu;
use super::arena::Block;
use super::simd::math::dot;
use super::simd::{Dots, MAX_LANES, Narrow, Vector, with_dots, with_simd};

const TURNS: usize = 1 << 22;
/// Far more than a cache holds.
const STREAMED_VALUES: usize = 1 << 26;
const TRIALS: usize = 5;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Peak {
    pub gflops: f64,
    pub int8_gops: f64,
    /// In bf16 or int16, whichever the back end uses.
    pub half_gops: f64,
    pub gigabytes_per_second: f64,
}

impl Cpu {
    pub fn measure_peak(&self) -> Peak {
        let threads = self.pool.threads();
        let on_each_thread = |work: &(dyn Fn(usize) -> usize + Sync)| {
            let trial = |_| {
                let (start, mut amounts) = (Instant::now(), vec![0; threads]);
                self.pool.for_each(amounts.iter_mut().enumerate(), |(index, amount)| *amount = work(index));
                amounts.iter().sum::<usize>() as f64 / start.elapsed().as_secs_f64() / 1e9
            };
            (0..TRIALS).map(trial).fold(0.0, f64::max)
        };
        let (mut memory, share) = (Block::lasting(STREAMED_VALUES), STREAMED_VALUES / threads);
        self.pool.for_each(memory.chunks_mut(share), |part| part.fill(1.0));
        let half = self.mixed().or(self.isa.fastest_16_bits()).unwrap_or(Narrow::Int16);
        Peak {
            gflops: on_each_thread(&|_| with_simd!(self.isa, multiply_floats())),
            int8_gops: on_each_thread(&|_| with_dots!(self.isa, Narrow::Int8, multiply_codes())),
            half_gops: on_each_thread(&|_| with_dots!(self.isa, half, multiply_codes())),
            gigabytes_per_second: on_each_thread(&|index| {
                let (first, second) = memory[index * share..][..share / 2 * 2].split_at(share / 2);
                black_box(with_simd!(self.isa, dot(first, second)));
                share * size_of::<f32>()
            }),
        }
    }
}

/// Returns the operations done. There are enough independent sums to hide an instruction's latency.
#[inline(always)]
fn multiply_floats<V: Vector>() -> usize {
    if V::REGISTERS >= 32 { multiply_add::<V, 24>() } else { multiply_add::<V, 12>() }
}

#[inline(always)]
fn multiply_add<V: Vector, const SUMS: usize>() -> usize {
    let (mut sums, factor) = (black_box([V::splat(1.0); SUMS]), V::splat(black_box(0.0)));
    for _ in 0..TURNS {
        for sum in &mut sums {
            // The product must depend on the sum, or plain code would take it out of the loop.
            *sum = sum.mul_add(factor, *sum);
        }
    }
    black_box(&{ sums });
    2 * TURNS * SUMS * V::LANES
}

/// The operands change at each turn, or the compiler would take the products out of the loop.
#[inline(always)]
fn multiply_codes<D: Dots>() -> usize {
    const SUMS: usize = 12;
    let words = black_box([0.0; 256 + 2 * MAX_LANES]);
    // SAFETY: each read starts within the first 256 words, which two registers follow.
    unsafe {
        let mut sums = [[D::read(words.as_ptr()); 2]; SUMS / 2];
        for turn in 0..TURNS {
            let at = words.as_ptr().add(turn * MAX_LANES % 256);
            let weights = [D::read(at), D::read(at.add(MAX_LANES))];
            for (row, sums) in sums.iter_mut().enumerate() {
                *sums = D::add_to_both(*sums, weights, D::splat(at.add(row)));
            }
        }
        black_box(&{ sums });
    }
    2 * D::FORMAT.per_word() * TURNS * SUMS * D::Floats::LANES
}

/// The most memory that this program has held, in bytes, where the system tells.
#[cfg(not(target_vendor = "apple"))]
pub fn peak_memory() -> Option<u64> {
    // Linux's `getrusage` would count the parent's memory from before `exec`.
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(1024 * kilobytes.trim().parse::<u64>().ok()?)
}

#[cfg(target_vendor = "apple")]
pub fn peak_memory() -> Option<u64> {
    // SAFETY: the structure is plain numbers, and the call only fills it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_SELF, &mut usage) == 0).then_some(usage.ru_maxrss as u64)
    }
}
