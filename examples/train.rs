//! Trains a model and scores it: `cargo run --release --example train -- TRAIN TEST FOLDER`

use spanwise::{Options, Scores, Tagger, Trainer, read_corpus};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [train, test, out] = &arguments[..] else { return Err("give two corpora and a new folder".into()) };

    let trainer = Trainer::new("word-crf")?.set("train.epochs", "10")?;
    trainer.train(read_corpus(train)?, Vec::new(), out, |progress| {
        if progress.epoch_ended {
            eprintln!("epoch {}: loss {:.4}", progress.epoch, progress.loss);
        }
    })?;

    let gold = read_corpus(test)?;
    let mut predicted = gold.clone();
    Tagger::open(out, &Options::default())?.tag_documents(&mut predicted)?;
    println!("{}", Scores::of(&gold, &predicted)?);
    Ok(())
}
