//! The command line: parsing and printing only.

mod attention;
mod bench;
mod calibrate;
mod check;
mod convert;
mod corpora;
mod curves;
mod eval;
mod examples;
#[cfg(feature = "transformers")]
mod export;
mod flags;
mod inspect;
mod link;
mod messages;
mod output;
mod overwrite;
mod pretrain;
mod progress;
mod quantize;
#[cfg(feature = "serve")]
mod serve;
mod suggest;
mod tag;
mod train;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Finds flat and nested entities in text, and trains the models that do.
#[derive(Parser)]
#[command(name = "spanwise", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print no progress, only warnings and errors
    #[arg(long, short, global = true, display_order = 100)]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Find entities in text
    Tag(tag::Arguments),
    /// Train a model on a labelled corpus
    Train(train::Arguments),
    /// Score a model, or a file of predictions, on exact spans
    Eval(eval::Arguments),
    /// Choose the documents to label next, and write them with the model's entities
    Suggest(suggest::Arguments),
    /// Fit a model's scores to how often it is right on a labelled corpus
    Calibrate(calibrate::Arguments),
    /// Give concepts to the entities that a corpus already has
    Link(link::Arguments),
    /// Compile vocabularies into one small file that opens at once
    Vocabulary(link::Compile),
    /// Rewrite a corpus in another format
    Convert(convert::Arguments),
    /// Show a model's layers, labels and sizes, or a corpus's counts
    Inspect(inspect::Arguments),
    /// Learn BPE merges, word vectors or character language models from unlabelled text
    Pretrain(pretrain::Arguments),
    /// Store a model in int8, a quarter of its size, or in 16 bits
    Quantize(quantize::Arguments),
    /// Write a model of the bert preset as a folder that transformers opens
    #[cfg(feature = "transformers")]
    Export(export::Arguments),
    /// Tag over HTTP
    #[cfg(feature = "serve")]
    Serve(serve::Arguments),
    /// Measure latency, throughput and training speed, with time by kernel
    Bench(bench::Arguments),
    /// Run every kernel of a device against its reference
    Check(check::Arguments),
    /// Print a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
}

pub fn run() -> ExitCode {
    let matches = examples::with_examples(Arguments::command()).get_matches();
    let Arguments { command, quiet } = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    messages::install(quiet);
    crate::files::clean_up_on_interrupt();
    let result = match command {
        Command::Tag(arguments) => tag::run(arguments),
        Command::Train(arguments) => train::run(arguments),
        Command::Eval(arguments) => eval::run(arguments),
        Command::Suggest(arguments) => suggest::run(arguments),
        Command::Calibrate(arguments) => calibrate::run(arguments),
        Command::Link(arguments) => link::run(arguments),
        Command::Vocabulary(arguments) => link::compile(arguments),
        Command::Convert(arguments) => convert::run(arguments),
        Command::Inspect(arguments) => inspect::run(arguments),
        Command::Pretrain(arguments) => pretrain::run(arguments),
        Command::Quantize(arguments) => quantize::run(arguments),
        #[cfg(feature = "transformers")]
        Command::Export(arguments) => export::run(arguments),
        #[cfg(feature = "serve")]
        Command::Serve(arguments) => serve::run(arguments),
        Command::Bench(arguments) => bench::run(arguments),
        Command::Check(arguments) => check::run(arguments),
        Command::Completions { shell } => output::with_output(None, |out| {
            // The library panics at a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "spanwise", &mut script);
            Ok(out.write_all(&script)?)
        }),
    };
    match result {
        Err(error) if error.io_kind() != Some(ErrorKind::BrokenPipe) => {
            log::error!("{error}");
            ExitCode::from(if error.is_wrong_call() { 2 } else { 1 })
        }
        _ => ExitCode::SUCCESS,
    }
}
