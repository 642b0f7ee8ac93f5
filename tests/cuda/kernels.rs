//! `spanwise check` under the stand-in. Most kernels run in every precision, and so in every order.

use crate::standin::StandIn;
use crate::{kernels_in, spanwise, traced};

const T4: (&str, &str) = ("CARD", "75");

fn check(precision: &str, settings: &[(&str, &str)]) {
    let standin = StandIn::get();
    let (_, launched) =
        traced(spanwise(standin, settings).args(["check", "--device", "cuda", "--precision", precision]));
    let is_too_much = |name: &&String| settings.contains(&T4) && (name.contains("wgmma") || name.contains("mma_128"));
    let has_clusters = !settings.contains(&T4) && !settings.contains(&("CLUSTERS", "0"));
    let is_too_much = |name: &&String| is_too_much(name) || (name.contains("cluster") && !has_clusters);
    let missing: Vec<_> =
        kernels_in(precision).difference(&launched).filter(|name| !is_too_much(name)).cloned().collect();
    assert!(missing.is_empty(), "no case launched {missing:?}");
}

/// With only the shared memory that the f32 product needs, so that attention and wide beams overflow.
#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn f32_shuffled() {
    check("f32", &[("ORDER", "shuffled"), ("SHARED", "17408"), ("CLUSTERS", "0")]);
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn bf16_forward() {
    check("bf16", &[("ORDER", "forward")]);
}

/// With enough multiprocessors for products of several tiles to split their depth.
#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn f16_reverse() {
    check("f16", &[("ORDER", "reverse"), ("MULTIPROCESSORS", "12")]);
}

/// What the other tests leave out: clusters in f32, and wide decoders in 16 bits on a card without clusters.
#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn wide_decoders_with_and_without_clusters() {
    for (card, precision, kernel) in [("90", "f32", "decoder_cluster"), ("80", "f16", "decoder")] {
        let mut command = spanwise(StandIn::get(), &[("ORDER", "shuffled"), ("CARD", card)]);
        command.args(["check", "--device", "cuda", "--precision", precision]);
        let (_, launched) = traced(command.args(["--kernel", "decoder_wide,decoder_wide_backward"]));
        let passes = launched.into_iter().filter(|name| name.starts_with("decoder") && !name.contains("attended"));
        assert_eq!(passes.collect::<Vec<_>>(), [kernel.to_owned(), format!("{kernel}_backward")]);
    }
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "runs every case once more"]
    fn f16_on_a_t4() {
        check("f16", &[T4, ("ORDER", "shuffled")]);
    }
}
