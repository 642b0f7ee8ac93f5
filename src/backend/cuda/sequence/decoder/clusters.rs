//! Passes as decoder_cluster.cuh takes them: whether they fit in clusters, and which sequences each cluster walks.

use std::ffi::CStr;

use super::super::packed::{BLOCK, Batch, Packed, Pass};
use super::views::{PassViews, Runs, mixed_cols};
use crate::backend::DecoderPass;
use crate::backend::cuda::Cuda;
use crate::backend::cuda::launch::{Grid, WARP};
use crate::backend::cuda::memory::{Address, Buffer};
use crate::error::Result;

const MEMBERS: usize = 8;
const SLOTS: usize = 8;
/// A step of a narrower decoder is shorter than the cluster's two barriers.
const FEWEST_UNITS: usize = 64;

#[repr(C)]
struct ClusterArgs<Run> {
    runs: Runs<Run>,
    groups: Address,
}

pub struct ClusterPlan {
    kernel: &'static CStr,
    grid: Grid,
    pub batch: Batch,
    /// For each pass, a member's part of its weight.
    weights: Vec<Packed>,
    groups: Buffer<u32>,
}

/// What a member takes from shared memory in one pass, in floats.
struct MemberSizes {
    weight: Packed,
    fixed: usize,
    each_position: usize,
}

impl MemberSizes {
    fn new(cuda: &Cuda, pass: DecoderPass<Cuda>, chooses: bool, phase: Pass) -> Option<Self> {
        let shares = [pass.units(), pass.labels(), mixed_cols(pass)? - pass.labels()].map(|all| all.div_ceil(MEMBERS));
        let [units, labels, rest] = shares;
        if pass.units() < FEWEST_UNITS || shares.iter().any(|&share| share > WARP) {
            return None;
        }
        let [key, value] = [units, 3 * units + labels + rest].map(|cols| cols.next_multiple_of(4));
        let rows = key + 3 * units + if chooses { labels } else { 0 };
        let weight =
            Packed::in_block(cuda, if phase == Pass::Forward { [rows, pass.units()] } else { [pass.units(), rows] });
        // Beside the vectors, a slot has a start, a length, a best label with its score, and the label before.
        let each_slot = value + weight.operand() + weight.product() + WARP + 5;
        // A position has four numbers beside its key and value. Each kind is rounded up to whole quads.
        let fixed = weight.floats() + SLOTS * each_slot + WARP + 4 * 3;
        Some(Self { weight, fixed, each_position: (key | 4) + (value | 4) + 4 })
    }
}

impl ClusterPlan {
    /// Nothing if the passes, each with whether it chooses labels, are better left to single blocks.
    pub fn new(cuda: &Cuda, passes: &[(DecoderPass<Cuda>, bool)], phase: Pass) -> Result<Option<Self>> {
        let sizes = passes.iter().map(|&(pass, chooses)| MemberSizes::new(cuda, pass, chooses, phase));
        let Some(sizes) = sizes.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let (sequences, shared_bytes) = (passes[0].0.sequences, cuda.device.properties.shared_bytes);
        let room =
            |sizes: &MemberSizes| (shared_bytes / size_of::<f32>()).saturating_sub(sizes.fixed) / sizes.each_position;
        let positions = sizes.iter().map(room).fold(BLOCK, usize::min);
        if sequences.rows() == 0 || sequences.longest() > positions {
            return Ok(None);
        }
        let kernel = if phase == Pass::Forward { c"decoder_cluster" } else { c"decoder_cluster_backward" };
        let at_once = cuda.kernels.clusters_at_once(kernel, Grid { blocks: MEMBERS, threads: BLOCK, shared_bytes })?;
        let lengths: Vec<_> = sequences.ranges().map(|rows| rows.len()).collect();
        let Some(groups) = groups(&lengths, positions, passes.len(), at_once) else { return Ok(None) };
        let rows_of = |ends: &[u32]| lengths[ends[0] as usize..ends[1] as usize].iter().sum();
        let fullest: usize = groups.windows(2).map(rows_of).max().unwrap_or(0);
        let floats = sizes.iter().map(|sizes| sizes.fixed + fullest * sizes.each_position).max().unwrap_or(0);
        let blocks = (groups.len() - 1) * passes.len() * MEMBERS;
        Ok(Some(Self {
            kernel,
            grid: Grid { blocks, threads: BLOCK, shared_bytes: floats * size_of::<f32>() },
            batch: Batch::new(sequences, SLOTS)?,
            weights: sizes.iter().map(|sizes| sizes.weight).collect(),
            groups: Buffer::from_host(&cuda.device, &groups)?,
        }))
    }

    /// # Safety
    /// `runs` must be those of the plan's passes and phase.
    pub unsafe fn launch<Run>(
        &self,
        cuda: &Cuda,
        mut runs: Runs<Run>,
        pass: fn(&mut Run) -> &mut PassViews,
    ) -> Result<()> {
        for (run, &weight) in runs.list.iter_mut().map(pass).zip(&self.weights) {
            (run.batch, run.weight) = (self.batch, weight);
        }
        // SAFETY: every group fits in shared memory, and their list is freed in stream order.
        unsafe { cuda.kernels.launch(self.kernel, self.grid, ClusterArgs { runs, groups: self.groups.address()? }) }
    }
}

/// The first sequence of each group, and then their number. A step's time grows with a group's positions, so the groups
/// are as small as they can be without one more wave of clusters.
fn groups(lengths: &[usize], positions: usize, passes: usize, at_once: usize) -> Option<Vec<u32>> {
    let of_at_most = |slots: usize| {
        let (mut firsts, mut taken) = (Vec::new(), (slots, 0));
        for (index, length) in (0..).zip(lengths) {
            if taken.0 == slots || taken.1 + length > positions {
                firsts.push(index);
                taken = (0, 0);
            }
            taken = (taken.0 + 1, taken.1 + length);
        }
        firsts.push(lengths.len() as u32);
        firsts
    };
    let waves = |firsts: &Vec<u32>| ((firsts.len() - 1) * passes).div_ceil(at_once);
    let fullest = Some(of_at_most(SLOTS)).filter(|_| at_once > 0)?;
    // Many waves of nearly empty clusters lose to a block for each sequence.
    if waves(&fullest) > 2 && lengths.len() < SLOTS / 2 * (fullest.len() - 1) {
        return None;
    }
    (1..=SLOTS).map(of_at_most).find(|firsts| waves(firsts) == waves(&fullest))
}

#[cfg(test)]
mod tests {
    use super::groups;

    #[test]
    fn groups_fit_and_are_spread_over_whole_waves() {
        let sizes = |lengths: &[usize], passes, at_once| {
            groups(lengths, 240, passes, at_once).map(|firsts| firsts.windows(2).map(|two| two[1] - two[0]).collect())
        };
        assert_eq!(sizes(&[30; 3], 1, 15), Some(vec![1; 3]));
        assert_eq!(sizes(&[30; 32], 3, 15), Some(vec![7, 7, 7, 7, 4]));
        assert_eq!(sizes(&[45; 32], 3, 15), Some(vec![4; 8]));
        assert_eq!(sizes(&[200, 41, 0, 9, 190], 1, 1), Some(vec![1, 4]));
        assert_eq!(sizes(&[200; 32], 3, 15), None);
        assert_eq!(sizes(&[30], 1, 0), None);
    }
}
