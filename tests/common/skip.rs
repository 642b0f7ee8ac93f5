//! Shared by the library's own tests and those of the binary.

use std::io::{self, Write};

/// Says why a test cannot run; under CI that fails it.
#[track_caller]
pub fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "this test cannot run: {why}");
    // Unlike `eprintln!`, this shows although the test passes.
    let _ = writeln!(io::stderr(), "skipped: {why}");
}
