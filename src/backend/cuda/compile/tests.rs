//! What the real NVRTC makes of the kernels. Only those are compiled that the tests' cache lacks.

use std::fs;
use std::process::Command;

use super::Build;
use crate::backend::cuda::device::Device;
use crate::backend::cuda::sources::{KERNELS, Kernel};
use crate::backend::cuda::tests::standin::{StandIn, files_in, succeed, under_standin};

fn check_architecture(card: &str, architecture: &str) {
    under_standin(&[("CARD", card)], || {
        let device = Device::open(0).unwrap();
        let build = Build::new(&device.properties);
        build.compile(&KERNELS.iter().filter(|kernel| build.cached(kernel).is_none()).collect::<Vec<_>>()).unwrap();
        let faults: Vec<_> = KERNELS.iter().filter_map(|kernel| fault_in_log(&build, kernel, architecture)).collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        check_instructions(&build, card);
    });
}

fn fault_in_log(build: &Build, kernel: &Kernel, architecture: &str) -> Option<String> {
    let log = fs::read_to_string(build.cache_file(kernel).unwrap().with_extension("log")).unwrap();
    let is_clean = log.matches("Compiling entry function").count() == 1
        && log.contains(&format!("Compiling entry function '{}' for '{architecture}'", kernel.name))
        && log.matches(" bytes stack frame").count()
            == log.matches(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads").count()
        && log.contains(" bytes stack frame")
        && !log.to_lowercase().contains("warning")
        // This is how the assembler says that it has made `wgmma` wait after each instruction.
        && !log.contains("Potential Performance Loss");
    (!is_clean).then_some(log)
}

fn check_instructions(build: &Build, card: &str) {
    let listing = |name: &str| {
        let (mut command, code) = (Command::new(StandIn::get().cuda("bin/nvdisasm")), Kernel::named(name));
        String::from_utf8(succeed(command.arg("--print-code").arg(build.cache_file(code).unwrap())).stdout).unwrap()
    };
    let assert_has = |name: String, wanted: &[&str]| {
        let instructions = listing(&name);
        wanted.iter().for_each(|wanted| assert!(instructions.contains(wanted), "{name} has no {wanted}"));
    };
    let is_t4 = card == "75";
    for (format, suffix) in [("bf16", ".BF16 "), ("f16", " ")].into_iter().skip(is_t4.into()) {
        // `mma.sync`, `wgmma`, `ldmatrix` as it lies and transposed, and `cp.async`.
        let mma = format!("HMMA.{}.F32{suffix}", if is_t4 { 1688 } else { 16816 });
        let (load, load_transposed, copy) =
            ("LDSM.16.M88.4 ", "LDSM.16.MT88.4 ", if is_t4 { "STS.128" } else { "LDGSTS." });
        // The prefetch, and the two halves of `griddepcontrol`.
        let ahead = if card.parse::<u32>().unwrap() >= 90 {
            &["CCTL.E.PF2", "ACQBULK", "PREEXIT"][..]
        } else {
            &["CCTL.E.PF2"]
        };
        for kernel in ["linear_few", "norm_linear_few"] {
            assert_has(format!("{kernel}_{format}"), &[&[&*mma], ahead].concat());
        }
        assert_has(format!("linear_small_{format}"), &[&mma, load, load_transposed]);
        for tile in [64, 128] {
            assert_has(format!("linear_mma_{tile}_{format}"), &[&mma, load, copy]);
        }
        for tile in [128, 256].into_iter().filter(|_| card == "90") {
            assert_has(format!("linear_wgmma_{tile}_{format}"), &[&format!("HGMMA.64x{tile}x16.F32{suffix}"), copy]);
            // The copy engine, a wait on an mbarrier, the trap that bounds it, and both kinds of `setmaxnreg`.
            let persistent = ["UTMALDG.2D", "SYNCS.PHASECHK", "BPT.TRAP", "USETMAXREG.DEALLOC", "USETMAXREG.TRY_ALLOC"];
            let wgmma = format!("HGMMA.64x{tile}x16.F32{suffix}");
            assert_has(format!("linear_wgmma_tma_{tile}_{format}"), &[&persistent[..], &[&wgmma]].concat());
        }
        for pass in ["attention", "attention_by_queries", "attention_by_keys"] {
            assert_has(format!("{pass}_{format}"), &[&mma, load, load_transposed, copy]);
        }
    }
    let exact = listing("linear_f32");
    assert!(exact.contains("FFMA") && !exact.contains("HMMA"));
}

#[test]
fn every_file_of_kernels_is_embedded() {
    for file in files_in("kernels").iter().filter(|file| file.extension().is_some_and(|end| end == "cu")) {
        let embedded = KERNELS.iter().filter(|kernel| file.ends_with(kernel.file)).count();
        assert_eq!(embedded, fs::read_to_string(file).unwrap().matches("KERNEL(").count(), "{file:?}");
    }
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn turing() {
    check_architecture("75", "sm_75");
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn ampere() {
    check_architecture("80", "sm_80");
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn ada() {
    check_architecture("89", "sm_89");
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn hopper() {
    check_architecture("90", "sm_90a");
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "compiles every kernel once more"]
    fn blackwell_for_data_centres() {
        check_architecture("100", "sm_100");
    }

    #[test]
    #[ignore = "compiles every kernel once more"]
    fn blackwell_for_desktops() {
        check_architecture("120", "sm_120");
    }
}
