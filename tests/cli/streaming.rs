//! `tag` in a conversation, where the next document is sent only once the last has been answered.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::harness::Scratch;

/// Sends each message down a pipe that stays open, and waits for a line with its answer in it.
#[track_caller]
fn converse(flags: &str, exchanges: &[(impl AsRef<[u8]>, &str)]) {
    let scratch = Scratch::new();
    let mut command = scratch.command(&format!("tag --threads 1 {flags}"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
    for (message, answer) in exchanges {
        input.write_all(message.as_ref()).unwrap();
        let mut lines = std::iter::from_fn(|| lines.recv_timeout(Duration::from_secs(60)).ok());
        assert!(lines.any(|line| line.contains(answer)), "tag {flags}: no {answer}");
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

const FIRST: &str = r#"{"text": "IL-2 rose","#;
const SECOND: &str = r#"{"text": "It fell","#;
const EMPTY: &str = r#"{"text": "","#;

#[test]
fn every_input_format_is_answered_at_once_named_or_detected() {
    let formats = [
        ("text", "IL-2 rose\n", "It fell\n"),
        ("jsonl", "{\"text\": \"IL-2 rose\"}\n", "{\"text\": \"It fell\"}\n"),
        ("conll", "IL-2\tB-protein\nrose\tO\n\n", "It\tO\nfell\tO\n\n"),
        ("conll", "-DOCSTART- O\n\n# a remark\n\nIL-2 B-protein\nrose O\n\n", "It O\nfell O\n\n"),
        ("conll", "My own corpus\n\nIL-2 B-protein\nrose O\n\n", "It O\nfell O\n\n"),
    ];
    for (format, first, second) in formats {
        for line_end in ["\n", "\r\n", "\r"] {
            let exchanges = [(first.replace('\n', line_end), FIRST), (second.replace('\n', line_end), SECOND)];
            converse("", &exchanges);
            converse(&format!("--input-format {format}"), &exchanges);
        }
    }
    converse("--input-format conll", &[("IL-2\nrose\n\n", FIRST), ("It\nfell\n\n", SECOND)]);
    converse("--input-format paragraphs", &[("IL-2 rose\n\n", FIRST), ("It fell\n\n", SECOND)]);
}

#[test]
fn a_blank_first_line_does_not_settle_the_format() {
    converse("", &[("\n", EMPTY), ("{\"text\": \"IL-2 rose\"}\n", FIRST)]);
    converse("", &[("\n", EMPTY), ("\n", EMPTY), ("IL-2 rose\n", FIRST), ("{\"text\": 1}\n", r#""{\"text\": 1}""#)]);
}

#[test]
fn every_output_format_is_written_at_once() {
    for (format, first, second) in [("text", " rose", "It fell"), ("conll", "rose\tO", "fell\tO"), ("bytener", "", "")]
    {
        converse(&format!("--format {format}"), &[("IL-2 rose\n", first), ("It fell\n", second)]);
    }
}

#[test]
fn so_is_text_in_utf16_or_gzip() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    converse("", &[(utf16("\u{feff}IL-2 rose\n"), FIRST), (utf16("It fell\n"), SECOND)]);

    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(b"IL-2 rose\n").and_then(|()| encoder.flush()).unwrap();
    let first = std::mem::take(encoder.get_mut());
    encoder.write_all(b"It fell\n").unwrap();
    converse("", &[(first, FIRST), (encoder.finish().unwrap(), SECOND)]);
}
