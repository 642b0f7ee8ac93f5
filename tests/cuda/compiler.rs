//! What the real NVRTC makes of the kernels, read from the cache that the binary leaves for each card.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use crate::standin::{StandIn, files_in, succeed};
use crate::{kernel_names, tag_a_phrase};

fn check_architecture(card: &str, architecture: &str) {
    let Some(standin) = StandIn::get() else { return };
    let cache = tempfile::tempdir().unwrap();
    succeed(tag_a_phrase(standin, &[("CARD", card)], "cuda").env("SPANWISE_CACHE", cache.path()));
    let [code, log] = &files_in(cache.path().join("kernels"))[..] else { panic!("expected machine code and a log") };

    let log = fs::read_to_string(log).unwrap();
    assert!(!log.to_lowercase().contains("warning"), "{log}");
    let reports = by_kernel(&log, "Compiling entry function '", '\'');
    assert_eq!(reports.keys().map(|name| name.to_string()).collect::<BTreeSet<_>>(), kernel_names());
    for (name, report) in reports {
        assert!(report.contains(&format!("for '{architecture}'")), "{name}: {report}");
        assert!(report.contains(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"), "{name}: {report}");
    }

    let listing = succeed(Command::new(standin.cuda("bin/nvdisasm")).arg("--print-code").arg(code)).stdout;
    let listing = String::from_utf8(listing).unwrap();
    let instructions = by_kernel(&listing, "\n.text.", ':');
    for (name, product) in [("linear_bf16", "HMMA.16816.F32.BF16 "), ("linear_f16", "HMMA.16816.F32 ")] {
        // The others are `ldmatrix` and `cp.async`.
        for instruction in [product, "LDSM.16.M88.4 ", "LDGSTS."] {
            assert!(instructions[name].contains(instruction), "{name} has no {instruction}");
        }
    }
    assert!(instructions["linear_f32"].contains("FFMA") && !instructions["linear_f32"].contains("HMMA"));
}

/// Cuts a text into sections, each headed by `before`, a kernel's name and `after`.
fn by_kernel<'a>(text: &'a str, before: &str, after: char) -> BTreeMap<&'a str, &'a str> {
    text.split(before).skip(1).map(|section| section.split_once(after).unwrap()).collect()
}

#[test]
fn ampere() {
    check_architecture("80", "sm_80");
}

#[test]
fn ada() {
    check_architecture("89", "sm_89");
}

#[test]
fn hopper() {
    check_architecture("90", "sm_90a");
}
