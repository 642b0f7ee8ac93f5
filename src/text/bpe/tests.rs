//! BPE against what subword-nmt printed: see `tests/peers/subword_nmt_outputs.py`.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;

use super::*;
use crate::error::Result;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/bpe").join(name)
}

fn read(text: &str) -> Result<Bpe> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    Bpe::read(file.path())
}

fn units(bpe: &Bpe, word: &str) -> String {
    bpe.segment(word).iter().map(|range| Bpe::unit(word, range)).collect::<Vec<_>>().join(" ")
}

/// Cuts the words of subword-nmt's output again, and returns how many there were.
#[track_caller]
fn assert_cuts_as(bpe: &Bpe, output: &Path) -> usize {
    let output = fs::read_to_string(output).unwrap();
    let rows = output.lines().map(|line| line.split_once('\t').unwrap());
    rows.map(|(word, expected)| assert_eq!(units(bpe, word), expected)).count()
}

fn learn_from(counts: &Path, merges: usize) -> Bpe {
    let counts = fs::read_to_string(counts).unwrap();
    let rows = counts.lines().map(|line| line.split_once(' ').unwrap());
    Bpe::learn(rows.map(|(word, count)| (word, count.parse().unwrap())), merges)
}

#[test]
fn words_are_cut_as_subword_nmt_cuts_them() {
    for name in ["learned", "unversioned", "shuffled"] {
        let bpe = Bpe::read(&fixture(&format!("{name}.codes"))).unwrap();
        assert!(assert_cuts_as(&bpe, &fixture(&format!("{name}.tsv"))) > 100);
    }
}

#[test]
fn the_merges_learned_are_those_of_subword_nmt() {
    let expected = Bpe::read(&fixture("learned.codes")).unwrap();
    assert_eq!(learn_from(&fixture("counts.txt"), usize::MAX).codes(), expected.codes());
    assert_eq!(learn_from(&fixture("counts.txt"), 7).codes().merges, expected.codes().merges[..7]);
}

#[test]
#[ignore = "needs the outputs of tests/peers/subword_nmt_outputs.py, and the corpora"]
fn bc2gm_is_cut_and_learned_from_as_by_subword_nmt() {
    let outputs = crate::files::path_variable("SPANWISE_PEER_OUTPUTS").expect("SPANWISE_PEER_OUTPUTS is not set");
    let codes = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/bytener/pmc_codes_file_ALL_50000.gz");
    let words = assert_cuts_as(&Bpe::read(&codes).unwrap(), &outputs.join("bpe-bc2gm.tsv"));
    assert!(words > 100_000);
    let mended = Bpe::read(&outputs.join("bpe-mended.codes")).unwrap();
    assert_eq!(assert_cuts_as(&mended, &outputs.join("bpe-bc2gm-mended.tsv")), words);
    let expected = Bpe::read(&outputs.join("bpe-bc2gm.codes")).unwrap();
    assert!(learn_from(&outputs.join("bpe-bc2gm-counts.txt"), 5000) == expected);
    println!("{words} words and {} merges are identical", expected.codes().merges.len());
}

#[test]
fn codes_survive_files_and_json() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["learned.codes", "unversioned.codes"] {
        let bpe = Bpe::read(&fixture(name)).unwrap();
        bpe.write(&folder.path().join("plain")).unwrap();
        assert_eq!(fs::read(folder.path().join("plain")).unwrap(), fs::read(fixture(name)).unwrap());
        bpe.write(&folder.path().join("packed.gz")).unwrap();
        assert_eq!(Bpe::read(&folder.path().join("packed.gz")).unwrap(), bpe);
        assert_eq!(serde_json::from_str::<Bpe>(&serde_json::to_string(&bpe).unwrap()).unwrap(), bpe);
    }
}

#[test]
fn untidy_codes_are_read_and_bad_ones_refused() {
    let clean = read("#version: 0.2\na b\nab c</w>\n").unwrap();
    assert_eq!(read("\u{feff}\r\n#version: 0.2\r\na\tb\r\n\r\n ab  c</w> ").unwrap(), clean);
    assert_eq!(read("name <stdin>\n#version: 0.2\na b\n").unwrap().codes().version, Version::SeparateEnd);
    for (text, cause) in [
        ("", "no BPE merges"),
        ("a b\na b 12\n", ":2: expected the 2 symbols of a merge, found 3"),
        ("#version: 0.3\n", ":1: only versions"),
    ] {
        let message = read(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_very_long_word_is_learned_from_and_cut() {
    let word: String =
        (0..50_000u64).map(|i| b"ACGT"[(i * i * 2_654_435_761 % 1_000_003 % 4) as usize] as char).collect();
    let units = Bpe::learn([(word.as_str(), 1)].into_iter(), 1000).segment(&word);
    assert!(units.len() < word.len() / 3 && units.last().unwrap().end == word.len());
}

proptest! {
    #![proptest_config(crate::text::seeded())]

    #[test]
    fn units_cover_the_word_and_learning_ignores_order(words in prop::collection::vec("[abβ</w>]{0,9}", 1..20)) {
        let counted = || words.iter().map(|word| (word.as_str(), 2));
        let bpe = Bpe::learn(counted(), 12);
        prop_assert_eq!(&bpe, &Bpe::learn(counted().rev(), 12));
        for word in &words {
            prop_assert_eq!(&bpe.segment(word).into_iter().map(|unit| &word[unit]).collect::<String>(), word);
        }
    }
}
