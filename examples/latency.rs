//! Prints the median seconds of one call: `cargo run --release --example latency -- "IL-4 rose." 1000`

use std::time::Instant;

use spanwise::{Options, Tagger};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [text, calls] = &arguments[..] else { return Err("give a text and a number of calls".into()) };
    let tagger = Tagger::embedded(&Options::default())?;
    let mut times = Vec::new();
    for _ in 0..calls.parse::<usize>()?.max(1) {
        let started = Instant::now();
        tagger.tag(text)?;
        times.push(started.elapsed());
    }
    times.sort();
    println!("{}", times[times.len() / 2].as_secs_f64());
    Ok(())
}
