//! `spanwise check` under the stand-in. All kernels but the products run in every precision, and so in every order.

use crate::standin::StandIn;
use crate::{kernel_names, spanwise, traced};

fn check(precision: &str, settings: &[(&str, &str)]) {
    let Some(standin) = StandIn::get() else { return };
    let (_, launched) =
        traced(spanwise(standin, settings).args(["check", "--device", "cuda", "--precision", precision]));
    let mut expected = kernel_names();
    expected.retain(|name| {
        !(name.starts_with("linear_") || name.starts_with("narrow_")) || name.ends_with(&format!("_{precision}"))
    });
    assert_eq!(launched, expected);
}

/// With only the shared memory that the f32 product needs, so that attention and wide beams overflow.
#[test]
fn f32_shuffled() {
    check("f32", &[("ORDER", "shuffled"), ("SHARED", "17408"), ("POOLS", "0")]);
}

#[test]
fn bf16_forward() {
    check("bf16", &[("ORDER", "forward")]);
}

#[test]
fn f16_reverse() {
    check("f16", &[("ORDER", "reverse")]);
}
