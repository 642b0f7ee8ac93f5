//! Reads `tokenizer.json` with the `tokenizers` library, which panics on several kinds of damage. They are refused first.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tokenizers::{Result, Tokenizer};

/// What cuts text into pieces. Decoding, framing, padding and truncation are left out.
#[derive(Deserialize, Serialize)]
struct Parts<'a> {
    #[serde(default)]
    added_tokens: Vec<Value>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(borrow)]
    model: &'a RawValue,
}

#[derive(Deserialize)]
struct Model<'a> {
    continuing_subword_prefix: Option<String>,
    merges: Option<Vec<Merge>>,
    #[serde(borrow)]
    vocab: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a merge is not two pieces")]
enum Merge {
    Pair(String, String),
    Spaced(String),
}

pub fn read(description: &str) -> Result<Tokenizer> {
    let parts: Parts = serde_json::from_str(description)?;
    check_steps(&parts.normalizer)?;
    check_steps(&parts.pre_tokenizer)?;
    check_merges(serde_json::from_str(parts.model.get())?)?;
    serde_json::to_string(&parts)?.parse()
}

fn check_merges(model: Model) -> Result<()> {
    let Some(merges) = model.merges else { return Ok(()) };
    if model.continuing_subword_prefix.is_some_and(|prefix| !prefix.is_empty()) {
        return Err("it marks the pieces inside a word, which RoBERTa's does not".into());
    }
    let vocabulary: HashMap<String, IgnoredAny> = serde_json::from_str(model.vocab.get())?;
    for merge in merges {
        let piece = match merge {
            Merge::Pair(left, right) => left + &right,
            Merge::Spaced(header) if header.starts_with("#version") => continue,
            Merge::Spaced(pair) => pair.replace(' ', ""),
        };
        if !vocabulary.contains_key(&piece) {
            return Err(format!("a merge makes {piece:?}, which is not in the vocabulary").into());
        }
    }
    Ok(())
}

/// Steps nest in sequences.
fn check_steps(steps: &Value) -> Result<()> {
    if steps["type"] == "Precompiled" || steps.get("precompiled_charsmap").is_some() {
        let table = steps["precompiled_charsmap"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        table.and_then(|table| check_character_table(&table)).ok_or("its table of characters is damaged")?;
    }
    if steps["length"] == 0 {
        return Err("it cuts text into parts of no length".into());
    }
    match steps {
        Value::Array(list) => list.iter().try_for_each(check_steps),
        Value::Object(fields) => fields.values().try_for_each(check_steps),
        _ => Ok(()),
    }
}

/// SentencePiece's table is a size, a double-array trie and the replacements. Each link must stay inside them.
fn check_character_table(table: &[u8]) -> Option<()> {
    const IS_VALUE: u32 = 1 << 31;
    const HAS_VALUE: u32 = 1 << 8;
    let (size, rest) = table.split_first_chunk()?;
    let (trie, replacements) = rest.split_at_checked(u32::from_le_bytes(*size) as usize)?;
    let replacements = str::from_utf8(replacements).ok()?;
    let units: Vec<u32> = trie.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    // A node's children are in the block of 256 units that it links to.
    let has_whole_blocks = !trie.is_empty() && trie.len().is_multiple_of(256 * size_of::<u32>());
    for (index, &unit) in units.iter().enumerate().filter(|&(index, unit)| index == 0 || unit & IS_VALUE == 0) {
        let linked = units.get(index ^ (unit as usize >> 10 << (unit >> 6 & 8)))?;
        if unit & HAS_VALUE != 0 {
            replacements.get((linked & !IS_VALUE) as usize..)?;
        }
    }
    has_whole_blocks.then_some(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read_with(key: &str, value: Value) -> Result<Tokenizer> {
        let mut description = json!({"model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []}});
        description[key] = value;
        read(&description.to_string())
    }

    /// One block, in which `a` is replaced by the text at `value`, and the root links to unit `root_link`.
    fn normaliser(root_link: u32, value: u32) -> Value {
        let mut units = [0; 256];
        (units[0], units[96], units[128]) = (root_link << 10, (96 ^ 128) << 10 | 1 << 8 | 97, 1 << 31 | value);
        let bytes = [1024].into_iter().chain(units).flat_map(u32::to_le_bytes).chain(*b"b\0");
        let table = BASE64_STANDARD.encode(bytes.collect::<Vec<u8>>());
        json!({"type": "Sequence", "normalizers": [{"type": "Precompiled", "precompiled_charsmap": table}]})
    }

    #[test]
    fn a_sound_table_is_used_and_a_damaged_decoder_is_not_read() {
        let ids = |tokenizer: Result<Tokenizer>| tokenizer.unwrap().encode("a", false).unwrap().get_ids().to_vec();
        assert_eq!(ids(read_with("normalizer", normaliser(1, 0))), [1]);
        assert_eq!(ids(read_with("decoder", json!({"type": "Unheard"}))), [0]);
    }

    #[test]
    fn damage_is_refused_with_its_cause() {
        let bpe = |merges, prefix| json!({"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": merges, "continuing_subword_prefix": prefix});
        let table = |text| json!({"type": "Precompiled", "precompiled_charsmap": text});
        for (key, value, cause) in [
            ("normalizer", normaliser(256, 0), "table of characters"),
            ("normalizer", normaliser(1, 3), "table of characters"),
            ("normalizer", table("AAAAAA=="), "table of characters"),
            ("normalizer", table("/////w=="), "table of characters"),
            ("normalizer", json!({"type": "Precompiled"}), "table of characters"),
            ("pre_tokenizer", json!({"type": "FixedLength", "length": 0}), "no length"),
            ("model", bpe(json!([["a", "b"]]), ""), "makes \"ab\""),
            ("model", bpe(json!(["b a"]), ""), "makes \"ba\""),
            ("model", bpe(json!(["a b"]), "##"), "inside a word"),
        ] {
            let error = read_with(key, value).expect_err(cause).to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
