//! Each way in which a machine can be unfit gets a message under `--device cuda`, and the CPU under `--device auto`.

use std::fs;
use std::process::Command;

use tempfile::tempdir;

use crate::standin::{StandIn, files_in, succeed};
use crate::{endless_job, tag_a_phrase, tag_a_phrase_in, traced};

#[track_caller]
fn assert_fails(command: &mut Command, status: i32, cause: &str) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(status) && output.stdout.is_empty(), "{}\n{stderr}", output.status);
    assert!(stderr.contains(cause) && stderr.contains("help:") && !stderr.contains("stand-in:"), "{stderr}");
}

/// `adjust` makes the machine unfit.
#[track_caller]
fn assert_unfit(standin: &StandIn, adjust: impl Fn(&mut Command) -> &mut Command, cause: &str) {
    assert_fails(adjust(&mut tag_a_phrase(standin, &[], "cuda")), 1, cause);
    let (fallen_back, launched) = traced(adjust(&mut endless_job(standin, &[])));
    assert!(launched.is_empty());
    // A machine without a GPU needs no warning.
    let stderr = String::from_utf8_lossy(&fallen_back.stderr);
    assert_eq!(stderr.contains(cause), !cause.contains("no NVIDIA driver") && !cause.contains("no GPU"), "{stderr}");
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn an_unfit_driver_or_card() {
    let standin = StandIn::get();
    for ((name, value), cause) in [
        (("CARDS", "0"), "the NVIDIA driver shows no GPU"),
        (("DRIVER", "11080"), "the NVIDIA driver is too old: it supports CUDA 11.8"),
        (("DRIVER", "12040"), "is too new for the driver, which supports CUDA 12"),
        (("CARD", "70"), "Stand-in GPU 0 has compute capability 7.0, which is too old"),
        (("CARD", "250"), "is too old to compile for Stand-in GPU 0 (sm_250)"),
    ] {
        assert_unfit(standin, |command| command.env(format!("SPANWISE_STANDIN_{name}"), value), cause);
    }
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn the_ordinal_chooses_among_the_cards() {
    let standin = StandIn::get();
    succeed(&mut tag_a_phrase(standin, &[("CARDS", "2")], "cuda:1"));
    assert_fails(&mut tag_a_phrase(standin, &[("CARDS", "2")], "cuda:2"), 1, "there is no GPU number 2");
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn a_t4_refuses_bf16() {
    let mut on_a_t4 = tag_a_phrase_in("bf16", StandIn::get(), &[("CARD", "75")], "cuda");
    assert_fails(&mut on_a_t4, 1, "Stand-in GPU 0 does not compute in bf16");
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn int8_is_refused() {
    let standin = StandIn::get();
    assert_fails(&mut tag_a_phrase_in("int8", standin, &[], "cuda"), 2, "int8");
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn too_little_memory_for_the_model_or_for_its_work() {
    let standin = StandIn::get();
    assert_fails(&mut tag_a_phrase(standin, &[("MEMORY", "1000")], "cuda"), 1, "the GPU is out of memory");

    let small_card = [("MEMORY", "150000")];
    succeed(&mut tag_a_phrase(standin, &small_card, "cuda"));
    let mut long_text = crate::spanwise(standin, &small_card);
    long_text.args(["tag", "--model", crate::TINY_BERT, "--device", "cuda", "--text", &"the gene ".repeat(300)]);
    assert_fails(long_text.args(["--precision", "f32"]), 1, "the GPU is out of memory");
}

/// These stage the absence of NVIDIA's libraries, so they cannot run on a machine that has them installed.
mod without_libraries {
    use super::*;

    fn assert_not_installed(library: &str) {
        let listed = |ldconfig| Command::new(ldconfig).arg("-p").output().ok();
        let list = listed("ldconfig").or_else(|| listed("/sbin/ldconfig"));
        let installed = list.is_some_and(|list| String::from_utf8_lossy(&list.stdout).contains(library));
        assert!(!installed, "this test cannot run: the machine has {library}");
    }

    #[test]
    #[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
    fn no_driver() {
        assert_not_installed("libcuda.so");
        let standin = StandIn::get();
        assert_unfit(standin, |command| command.env_remove("LD_LIBRARY_PATH"), "no NVIDIA driver was found");
    }

    #[test]
    #[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
    fn nvrtc_is_needed_only_until_the_cache_is_whole() {
        assert_not_installed("libnvrtc.so");
        let standin = StandIn::get();
        let cache = tempdir().unwrap();
        let without_nvrtc = |device: &str| {
            let mut command = tag_a_phrase(standin, &[], device);
            command.env("SPANWISE_CACHE", cache.path()).env("LD_LIBRARY_PATH", &standin.folder);
            command
        };
        let missing = "NVRTC, which compiles the GPU kernels on first use, was not found";
        let folders = [("SPANWISE_CACHE", cache.path()), ("LD_LIBRARY_PATH", &standin.folder)];
        assert_unfit(standin, |command| command.envs(folders), missing);

        let compiled = succeed(&mut tag_a_phrase(standin, &[], "cuda"));
        let folder = cache.path().join("kernels/sm_90a");
        fs::create_dir_all(&folder).unwrap();
        for code in files_in(standin.cache.join("kernels/sm_90a")) {
            // Another test may be about to rename a file that it is writing.
            let _ = fs::copy(&code, folder.join(code.file_name().unwrap()));
        }
        assert_eq!(succeed(&mut without_nvrtc("cuda")).stdout, compiled.stdout);
        assert_fails(without_nvrtc("cuda").env("SPANWISE_STANDIN_CARD", "80"), 1, missing);

        for code in files_in(folder).iter().filter(|file| file.to_string_lossy().contains("/attention_f32-")) {
            let bytes = fs::read(code).unwrap();
            fs::write(code, &bytes[..bytes.len() / 2]).unwrap();
        }
        assert_fails(&mut without_nvrtc("cuda"), 1, missing);
    }
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "compiles a model's kernels once more"]
    fn the_first_run_compiles_only_for_its_layers_and_its_precision() {
        let (standin, cache) = (StandIn::get(), tempdir().unwrap());
        succeed(tag_a_phrase_in("f16", standin, &[], "cuda").env("SPANWISE_CACHE", cache.path()));
        let files = format!("{:?}", files_in(cache.path().join("kernels/sm_90a")));
        assert!(files.contains("/attention_f16-") && files.contains("/linear_mma_128_f16-"), "{files}");
        assert!(
            ["bf16", "decoder", "gru", "crf", "backward", "adam"].iter().all(|word| !files.contains(word)),
            "{files}"
        );
    }

    #[test]
    #[ignore = "compiles a model's kernels once more"]
    fn a_cache_that_cannot_be_written_is_only_a_warning() {
        let standin = StandIn::get();
        let not_a_folder = tempfile::NamedTempFile::new().unwrap();
        let output = succeed(tag_a_phrase(standin, &[], "cuda").env("SPANWISE_CACHE", not_a_folder.path()));
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(stderr.contains("compiling the GPU kernels") && stderr.contains("the GPU kernels cannot be cached"));
    }
}
