//! Input past a limit is refused, in bounded memory.
#![cfg(target_os = "linux")]

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::errors::edited;
use crate::harness::{Scratch, WEIGHTS};

/// 1 GiB of address space.
const CAP: &str = "ulimit -v 1048576";

/// Gzip allows one member after another, so a large file is quick to make.
fn unpacking_to(start: &str, unit: &str, mebibytes: usize) -> Vec<u8> {
    let packed = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    [packed(start), packed(&unit.repeat((1 << 20) / unit.len())).repeat(mebibytes)].concat()
}

#[test]
fn corpora() {
    let scratch = Scratch::new();
    let nested_label = format!("a\t{}\n", ["B-x"; 200].join("+"));
    let cases = [
        ("line.txt", unpacking_to("", "ACGT", 4096), "the limit of"),
        ("string.json", unpacking_to(r#"[{"text": ""#, "ACGT", 4096), "the limit of"),
        ("spaces.json", unpacking_to(r#"[{"text": "a"},"#, " ", 4096), "200 times its size"),
        ("sentence.conll", unpacking_to("", "a\tO\n", 4096), "2000000 lines"),
        ("deep.json", format!(r#"[{{"text": {}"#, "[".repeat(100_000)).into(), "the limit of 128"),
        ("deep.xml", format!("<collection><document>{}", "<a>".repeat(100_000)).into(), "the limit of 128"),
        ("deep.conll", nested_label.into(), "the limit of 128"),
    ];
    for (name, contents, cause) in cases {
        scratch.write(name, contents);
        scratch.run_under(CAP, &format!("convert {name} --format jsonl")).ends(1, &[name, cause]);
    }
}

#[test]
fn models() {
    let scratch = Scratch::with_model();
    let model = scratch.read(WEIGHTS);
    let file = |header: &str| [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), &[0; 64]].concat();
    let cases = [
        (
            file(r#"{"a": {"dtype": "F32", "shape": [1000000, 1000000], "data_offsets": [0, 4000000000000]}}"#),
            "truncated",
        ),
        (file(r#"{"a": {"dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 64]}}"#), "damaged"),
        ([&u64::MAX.to_le_bytes()[..], b"{}"].concat(), "damaged"),
        (edited(&model, r#"\"units\":16"#, r#"\"units\":8192"#), "settings need"),
        (edited(&model, r#"\"units\":16"#, r#"\"units\":99999999"#), "at most 8192"),
    ];
    for (contents, cause) in cases {
        scratch.write("big.safetensors", contents);
        scratch.run_under(CAP, "tag --text a --threads 1 --model big.safetensors").ends(1, &["big.safetensors", cause]);
    }
}
