//! The command line: parsing and printing only.

mod bench;
mod check;
mod convert;
mod curves;
mod eval;
mod flags;
mod inspect;
mod messages;
mod pretrain;
mod quantize;
mod tag;
mod train;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Finds flat and nested entities in text, and trains the models that do.
#[derive(Parser)]
#[command(name = "spanwise", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print no progress, only warnings and errors
    #[arg(long, short, global = true, display_order = 100)]
    quiet: bool,
}

const EXAMPLES: &str = "Examples:
  spanwise tag --text 'GATA-3 binds the IL-4 promoter in human T cells.'
  spanwise train --preset attn-seq2biseq --train train.jsonl --dev dev.jsonl --out my-model
  spanwise eval test.jsonl --model my-model";

#[derive(Subcommand)]
enum Command {
    /// Find entities in text
    Tag(tag::Arguments),
    /// Train a model on a labelled corpus
    Train(train::Arguments),
    /// Score a model, or a file of predictions, on exact spans
    Eval(eval::Arguments),
    /// Rewrite a corpus in another format
    Convert(convert::Arguments),
    /// Show a model's layers, labels and sizes, or a corpus's counts
    Inspect(inspect::Arguments),
    /// Learn BPE merges, word vectors or character language models from unlabelled text
    Pretrain(pretrain::Arguments),
    /// Store a model in int8, a quarter of its size, or in 16 bits
    Quantize(quantize::Arguments),
    /// Measure latency, throughput and training speed, with time by kernel
    Bench(bench::Arguments),
    /// Run every kernel of a device against its reference
    Check(check::Arguments),
}

pub fn run() -> ExitCode {
    let Arguments { command, quiet } = Arguments::parse();
    messages::install(quiet);
    let result = match command {
        Command::Tag(arguments) => tag::run(arguments),
        Command::Train(arguments) => train::run(arguments),
        Command::Eval(arguments) => eval::run(arguments),
        Command::Convert(arguments) => convert::run(arguments),
        Command::Inspect(arguments) => inspect::run(arguments),
        Command::Pretrain(arguments) => pretrain::run(arguments),
        Command::Quantize(arguments) => quantize::run(arguments),
        Command::Bench(arguments) => bench::run(arguments),
        Command::Check(arguments) => check::run(arguments),
    };
    match result {
        Err(error) if error.io_kind() != Some(ErrorKind::BrokenPipe) => {
            log::error!("{error}");
            ExitCode::from(if error.is_wrong_call() { 2 } else { 1 })
        }
        _ => ExitCode::SUCCESS,
    }
}
