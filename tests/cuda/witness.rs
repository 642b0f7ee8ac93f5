//! An emulator and a kernel written from one misreading would agree. NVIDIA's CuTe was written from neither.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::standin::{ROOT, StandIn, succeed};

const CUTLASS: &str = "cutlass_library/source/include";

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn fragment_layouts_and_rounding_agree_with_cute() {
    let standin = StandIn::get();
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("witness");
    let mut compiler = standin.compiler();
    compiler.arg("-isystem").arg(standin.packages.join(CUTLASS)).arg("-isystem").arg(standin.cuda("include/cccl"));
    compiler.arg("tests/standin/witness.cpp").args(
        ["warp.o", "warp_group.o", "threads.o", "memory.o", "pipeline.o", "traffic.o"].map(|o| standin.folder.join(o)),
    );
    succeed(compiler.arg("-o").arg(&program));

    // A, B and C for each of two formats and for a T4; each bit of two kinds of ldmatrix; wgmma's sums, tile and
    // descriptor; the copy engine's box and swizzle.
    let places = 3 * (16 * 16 + 8 * 16 + 16 * 8) + 2 * 32 * 128 + 64 * 128 + 3 * 64 * 256 + 2 + 64 * 256 + 1;
    // A transposed tile's swizzle, source and descriptor.
    let places = places + 2 * 64 * 256 + 2;
    // A T4 rounds to bf16 in plain code.
    for card in ["90", "75"] {
        let output = succeed(Command::new(&program).env("SPANWISE_STANDIN_CARD", card));
        assert_eq!(String::from_utf8(output.stdout).unwrap().lines().last(), Some(&*format!("{places} places")));
    }
}

/// The layouts hold only for the very instructions that CuTe describes.
#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn the_kernels_use_the_instructions_that_cute_describes() {
    let standin = StandIn::get();
    let ours = fs::read_to_string(Path::new(ROOT).join("kernels/hardware.cuh")).unwrap();
    let instructions = |text: &str| -> Vec<String> {
        let is_tensor =
            |word: &&str| ["mma.sync", "ldmatrix.sync", "wgmma.mma_async"].iter().any(|start| word.starts_with(start));
        text.split(['"', ' ']).filter(is_tensor).map(String::from).collect()
    };
    let theirs = [
        ("copy_sm75.hpp", "SM75_U32x4_LDSM_N"),
        ("copy_sm75.hpp", "SM75_U16x8_LDSM_T"),
        ("mma_sm80.hpp", "SM80_16x8x16_F32BF16BF16F32_TN"),
        ("mma_sm90_gmma.hpp", "MMA_64x128x16_F32BF16BF16_SS"),
        ("mma_sm90_gmma.hpp", "MMA_64x256x16_F32BF16BF16_SS"),
        ("mma_sm75.hpp", "SM75_16x8x8_F32F16F16F32_TN"),
        ("mma_sm80.hpp", "SM80_16x8x16_F32F16F16F32_TN"),
        ("mma_sm90_gmma.hpp", "MMA_64x128x16_F32F16F16_SS"),
        ("mma_sm90_gmma.hpp", "MMA_64x256x16_F32F16F16_SS"),
    ]
    .map(|(file, name)| {
        let text = fs::read_to_string(standin.packages.join(CUTLASS).join("cute/arch").join(file)).unwrap();
        instructions(text.split_once(&format!("struct {name}")).unwrap().1).remove(0)
    });
    assert_eq!(instructions(&ours), theirs);
}

/// With the same kinds of operand in the same places. Only CUTLASS's hint for the cache is left out.
#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn the_pipeline_uses_the_instructions_that_cutlass_does() {
    let read = |file: &str| fs::read_to_string(StandIn::get().packages.join(CUTLASS).join(file)).unwrap();
    let files = [
        "cutlass/arch/barrier.h",
        "cutlass/arch/reg_reconfig.h",
        "cute/arch/copy_sm90_tma.hpp",
        "cute/arch/copy_sm90_desc.hpp",
    ];
    let theirs = files
        .map(read)
        .concat()
        .replace(".L2::cache_hint\"\n      \"", "")
        .replace("], [%2], %5;", "], [%2];")
        .replace(" P1,", " p,");
    let ours = fs::read_to_string(Path::new(ROOT).join("kernels/hardware.cuh")).unwrap();
    let unnumbered = |text: &str| {
        text.split('%').map(|part| part.trim_start_matches(char::is_numeric)).collect::<Vec<_>>().join("%")
    };
    let (ours, theirs) = (unnumbered(&ours), unnumbered(&theirs));
    let starts = ["mbarrier.", "setmaxnreg.", "cp.async.bulk.", "prefetch.tensormap", "fence.proxy."];
    let found = starts.iter().flat_map(|start| ours.match_indices(start));
    let instructions: Vec<_> = found.map(|(at, _)| ours[at..].split_inclusive(';').next().unwrap()).collect();
    assert_eq!(instructions.iter().filter(|instruction| instruction.contains("mbarrier.")).count(), 4);
    for instruction in instructions {
        assert!(theirs.contains(instruction), "CUTLASS has no {instruction}");
    }
}

/// The stand-in takes the cluster's barrier to order memory, which the forms marked `.relaxed` do not.
#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn clusters_use_the_instructions_of_cute() {
    let ours = fs::read_to_string(Path::new(ROOT).join("kernels/hardware.cuh")).unwrap();
    let theirs = fs::read_to_string(StandIn::get().packages.join(CUTLASS).join("cute/arch/cluster_sm90.hpp")).unwrap();
    // The words of a function's instruction, after so many others.
    let instruction = |text: &str, function: &str, skipped: usize| {
        let body = text.split_once(&format!(" {function}(")).unwrap().1;
        let quoted = body.split("asm").nth(1 + skipped).unwrap().split('"').nth(1).unwrap();
        quoted.trim_end_matches("\\n").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    for (function, skipped, in_cute) in [
        ("cluster_barrier", 0, "cluster_arrive"),
        ("cluster_barrier", 1, "cluster_wait"),
        ("cluster_rank", 0, "block_rank_in_cluster"),
        ("read_member", 0, "set_block_rank"),
    ] {
        assert_eq!(instruction(&ours, function, skipped), instruction(&theirs, in_cute, 0));
    }
}
