//! The bytes that the kernels move in global memory, as the stand-in counts them.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::Path;
use std::{env, fs};

use spanwise::{Aggregation, Device, Options, Precision, Tagger};
use tempfile::NamedTempFile;

use crate::counts::take_calls;
use crate::standin::{StandIn, succeed, under_standin};
use crate::{TINY_BERT, spanwise};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub kernels: u64,
    /// What blocks load and store. A sector counts once for each block that touches it.
    pub loaded: u64,
    pub stored: u64,
    /// What kernels read and write. A sector counts once for each kernel that reads it, and once for each that writes it.
    pub moved: u64,
}

impl Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [loaded, stored, moved] = [self.loaded, self.stored, self.moved].map(|bytes| bytes as f64 / 1e6);
        write!(f, "{:4} kernels, {loaded:8.1} MB loaded, {stored:7.1} MB stored, {moved:7.1} MB moved", self.kernels)
    }
}

/// Since the last time that this was asked: for each kernel, and under the name `all`.
pub fn take_traffic() -> BTreeMap<String, Traffic> {
    let (file, mut totals) = (env::var_os("SPANWISE_STANDIN_TRAFFIC").unwrap(), BTreeMap::<_, Traffic>::new());
    for line in fs::read_to_string(&file).unwrap_or_default().lines() {
        let (kernel, numbers) = line.split_once(' ').unwrap();
        let bytes: Vec<u64> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
        for name in [kernel, "all"] {
            let Traffic { kernels, loaded, stored, moved } = totals.entry(name.to_owned()).or_default();
            *kernels += 1;
            *loaded += bytes[0];
            *stored += bytes[1];
            *moved += bytes[2] + bytes[3];
        }
    }
    fs::write(file, "").unwrap();
    totals
}

/// With its weights already cast.
fn warm_in_bf16(model: impl AsRef<Path>) -> Tagger {
    let mut options = Options::default();
    (options.device, options.precision) = (Device::Cuda(0), Some(Precision::Bf16));
    let tagger = Tagger::open(model, &options).unwrap();
    tagger.tag("the").unwrap();
    tagger
}

/// Scores every piece of so many sentences, and prints what that took. Their two markers count as pieces.
fn count(tagger: &Tagger, sentences: usize, pieces: usize) -> (Traffic, BTreeMap<String, usize>) {
    let text = "the ".repeat(pieces - 2);
    drop((take_traffic(), take_calls()));
    let groups = tagger.classify_tokens(&vec![&*text; sentences], Some(Aggregation::None), &|| true).unwrap();
    assert!(groups.iter().all(|groups| groups.len() == pieces - 2));
    let (traffic, calls) = (take_traffic(), take_calls());
    println!("{sentences} × {pieces} pieces: {calls:?}");
    traffic.iter().for_each(|(name, traffic)| println!("{name:28} {traffic}"));
    (traffic["all"], calls)
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn counting_alone_gives_the_figures_of_a_whole_emulation() {
    let text = "The gene left the cells . ".repeat(12);
    let [whole, counted] = [&[][..], &[("ONLY_COUNT", "1")]].map(|settings| {
        let (mut command, file) = (spanwise(StandIn::get(), settings), NamedTempFile::new().unwrap());
        command.args(["tag", "--model", TINY_BERT, "--device", "cuda", "--precision", "bf16", "--text", &text]);
        succeed(command.env("SPANWISE_STANDIN_TRAFFIC", file.path()));
        fs::read_to_string(file).unwrap()
    });
    assert!(whole.lines().count() > 10);
    assert_eq!(whole, counted);
}

mod slow {
    use super::*;
    use crate::standin::ROOT;

    /// An H100's multiprocessors, and a tile of 128 × 128, since timings under emulation mean nothing.
    fn count_bert_base(sentences: usize, pieces: usize, test: impl FnOnce(Traffic, BTreeMap<String, usize>)) {
        let settings = [("ONLY_COUNT", "1"), ("MULTIPROCESSORS", "132"), ("SPANWISE_TILE", "linear_wgmma_128")];
        under_standin(&settings, || {
            let (traffic, calls) = count(&warm_in_bf16("dslim/bert-base-NER"), sentences, pieces);
            test(traffic, calls);
        });
    }

    #[track_caller]
    fn assert_documented(work: &str, traffic: Traffic, calls: &BTreeMap<String, usize>) {
        let [loaded, moved] = [traffic.loaded, traffic.moved].map(|bytes| match bytes as f64 / 1e6 {
            megabytes if megabytes < 1e3 => format!("{megabytes:.0} MB"),
            megabytes => format!("{:.2} GB", megabytes / 1e3),
        });
        let row = format!(
            "| {work} | {} | {} | {} | {loaded} | {moved} |",
            traffic.kernels, calls["upload"], calls["download"]
        );
        let docs = fs::read_to_string(Path::new(ROOT).join("docs/gpu.md")).unwrap();
        assert!(docs.contains(&row), "docs/gpu.md should say:\n{row}");
    }

    /// The dense layers of BERT-base, in 16 bits.
    const WEIGHTS: u64 = 12 * 12 * 768 * 768 * 2;

    #[test]
    #[ignore = "downloads a model, and emulates BERT-base"]
    fn bert_base_on_one_sentence() {
        count_bert_base(1, 32, |traffic, calls| {
            assert_eq!((traffic.kernels, calls["upload"], calls["download"]), (calls["kernel"] as u64, 1, 1));
            assert!(traffic.kernels <= 66 && (WEIGHTS..450_000_000).contains(&traffic.loaded));
            assert_documented("one sentence of 32 pieces", traffic, &calls);
        });
    }

    #[test]
    #[ignore = "downloads a model, and emulates BERT-base"]
    fn bert_base_on_a_batch() {
        count_bert_base(64, 128, |traffic, calls| {
            assert_eq!(calls["download"], 1);
            assert!(traffic.kernels <= 90 && (WEIGHTS..4_300_000_000).contains(&traffic.moved));
            assert_documented("64 × 128 pieces", traffic, &calls);
        });
    }
}
