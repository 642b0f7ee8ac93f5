//! Checksums of what a run learns from, so that it is not resumed on anything else.

use serde_json::Value;

use super::trainer::Initialiser;
use crate::backend::random::Random;
use crate::error::Result;
use crate::model::{ModelConfig, Network};
use crate::nn::Group;
use crate::text::Document;

/// Tells one corpus from another.
pub fn fingerprint(documents: &[Document]) -> Value {
    let mut hash = Random::new(0);
    for document in documents {
        hash = hash.child(document.text.len() as u64).named(&document.text);
        for entity in &document.entities {
            hash = hash.child(entity.start as u64).child(entity.end as u64).named(&entity.label);
        }
        for word in document.sentences.iter().flatten().flatten() {
            hash = hash.child(word.end as u64);
        }
        for stretch in &document.unknown {
            hash = hash.child(stretch.start as u64).child(stretch.end as u64);
        }
        for text in document.labelled_types.iter().chain(&document.columns).flatten() {
            hash = hash.named(text);
        }
    }
    format!("{:016x}", hash.bits(0)).into()
}

/// Tells the weights of one `group`, or all, from others. A checkpoint holds neither the frozen weights nor the model of
/// `--init`, so a run must not be resumed over different ones.
pub fn weights_fingerprint(config: &ModelConfig, initialiser: Initialiser, group: Option<Group>) -> Result<Value> {
    const BLOCK: usize = 1 << 14;
    let (mut hasher, mut block) = (crc32fast::Hasher::new(), vec![0.0_f32; BLOCK]);
    for spec in Network::new(config).layout.specs().iter().filter(|spec| group.is_none_or(|group| spec.group == group))
    {
        let values = initialiser(spec)?;
        for first in (0..spec.size()).step_by(BLOCK) {
            let block = &mut block[..BLOCK.min(spec.size() - first)];
            values.read(first, block);
            hasher.update(bytemuck::cast_slice(block));
        }
        values.release();
    }
    if let Some(gazetteer) = &config.gazetteer {
        hasher.update(bytemuck::cast_slice((**gazetteer.entries()).as_ref()));
    }
    Ok(format!("{:08x}", hasher.finalize()).into())
}
