//! Runs of launches as CUDA graphs, so that a short sentence costs one launch rather than a hundred.
//!
//! Runs with the same kernels in the same order share a bucket, which holds a graph for each size that has been met. A
//! run takes the graph that is most like it, and changes the nodes whose arguments differ. Graphs are built node by
//! node and never captured, so the stream stays free for other threads.
//!
//! Steps of training are never alike, so all with the same kernels share one graph. Most of its nodes are changed while
//! the step before still runs.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ptr;

use cudarc::driver::sys::{self, CUDA_KERNEL_NODE_PARAMS as NodeParameters};
use cudarc::driver::{DriverError, result};

use super::launch::Launch;

/// A shorter run is as quickly launched kernel by kernel.
const FEWEST_LAUNCHES: usize = 8;
const MOST_GRAPHS_IN_BUCKET: usize = 128;
const MOST_BUCKETS: usize = 32;
const MOST_KINDS_OF_STEP: usize = 256;
/// An edge along which a kernel starts as soon as the one before it lets it.
const PROGRAMMATIC: sys::CUgraphEdgeData = sys::CUgraphEdgeData {
    from_port: sys::CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC as u8,
    to_port: 0,
    type_: sys::CUgraphDependencyType::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC as u8,
    reserved: [0; 5],
};

#[derive(Default)]
pub struct Graphs {
    /// Whether the card and its driver can start a kernel before the last has ended.
    overlaps: bool,
    buckets: HashMap<Vec<sys::CUfunction>, Vec<Graph>>,
    steps: HashMap<Vec<sys::CUfunction>, Option<Graph>>,
    given_up: bool,
}

struct Graph {
    /// Its nodes name those of the executable graph.
    template: sys::CUgraph,
    executable: sys::CUgraphExec,
    nodes: Vec<(sys::CUgraphNode, Launch)>,
}

impl Graphs {
    pub fn new(overlaps: bool) -> Self {
        Self { overlaps, ..Self::default() }
    }

    /// Launches the run, as one graph if its kernels have come in this order before.
    ///
    /// # Safety
    /// As for [`Launch::start`], for each launch.
    pub unsafe fn start(&mut self, run: &[Launch], is_step: bool, stream: sys::CUstream) -> Result<(), DriverError> {
        // SAFETY: the graph has just been made to equal the launches, for which the caller vouches.
        let launch = |graph: &Graph| unsafe { result::graph::launch(graph.executable, stream) };
        let graph = match run.len() < FEWEST_LAUNCHES || self.given_up {
            true => Ok(None),
            false if is_step => self.graph_for_step(run),
            false => self.graph_for(run),
        };
        match graph.and_then(|graph| graph.map(launch).transpose()) {
            Ok(Some(())) => return Ok(()),
            Ok(None) => {}
            Err(failure) => self.give_up(failure),
        }
        // SAFETY: the caller vouches for them.
        run.iter().try_for_each(|launch| unsafe { launch.start(stream) })
    }

    /// Brings the graph of a step that begins with these launches up to date with them.
    pub fn anticipate_step(&mut self, beginning: &[Launch]) {
        let kernels = kernels_of(beginning);
        let mut fitting = self.steps.iter_mut().filter(|(all, _)| all.starts_with(&kernels));
        if let Some(Err(failure)) =
            fitting.find_map(|(_, graph)| graph.as_mut()).map(|graph| graph.change_to(beginning))
        {
            self.give_up(failure);
        }
    }

    fn give_up(&mut self, DriverError(code): DriverError) {
        log::warn!("kernels are launched one by one from now on, since the driver refuses a graph: {code:?}");
        *self = Self { given_up: true, ..Self::default() };
    }

    fn graph_for_step(&mut self, run: &[Launch]) -> Result<Option<&Graph>, DriverError> {
        if self.steps.len() > MOST_KINDS_OF_STEP {
            self.steps.clear();
        }
        let graph = match self.steps.entry(kernels_of(run)) {
            Entry::Vacant(entry) => return Ok(entry.insert(None).as_ref()),
            Entry::Occupied(entry) => entry.into_mut(),
        };
        match graph {
            Some(graph) => graph.change_to(run)?,
            None => *graph = Some(Graph::new(run, self.overlaps)?),
        }
        Ok(graph.as_ref())
    }

    fn graph_for(&mut self, run: &[Launch]) -> Result<Option<&Graph>, DriverError> {
        let kernels = kernels_of(run);
        if !self.buckets.contains_key(&kernels) {
            if self.buckets.len() == MOST_BUCKETS {
                self.buckets.clear();
            }
            self.buckets.insert(kernels, Vec::new());
            return Ok(None);
        }
        let bucket = self.buckets.get_mut(&kernels).expect("it has just been found");
        let too_many = run.len() / 4 + 1;
        let changes =
            |graph: &Graph| graph.nodes.iter().zip(run).filter(|((_, then), now)| then != *now).take(too_many).count();
        match bucket.iter().map(changes).zip(0..).min() {
            Some((changes, nearest)) if changes < too_many || bucket.len() == MOST_GRAPHS_IN_BUCKET => {
                bucket[nearest].change_to(run)?;
                Ok(Some(&bucket[nearest]))
            }
            _ => {
                bucket.push(Graph::new(run, self.overlaps)?);
                Ok(bucket.last())
            }
        }
    }
}

impl Graph {
    fn new(run: &[Launch], overlaps: bool) -> Result<Self, DriverError> {
        let mut graph = Self { template: ptr::null_mut(), executable: ptr::null_mut(), nodes: Vec::new() };
        // SAFETY: every pointer is to a live value, and the driver copies the arguments.
        unsafe {
            sys::cuGraphCreate(&mut graph.template, 0).result()?;
            for launch in run {
                let (mut node, previous) = (ptr::null_mut(), graph.nodes.last());
                let overlapped = previous.filter(|(_, earlier)| overlaps && launch.overlaps(earlier));
                let awaited = previous.filter(|_| overlapped.is_none()).map(|(node, _)| node);
                let (after, count) = (awaited.map_or(ptr::null(), ptr::from_ref), awaited.iter().len());
                as_node(launch, |wanted| {
                    sys::cuGraphAddKernelNode_v2(&mut node, graph.template, after, count, wanted)
                })?;
                if let Some((earlier, _)) = overlapped {
                    sys::cuGraphAddDependencies_v2(graph.template, earlier, &node, &PROGRAMMATIC, 1).result()?;
                }
                graph.nodes.push((node, launch.clone()));
            }
            sys::cuGraphInstantiateWithFlags(&mut graph.executable, graph.template, 0).result()?;
        }
        Ok(graph)
    }

    fn change_to(&mut self, run: &[Launch]) -> Result<(), DriverError> {
        for ((node, then), now) in self.nodes.iter_mut().zip(run).filter(|((_, then), now)| then != *now) {
            // SAFETY: the node is of this graph's template. Launches that are under way keep their old arguments.
            as_node(now, |wanted| unsafe { sys::cuGraphExecKernelNodeSetParams_v2(self.executable, *node, wanted) })?;
            then.clone_from(now);
        }
        Ok(())
    }
}

fn kernels_of(run: &[Launch]) -> Vec<sys::CUfunction> {
    run.iter().map(|launch| launch.function).collect()
}

fn as_node(launch: &Launch, call: impl FnOnce(&NodeParameters) -> sys::CUresult) -> Result<(), DriverError> {
    launch.with_arguments(|list, extra| {
        call(&NodeParameters {
            func: launch.function,
            gridDimX: launch.blocks,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: launch.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: launch.shared_bytes,
            kernelParams: list,
            extra,
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        })
    })
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: both are ours, and the driver keeps a graph that is running until it ends.
        unsafe {
            if !self.executable.is_null() {
                let _ = result::graph::exec_destroy(self.executable);
            }
            if !self.template.is_null() {
                let _ = result::graph::destroy(self.template);
            }
        }
    }
}
