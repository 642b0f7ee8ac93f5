//! One binary for all readers, which would each take minutes to link. `fuzz/run` names the reader and a folder.
#![no_main]

use std::env::var;
use std::path::Path;
use std::sync::LazyLock;

static SETTINGS: LazyLock<[String; 2]> =
    LazyLock::new(|| ["SPANWISE_FUZZ_TARGET", "SPANWISE_FUZZ_FOLDER"].map(|name| var(name).expect(name)));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [target, folder] = &*SETTINGS;
    drop(spanwise::fuzzing::run(target, input, Path::new(folder)));
});
