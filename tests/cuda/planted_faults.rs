//! The stand-in is only worth what it catches: each mistake planted in `standin/faults.*` must be reported by name.

use crate::standin::{ROOT, StandIn, succeed};

/// In the order of `Mistake` in faults.cu, after `NONE`.
const KERNEL_MISTAKES: &[(&str, &str)] = &[
    ("READ_WITHOUT_BARRIER", "race: "),
    ("OVERWRITE_WITHOUT_BARRIER", "race: "),
    ("BARRIER_SKIPPED", "not all threads reach the barrier"),
    ("BARRIERS_DIFFER", "threads diverge"),
    ("SHUFFLE_SKIPPED", "not all lanes reach"),
    ("BLOCKS_COLLIDE", "global memory that another block wrote"),
    ("READ_PAST_END", "read out of bounds in global memory"),
    ("WRITE_BEFORE_START", "write out of bounds in global memory"),
    ("SHARED_PAST_END", "read out of bounds in shared memory"),
    ("FRESH_GLOBAL", "read of global memory that was never written"),
    ("FRESH_SHARED", "read of shared memory that was never written"),
    ("NO_WAIT", "before the wait for its asynchronous copy"),
    ("WAIT_TOO_LAX", "before the wait for its asynchronous copy"),
    ("NO_COMMIT", "before the wait for its asynchronous copy"),
    ("MISALIGNED_LOAD", "misaligned access of 16 bytes"),
    ("MISALIGNED_COPY", "misaligned access of 16 bytes"),
    ("MISALIGNED_LDMATRIX", "misaligned access of 16 bytes"),
    ("NO_PROXY_FENCE", "written with no proxy fence after"),
    ("NO_WGMMA_FENCE", "no wgmma.fence before it"),
    ("NO_WGMMA_WAIT", "before the wait for its wgmma"),
    ("MISALIGNED_TILE", "a descriptor that is not of rows swizzled"),
    ("MISALIGNED_PAIR", "misaligned access of 8 bytes"),
    ("PREFETCH_PAST_END", "prefetch out of bounds"),
    ("READ_TOO_EARLY", "read of what the kernel before writes"),
    ("WRITE_TOO_EARLY", "write of global memory before the wait for the kernel before"),
    ("NEVER_FOLLOWS", "ended before the wait for the kernel before"),
    ("UNTRANSPOSED_DESCRIPTOR", "a transposed factor whose slabs do not start"),
    ("NO_BARRIER_INIT", "an mbarrier that was never initialised"),
    ("NO_INIT_FENCE", "mbarrier that was written with no proxy fence after"),
    ("NO_BOX_WAIT", "a box before the wait for its mbarrier"),
    // A trap is the kernel's own bound on its wait.
    ("WRONG_PARITY", ": trap"),
    ("TOO_FEW_BYTES", "a box before the wait for its mbarrier"),
    ("TOO_MANY_BYTES", ": trap"),
    ("UNBOUNDED_WAIT", "a wait on an mbarrier has no end"),
    ("NO_EMPTY_WAIT", "race: TMA overwrites a box"),
    ("EARLY_RELEASE", "race: TMA overwrites a box"),
    ("TOO_FEW_ARRIVALS", ": trap"),
    ("MISALIGNED_BOX", "a box that does not start where its swizzle does"),
    ("BOX_PAST_END", "write out of bounds in shared memory"),
    ("NO_MAP", "not a tensor map"),
    ("TOO_MANY_REGISTERS", "registers that no warp hands back"),
    ("HALF_GROUP_SHRINKS", "setmaxnreg"),
    ("NO_WARP_BARRIER", "shared memory that"),
    ("NO_SECOND_WARP_BARRIER", "race: "),
    ("MEMBER_READ_EARLY", "with no barrier of the cluster between"),
    ("MEMBER_OVERWRITTEN", "with no barrier of the cluster between"),
    ("MEMBER_ENDS_EARLY", "a block may end while another reads its memory"),
    ("CLUSTER_BARRIER_SKIPPED", "not all blocks reach the cluster's barrier"),
    ("RANK_OUTSIDE", "a block that is not in the cluster"),
];

const HOST_MISTAKES: &[(&str, &str)] = &[
    ("ptx", "not machine code"),
    ("other-card", "machine code for another card"),
    ("empty-grid", "a grid of 0 blocks"),
    ("too-many-threads", "a block of 2048 threads"),
    ("shared-without-opt-in", "more shared memory than was opted in to"),
    ("shared-beyond-card", "more shared memory than the card has"),
    ("argument-size", "arguments of 20 bytes"),
    ("use-after-free", "read out of bounds in global memory"),
    ("host-pointer", "is not the card's memory"),
    ("unbound-thread", "no context on the calling thread"),
    ("copy-past-end", "copy out of bounds"),
    ("no-synchronize", "wrong answer"),
    ("pinned-reused", "pinned memory was changed before the wait"),
    ("pageable-reused", "pageable memory was changed or freed"),
    ("pageable-freed", "pageable memory was changed or freed"),
    ("graph-unordered", "does not follow the last"),
    ("edge-type", "an edge that is not programmatic"),
    ("graph-template-destroyed", "not of this graph's living template"),
    ("graph-module-unloaded", "module has been unloaded"),
    ("map-past-end", "read out of bounds in global memory"),
    ("map-misaligned", "rows that do not start on 16 bytes"),
    ("map-overlapping", "rows that overlap"),
    ("map-box-too-tall", "the box is out of range"),
    ("map-in-a-block", "a block of arguments that lacks their padding"),
    ("partial-cluster", "not of whole clusters"),
    ("other-cluster-size", "not the size of cluster"),
    ("leak", "memory was leaked"),
];

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn the_stand_in_passes_a_right_program_and_names_each_mistake() {
    let standin = StandIn::get();
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("faults");
    let libraries = [standin.folder.join("libcuda.so"), standin.cuda("lib/libnvrtc.so.13")];
    succeed(standin.compiler().arg("tests/standin/faults.cpp").args(libraries).arg("-o").arg(&program));

    let command = |order: &str, mistake: &str| {
        let mut command = standin.command(&program);
        command.args([ROOT, mistake]).env("SPANWISE_STANDIN_ORDER", order);
        command
    };
    let assert_caught = |order: &str, mistake: &str, name: &str, report: &str| {
        let output = command(order, mistake).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && stderr.contains(report),
            "{name}, {order}: {}\n{stderr}",
            output.status
        );
    };
    for order in ["forward", "reverse", "shuffled"] {
        succeed(&mut command(order, "0"));
        for (number, (name, report)) in (1..).zip(KERNEL_MISTAKES) {
            assert_caught(order, &u32::to_string(&number), name, report);
        }
    }
    for (name, report) in HOST_MISTAKES {
        assert_caught("forward", name, name, report);
    }
}
