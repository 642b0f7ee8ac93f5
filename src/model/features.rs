//! A word's input vector: `x = [transformer ; word table ; characters]`, whichever the model has.

use std::ops::Range;

use super::{Batch, Blueprint};
use crate::backend::{Backend, Mat, Matrix, Training, Write};
use crate::nn::{Bert, BertSaved, BertShape, CharacterEncoder, CharactersSaved, Context, Embedding, Gradients, Layout};

/// Each layer with its columns of `x`.
pub struct Features {
    transformer: Option<(Bert, Range<usize>)>,
    words: Option<(Embedding, Range<usize>)>,
    characters: Option<(CharacterEncoder, Range<usize>)>,
    pub outputs: usize,
}

pub struct FeaturesSaved<B: Backend> {
    transformer: Option<BertSaved<B>>,
    characters: Option<CharactersSaved<B>>,
}

impl Features {
    pub fn new(layout: &mut Layout, blueprint: &Blueprint) -> Self {
        let settings = &blueprint.settings;
        let mut outputs = 0;
        let mut next_columns = |count: usize| {
            outputs += count;
            outputs - count..outputs
        };
        let transformer = blueprint.transformer.as_ref().map(|parts| {
            let (config, settings) = (&parts.config, &settings.transformer);
            let shape = BertShape {
                vocabulary: config.vocabulary,
                positions: config.positions,
                token_types: config.token_types,
                width: config.width,
                heads: config.heads,
                feed_forward: config.feed_forward,
                layers: config.layers,
                epsilon: config.epsilon,
                dropout: settings.dropout,
                read_layers: settings.layers.min(config.layers),
                pooling: settings.pooling,
                frozen_layers: if settings.fine_tune { settings.frozen_layers } else { config.layers },
            };
            let bert = Bert::new(layout, shape);
            let columns = next_columns(bert.outputs());
            (bert, columns)
        });
        let words = blueprint.lexicon.as_ref().map(|lexicon| {
            (Embedding::new(layout, "words", lexicon.rows(), settings.words.size), next_columns(settings.words.size))
        });
        let characters = blueprint.alphabet.as_ref().map(|alphabet| {
            let sizes = &settings.characters;
            let encoder =
                CharacterEncoder::new(layout, "characters", alphabet.rows(), sizes.size, sizes.units, sizes.outputs);
            (encoder, next_columns(sizes.outputs))
        });
        Self { transformer, words, characters, outputs }
    }

    pub fn forward<B: Backend>(&self, cx: &Context<B>, batch: &Batch<B>) -> (Matrix<B>, FeaturesSaved<B>) {
        let mut x = cx.matrix(batch.sequences.rows(), self.outputs);
        let mut saved = FeaturesSaved { transformer: None, characters: None };
        if let (Some((bert, columns)), Some(pieces)) = (&self.transformer, &batch.pieces) {
            saved.transformer = Some(bert.forward_into(cx, pieces, x.columns_mut(columns.clone())));
        }
        if let (Some((table, columns)), Some(words)) = (&self.words, &batch.words) {
            table.forward_into(cx, words, Write::Set, x.columns_mut(columns.clone()));
        }
        if let (Some((encoder, columns)), Some(spellings)) = (&self.characters, &batch.spellings) {
            saved.characters = encoder.forward_into(cx, spellings, x.columns_mut(columns.clone()));
        }
        (x, saved)
    }

    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        saved: FeaturesSaved<B>,
        batch: &Batch<B>,
        d_x: Mat<B>,
    ) {
        if let (Some((bert, columns)), Some(pieces), Some(saved)) =
            (&self.transformer, &batch.pieces, saved.transformer)
        {
            bert.backward(cx, grads, saved, pieces, d_x.columns(columns.clone()));
        }
        if let (Some((table, columns)), Some(words)) = (&self.words, &batch.words) {
            table.backward(cx, grads, words, d_x.columns(columns.clone()));
        }
        if let (Some((encoder, columns)), Some(spellings), Some(saved)) =
            (&self.characters, &batch.spellings, saved.characters)
        {
            encoder.backward(cx, grads, saved, spellings, d_x.columns(columns.clone()));
        }
    }
}
