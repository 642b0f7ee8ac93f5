//! Scoring every word piece of whole texts, as transformers' pipeline does. Nothing is split into sentences.

use super::aggregation::{Aggregation, TokenGroup, aggregate};
use super::batching::in_batches;
use super::parallel::Threads;
use super::predictor::{BATCH_WORDS, Call};
use crate::backend::Backend;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Batch, Model, Passage, softmax};
use crate::nn::Context;
use crate::text::pieces::Pieces;
use crate::text::windows::windows;

pub fn classify<B: Backend>(
    Model { backend, config, network, weights }: &Model<B>,
    texts: &[&str],
    strategy: Aggregation,
    call: Call,
) -> Result<Vec<Vec<TokenGroup>>> {
    let transformer = config.token_classifier().map_err(|obstacle| Error::usage(format!("this model {obstacle}")))?;
    let threads = Threads::for_texts(texts.iter().copied(), call.threads);
    let tokens = threads.map(texts.iter(), |text| transformer.pieces.tokens(text, !config.is_imported()));
    let tokens = tokens.into_iter().collect::<Result<Vec<_>>>()?;

    let mut passages = Vec::new();
    for tokens in tokens.iter().filter(|tokens| !tokens.is_empty()) {
        for window in windows(tokens.len(), transformer.config.max_pieces()) {
            let first = window.owned.map(|piece| (piece - window.pieces.start) as u32).collect();
            let ids = tokens[window.pieces].iter().map(|token| token.id).collect();
            passages.push(Passage::Pieces(Pieces { ids, first }));
        }
    }
    let (cx, mut scores) = (Context::inference(backend, weights), Vec::new());
    let prepare = |passages: &[&Passage]| Batch::new(backend, config, passages, None);
    in_batches(prepare, &passages.iter().collect::<Vec<_>>(), BATCH_WORDS, call.goes_on, |_, batch| {
        scores.extend(backend.download(network.scores(&cx, batch)?.view())?);
        Ok(())
    })?;
    scores.chunks_mut(config.labels.len()).for_each(softmax);
    if !scores.iter().all(|score| score.is_finite()) {
        return Err(Error::new("the model's scores are not finite: its weights are damaged or have diverged")
            .or_kind(ErrorKind::Model));
    }

    let (decode, mut rest) = (transformer.pieces.decoder()?, &scores[..]);
    let scored = tokens.iter().map(|tokens| (tokens, rest.split_off(..tokens.len() * config.labels.len())));
    Ok(threads.map(scored, |(tokens, rows)| {
        let mut groups = aggregate(tokens, rows.unwrap_or_default(), &config.labels, strategy, &decode);
        groups.retain(|group| Some(group.score) >= call.threshold);
        groups
    }))
}
