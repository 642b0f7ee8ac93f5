//! The requests that wait for the model. It takes all that have come, so a lone one never waits for company.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use hyper::StatusCode;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use super::metrics::Metrics;
use super::reply::Refusal;
use crate::error::{Error, Result};
use crate::{Document, Tagger};

/// A batch takes no further request once it has this much text. More would only make its first requests wait.
const BATCH_BYTES: usize = 1 << 15;

struct Job {
    documents: Vec<Document>,
    answer: oneshot::Sender<Result<Vec<Document>>>,
}

pub struct Queue(mpsc::Sender<Job>);

impl Queue {
    pub fn start(tagger: Tagger, length: usize, metrics: Arc<Metrics>) -> Result<Self> {
        let (sender, mut waiting) = mpsc::channel(length);
        thread::Builder::new().name("spanwise".into()).spawn(move || {
            while let Some(batch) = next_batch(&mut waiting) {
                metrics.count_batch(batch.len(), batch.iter().map(|job| job.documents.len()).sum());
                answer(&tagger, batch);
            }
        })?;
        Ok(Self(sender))
    }

    pub fn waiting(&self) -> usize {
        self.0.max_capacity() - self.0.capacity()
    }

    /// If this future is dropped, as when a client goes away, its work is skipped or stopped.
    pub async fn tag(&self, documents: Vec<Document>) -> Result<Vec<Document>, Refusal> {
        let (answer, answered) = oneshot::channel();
        if let Err(TrySendError::Full(_)) = self.0.try_send(Job { documents, answer }) {
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too many requests are waiting; try again later"));
        }
        let outcome = answered.await.unwrap_or_else(|_| Err(Error::new("the model has stopped")));
        outcome
            .inspect_err(|error| log::error!("{error}"))
            .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))
    }
}

fn next_batch(waiting: &mut mpsc::Receiver<Job>) -> Option<Vec<Job>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES {
        let next = if batch.is_empty() { Some(waiting.blocking_recv()?) } else { waiting.try_recv().ok() };
        let Some(job) = next else { break };
        if !job.answer.is_closed() {
            bytes += job.documents.iter().map(|document| document.text.len() + 1).sum::<usize>().max(1);
            batch.push(job);
        }
    }
    Some(batch)
}

fn answer(tagger: &Tagger, mut batch: Vec<Job>) {
    let counts: Vec<usize> = batch.iter().map(|job| job.documents.len()).collect();
    let mut documents: Vec<Document> = batch.iter_mut().flat_map(|job| job.documents.drain(..)).collect();
    let is_wanted = || batch.iter().any(|job| !job.answer.is_closed());
    let outcome = catch_unwind(AssertUnwindSafe(|| tagger.tag_documents_while(&mut documents, &is_wanted)));
    let outcome = outcome.unwrap_or_else(|_| Err(Error::new("a fault in spanwise stopped the tagging")));

    let (mut documents, is_alone) = (documents.into_iter(), batch.len() == 1);
    for (mut job, count) in batch.into_iter().zip(counts) {
        job.documents.extend(documents.by_ref().take(count));
        match &outcome {
            Ok(()) => drop(job.answer.send(Ok(job.documents))),
            Err(error) if is_alone => drop(job.answer.send(Err(Error::new(error)))),
            // One request's failure is not another's.
            Err(_) => answer(tagger, vec![job]),
        }
    }
}
