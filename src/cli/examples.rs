//! The examples at the end of each command's help.

use clap::Command;

/// The first of each command's is in the program's own help too.
const EXAMPLES: &str = "\
tag --text 'Ivacaftor restores CFTR in patients with cystic fibrosis.'
tag --text 'GATA-3 binds the IL-4 promoter in human T cells.' --model genia
tag abstracts.txt.gz --output found.jsonl
tag notes.csv --model dslim/bert-base-NER --format html --output notes.html
train --train corpus.jsonl --out my-model
train --preset attn-seq2biseq --train train.jsonl --dev dev.jsonl --out my-model
train --preset bert --transformer google-bert/bert-base-cased --train train.conll --out my-bert
train --init my-model --train more.jsonl --out grown
eval test.jsonl --model my-model
eval test.conll --predictions found.jsonl --errors errors.html
suggest abstracts.txt --model my-model --count 50 --format brat --output to-label
suggest pubmed.xml.gz --model my-model --except corpus.jsonl --format label-studio --output tasks.json
calibrate my-model --dev dev.jsonl --out calibrated.safetensors
link corpus.pubtator --output linked.pubtator
vocabulary mondo.obo --output mondo.bin
convert brat-folder --format jsonl --output corpus.jsonl
inspect train.jsonl --dev dev.jsonl
inspect my-model --json
pretrain vectors abstracts.txt --out words.txt
pretrain bpe abstracts.txt --out merges.txt
quantize my-model --out small.safetensors
export my-bert --out for-transformers
serve --model my-model --port 8080
serve --host 0.0.0.0 --token-file token.txt
bench --model my-model --precision int8
check --device cuda
completions bash > ~/.local/share/bash-completion/completions/spanwise";

fn of(name: &str) -> impl Iterator<Item = String> {
    EXAMPLES.lines().filter(move |line| line.split(' ').next() == Some(name)).map(|line| format!("\n  spanwise {line}"))
}

pub fn with_examples(program: Command) -> Command {
    let main: String = ["tag", "train", "eval"].into_iter().filter_map(|name| of(name).next()).collect();
    program.after_help(format!("Examples:{main}")).mut_subcommands(|command| {
        let examples = format!("Examples:{}", of(command.get_name()).collect::<String>());
        match command.get_after_long_help().map(ToString::to_string) {
            Some(more) => command.after_long_help(format!("{more}\n{examples}")).after_help(examples),
            None => command.after_help(examples),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_that_it_accepts() {
        let program = <crate::cli::Arguments as clap::CommandFactory>::command();
        for command in program.get_subcommands() {
            assert!(of(command.get_name()).next().is_some(), "{}", command.get_name());
            for example in of(command.get_name()) {
                let quoted_as_one = example.split(" >").next().unwrap().split('\'').enumerate();
                let words = quoted_as_one
                    .flat_map(|(index, part)| part.split(move |c: char| index % 2 == 0 && c.is_whitespace()));
                program.clone().try_get_matches_from(words.filter(|word| !word.is_empty())).unwrap();
            }
        }
    }
}
