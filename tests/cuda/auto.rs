//! `--device auto` opens a GPU only for a long job, trusts it only after a check, and leaves it when it fails.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::{TempDir, tempdir};

use crate::standin::{StandIn, files_in, succeed};
use crate::{TINY_BERT, endless_job, kernels_in, spanwise, tag_a_phrase, tag_a_phrase_in, traced};

const CHECKING: &str = "checking the kernels on Stand-in GPU 0";
const FALLING_BACK: &str = "using the CPU, because the GPU cannot be used";

/// A machine with a cache of its own, which shares the compiled kernels and at first holds no result of a check.
struct Machine {
    standin: &'static StandIn,
    cache: TempDir,
}

struct Ran {
    is_on_gpu: bool,
    messages: String,
    launched: BTreeSet<String>,
}

impl Machine {
    fn new() -> Self {
        let (standin, cache) = (StandIn::get(), tempdir().unwrap());
        succeed(&mut tag_a_phrase(standin, &[], "cuda"));
        fs::create_dir(cache.path().join("kernels")).unwrap();
        symlink(standin.cache.join("kernels/sm_90a"), cache.path().join("kernels/sm_90a")).unwrap();
        Self { standin, cache }
    }

    /// Saves the time of the short check: a failed check names the file of the result, which is then overwritten.
    fn trusted_in(precision: &str) -> Self {
        let machine = Self::new();
        machine.fail_a_check(precision);
        fs::write(machine.verdict(), "\"passed\"").unwrap();
        machine
    }

    fn verdict(&self) -> PathBuf {
        let mut files = files_in(self.cache.path().join("kernels")).into_iter();
        files.find(|file| file.to_string_lossy().ends_with(".check.json")).unwrap()
    }

    /// The kernels that have passed a short check.
    fn covered(&self) -> BTreeSet<String> {
        let mut verdict: BTreeMap<String, _> = serde_json::from_slice(&fs::read(self.verdict()).unwrap()).unwrap();
        verdict.remove("covered").unwrap()
    }

    fn command(&self, settings: &[(&str, &str)]) -> Command {
        let mut command = spanwise(self.standin, settings);
        command.env("SPANWISE_CACHE", self.cache.path());
        command
    }

    fn fail_a_check(&self, precision: &str) {
        let mut command = self.command(&[("IDLE", "gelu")]);
        let output = command.args(["check", "--kernel", "gelu", "--precision", precision]).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stdout).contains("FAILED gelu"));
    }

    fn run_endless_job(&self, settings: &[(&str, &str)], precision: &str) -> Ran {
        let mut command = endless_job(self.standin, settings);
        let (output, launched) =
            traced(command.env("SPANWISE_CACHE", self.cache.path()).args(["--precision", precision]));
        let is_on_gpu = String::from_utf8_lossy(&output.stdout).contains("Stand-in GPU");
        Ran { is_on_gpu, messages: String::from_utf8(output.stderr).unwrap(), launched }
    }
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn a_short_job_never_starts_the_driver() {
    let (machine, out) = (Machine::trusted_in("bf16"), tempdir().unwrap());
    let (corpus, calls) = ("tests/samples/nested.jsonl", out.path().join("calls"));
    let model = out.path().join("model");
    let model = model.to_str().unwrap();
    for arguments in [
        &["tag", "--model", TINY_BERT, "--text", "IL-2 gene expression"][..],
        &["tag", "--model", TINY_BERT, corpus],
        &["train", "--preset", "word-nn", "--epochs", "1", "--train", corpus, "--out", model],
    ] {
        succeed(machine.command(&[("CALLS", calls.to_str().unwrap())]).args(arguments));
        assert!(!calls.exists(), "{arguments:?}");
    }
}

/// White space counts as text in the estimate, and costs the emulator nothing.
#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn a_long_text_goes_to_the_gpu_from_a_file_or_a_pipe_unless_the_cpu_has_many_threads() {
    let machine = Machine::trusted_in("bf16");
    let file = machine.cache.path().join("long.txt");
    fs::write(&file, format!("IL-2{}gene\n", " ".repeat(500_000))).unwrap();
    for (input, threads, is_on_gpu) in [(&*file, "1", true), ("-".as_ref(), "1", true), (&file, "64", false)] {
        let mut command = machine.command(&[]);
        command.args(["tag", "--model", "weights/genia.safetensors", "--input-format", "text", "--threads", threads]);
        let (_, launched) = traced(command.arg(input).stdin(fs::File::open(&file).unwrap()));
        assert_eq!(
            launched.iter().any(|name| name.starts_with("decoder")),
            is_on_gpu,
            "{input:?} on {threads} threads"
        );
    }
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn the_check_covers_what_the_model_launches_and_is_remembered_for_one_card_driver_and_precision() {
    let machine = Machine::new();
    let first = machine.run_endless_job(&[], "bf16");
    assert!(first.is_on_gpu && first.messages.contains(CHECKING), "{}", first.messages);
    let covered = machine.covered();
    assert_eq!(covered, first.launched);
    let of_other_models = ["adam", "decoder", "bigru", "crf_viterbi", "attention_by_keys_bf16"];
    assert!(of_other_models.iter().all(|&name| kernels_in("bf16").contains(name) && !covered.contains(name)));

    let second = machine.run_endless_job(&[], "bf16");
    assert!(second.is_on_gpu && second.messages.is_empty(), "{}", second.messages);
    assert!(second.launched.contains("attention_bf16") && !second.launched.contains("geglu"));

    // With so little memory a check ends at once, and has no result to remember.
    let full = ("MEMORY", "0");
    for (other, precision) in [(("SERIAL", "1"), "bf16"), (("DRIVER", "13990"), "bf16"), (full, "f16"), (full, "f16")] {
        let ran = machine.run_endless_job(&[other, full], precision);
        assert!(!ran.is_on_gpu && ran.messages.contains(CHECKING), "{other:?}: {}", ran.messages);
        assert!(ran.messages.contains("too little free memory"), "{}", ran.messages);
    }
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn a_card_that_gives_wrong_results_is_not_used_then_or_later() {
    let machine = Machine::new();
    let first = machine.run_endless_job(&[("IDLE", "gelu")], "f32");
    let later = machine.run_endless_job(&[], "f32");
    for ran in [&first, &later] {
        assert!(!ran.is_on_gpu && ran.messages.contains(FALLING_BACK), "{}", ran.messages);
        assert!(ran.messages.contains("GPU 0 failed the check of its kernels: gelu ("), "{}", ran.messages);
    }
    assert!(later.launched.is_empty());
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn a_named_card_computes_in_16_bits_by_default_but_only_if_it_passes_the_check() {
    let tag = |machine: &Machine, precision, settings: &[(&str, &str)]| {
        let mut command = tag_a_phrase_in(precision, machine.standin, settings, "cuda");
        command.env("SPANWISE_CACHE", machine.cache.path());
        command
    };
    let (output, launched) = traced(&mut tag(&Machine::trusted_in("bf16"), "auto", &[]));
    assert!(launched.contains("attention_bf16") && output.stderr.is_empty());

    let machine = Machine::new();
    machine.fail_a_check("bf16");
    let refused = tag(&machine, "auto", &[]).output().unwrap();
    let messages = String::from_utf8_lossy(&refused.stderr);
    assert!(refused.stdout.is_empty() && messages.contains("GPU 0 failed the check of its kernels"), "{messages}");
    succeed(&mut tag(&machine, "bf16", &[]));
    succeed(machine.command(&[]).args(["check", "--device", "cuda", "--kernel", "gelu"]));

    let mut on_a_t4 = spanwise(machine.standin, &[("CARD", "75")]);
    let report = succeed(on_a_t4.args(["check", "--device", "cuda", "--kernel", "gelu"])).stdout;
    assert!(String::from_utf8_lossy(&report).contains("(sm_75, f16)"));
}

/// The GRU is not among the kernels that are checked as the card is opened.
#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn no_result_is_taken_from_a_wrong_kernel_that_only_some_models_launch() {
    let machine = Machine::new();
    let first = machine.run_endless_job(&[("IDLE", "bigru")], "f32");
    assert!(first.is_on_gpu && !first.launched.contains("bigru"), "{}", first.messages);

    let file = machine.cache.path().join("long.txt");
    fs::write(&file, format!("IL-2{}gene\n", " ".repeat(500_000))).unwrap();
    let [on_cpu, under_auto] = ["cpu", "auto"].map(|device| {
        // The kernels that follow must not stop at memory that nobody wrote.
        let mut command = machine.command(&[("IDLE", "bigru"), ("LENIENT", "1")]);
        command.args(["tag", "--model", "weights/genia.safetensors", "--input-format", "text", "--threads", "1"]);
        succeed(command.args(["--precision", "f32", "--device", device]).arg(&file))
    });
    let messages = String::from_utf8_lossy(&under_auto.stderr);
    assert!(messages.contains(FALLING_BACK) && messages.contains("check of its kernels: bigru ("), "{messages}");
    assert!(on_cpu.stdout == under_auto.stdout);
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn a_failure_of_the_check_command_ends_the_trust_and_a_partial_pass_does_not_restore_it() {
    let machine = Machine::trusted_in("f32");
    assert!(machine.run_endless_job(&[], "f32").is_on_gpu);
    machine.fail_a_check("f32");
    succeed(machine.command(&[]).args(["check", "--kernel", "gelu", "--precision", "f32"]));
    assert!(!machine.run_endless_job(&[], "f32").is_on_gpu);
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn a_model_that_does_not_fit_tags_on_the_cpu() {
    let ran = Machine::trusted_in("f32").run_endless_job(&[("MEMORY", "1000")], "f32");
    assert!(!ran.is_on_gpu && ran.messages.contains(&format!("{FALLING_BACK}: the GPU is out of memory")));
}

#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
fn long_training_takes_the_gpu_unless_the_model_does_not_fit_or_its_first_step_fails() {
    let machine = Machine::trusted_in("bf16");
    for (setting, ends_on_gpu) in
        [(("ORDER", "forward"), true), (("MEMORY", "1000"), false), (("FAULTY", "gather"), false)]
    {
        let (out, mut command) = (tempdir().unwrap(), machine.command(&[setting]));
        command.args(["train", "--preset", "bert", "--transformer", TINY_BERT, "--threads", "1", "--epochs", "100000"]);
        command.args(["--train", "tests/samples/nested.jsonl", "--out"]).arg(out.path());
        let messages = Running::start(&mut command).messages_until("loss ");
        let device = messages.lines().rfind(|line| line.contains("parameters on")).unwrap();
        assert_eq!((device.contains("Stand-in GPU"), messages.contains(FALLING_BACK)), (ends_on_gpu, !ends_on_gpu));
    }
}

/// In bf16 only a text of more than 64 pieces launches the faulty kernel, so the server starts well.
#[test]
#[ignore = "needs NVIDIA's tools; see docs/gpu-testing.md"]
#[cfg(feature = "serve")]
fn after_a_fault_the_server_is_unhealthy_and_under_auto_answers_from_the_cpu() {
    let (machine, long_text) = (Machine::trusted_in("bf16"), "The gene left the cells . ".repeat(30));
    for (device, status_after_fault) in [("cuda", 500), ("auto", 200)] {
        let mut command = machine.command(&[("FAULTY", "linear_mma_64_bf16")]);
        command.args(["serve", "--port", "0", "--model", TINY_BERT, "--precision", "bf16", "--device", device]);
        let mut server = Running::start(command.env_remove("SPANWISE_TOKEN"));
        let messages = server.messages_until("listening on");
        let status = |request: &str, body: &str| -> u16 {
            let mut stream = TcpStream::connect(messages.trim().rsplit("http://").next().unwrap()).unwrap();
            let headers =
                format!("Host: a\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: {}", body.len());
            write!(stream, "{request} HTTP/1.1\r\n{headers}\r\n\r\n{body}").unwrap();
            let mut answer = String::new();
            stream.read_to_string(&mut answer).unwrap();
            answer.split(' ').nth(1).unwrap().parse().unwrap()
        };
        assert_eq!([status("POST /tag", "The gene"), status("GET /health", "")], [200, 200]);
        assert_eq!([status("POST /tag", &long_text), status("GET /health", "")], [status_after_fault, 503]);
        assert_eq!([status("POST /tag", "The gene"), status("GET /health", "")], [status_after_fault, 503]);
    }
}

/// A process that would go on for long, and is killed when this is dropped.
struct Running(std::process::Child);

impl Running {
    fn start(command: &mut Command) -> Self {
        Self(command.stderr(Stdio::piped()).spawn().unwrap())
    }

    /// What it prints, up to the end of the first line that holds `sign`.
    fn messages_until(&mut self, sign: &str) -> String {
        let (mut reader, mut messages) = (BufReader::new(self.0.stderr.as_mut().unwrap()), String::new());
        while !messages.contains(sign) {
            assert!(reader.read_line(&mut messages).unwrap() > 0, "it ended after {messages}");
        }
        messages
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
