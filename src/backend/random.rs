//! Randomness as a hash of counters: every device draws the same values, and nothing needs storing to draw them again.

/// A point in a tree of independent streams, such as seed → step → layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(0).child(seed)
    }

    /// The stream numbered `index` below this one, by SplitMix64's mixing function.
    pub fn child(self, index: u64) -> Self {
        let mut x = self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        Self(x ^ (x >> 31))
    }

    /// The stream called `name` below this one.
    pub fn named(self, name: &str) -> Self {
        name.bytes().fold(self, |stream, byte| stream.child(byte.into()))
    }

    pub fn bits(self, index: usize) -> u64 {
        self.child(index as u64).0
    }

    /// Uniform in `[0, 1)`.
    pub fn unit(self, index: usize) -> f32 {
        (self.bits(index) >> 40) as f32 / (1 << 24) as f32
    }

    /// Uniform in `[−1, 1)`.
    pub fn signed(self, index: usize) -> f32 {
        2.0 * self.unit(index) - 1.0
    }

    /// Uniform in `0..bound`.
    pub fn below(self, index: usize, bound: usize) -> usize {
        ((u128::from(self.bits(index)) * bound as u128) >> 64) as usize
    }
}

/// A dropout mask that is never stored.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    pub key: u32,
    /// A value is dropped if its hash is below this.
    pub threshold: u32,
    /// What the values that stay are multiplied by.
    pub scale: f32,
}

impl Dropout {
    pub fn new(random: Random, rate: f32) -> Self {
        Self { key: random.0 as u32, threshold: (f64::from(rate) * 2f64.powi(32)) as u32, scale: 1.0 / (1.0 - rate) }
    }

    /// 0 or `scale`. Indices wrap at 2³²; the hash keeps to 32 bits so that it vectorises.
    #[inline(always)]
    pub fn factor(self, index: usize) -> f32 {
        let mut x = (index as u32).wrapping_mul(0x9E37_79B1) ^ self.key;
        x = (x ^ (x >> 16)).wrapping_mul(0x85EB_CA6B);
        x = (x ^ (x >> 13)).wrapping_mul(0xC2B2_AE35);
        if x ^ (x >> 16) < self.threshold { 0.0 } else { self.scale }
    }
}
