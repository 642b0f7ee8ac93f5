//! Reading a request's body, within limits of size and time.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::EXPECT;
use hyper::http::request::Parts;

use super::reply::Refusal;

/// How much of a refused body is read and dropped. To close on a client that is still sending would lose the answer.
const MOST_DISCARDED: usize = 64 << 20;

pub async fn read(head: &Parts, mut body: Incoming, limit: usize, timeout: Duration) -> Result<Vec<u8>, Refusal> {
    let too_large =
        || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {limit} bytes"));
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced > limit && (head.headers.contains_key(EXPECT) || announced - limit > MOST_DISCARDED) {
        return Err(too_large());
    }
    let (mut bytes, mut length) = (Vec::new(), 0);
    let reading = async {
        while length <= limit + MOST_DISCARDED
            && let Some(frame) = body.frame().await
        {
            let frame = frame.map_err(|cause| Refusal::bad_request(format!("the body is broken: {cause}")))?;
            let data = frame.into_data().unwrap_or_default();
            length += data.len();
            if length.max(announced) <= limit {
                bytes.extend_from_slice(&data);
            }
        }
        Ok::<(), Refusal>(())
    };
    match tokio::time::timeout(timeout, reading).await {
        _ if length.max(announced) > limit => Err(too_large()),
        Ok(outcome) => outcome.map(|()| bytes),
        Err(_) => Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, format!("the body did not come within {timeout:?}"))),
    }
}
