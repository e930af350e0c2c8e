//! Passes one request on to the API server and its answer back, or does to it what its fault says.

use std::{io, sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes},
    extract::State,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use http::{
    StatusCode,
    header::{CONTENT_TYPE, HOST, RETRY_AFTER, TRANSFER_ENCODING},
    request::Parts,
};
use serde_json::{Value, json};
use tokio::time::{sleep, sleep_until};

use super::{Call, Fault, Line, Shared};
use crate::clock;

pub(super) async fn relay(State(shared): State<Arc<Shared>>, head: Parts, body: Bytes) -> Response {
    let call = shared.admit(Call::new(head.method.clone(), &head.uri, &body));
    if shared.line.borrow().cut_off {
        until(&shared, |line| !line.cut_off).await;
        return hang_up();
    }
    // In a task of its own, since a request that is on its way does not die with its sender.
    let send = |delay| tokio::spawn(forward(Arc::clone(&shared), Arc::clone(&call), head, body, delay));
    let answer = match call.fault {
        None => send(Duration::ZERO).await,
        Some(Fault::Slow(delay)) => send(delay).await,
        Some(Fault::LostReply) => send(Duration::ZERO).await.map(|_| None),
        Some(Fault::Late(delay)) => {
            drop(send(delay));
            return refuse(504);
        }
        Some(Fault::Status(code)) => return refuse(code),
        Some(Fault::Expired) => {
            return format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into_response();
        }
    };
    match answer {
        Ok(Some(answer)) if call.is_watch() => answer.map(|events| follow(shared, call, events)),
        Ok(Some(answer)) => answer,
        Ok(None) | Err(_) => hang_up(),
    }
}

async fn forward(
    shared: Arc<Shared>,
    call: Arc<Call>,
    mut head: Parts,
    body: Bytes,
    delay: Duration,
) -> Option<Response> {
    if !delay.is_zero() {
        sleep(delay).await;
    }
    head.headers.remove(HOST);
    let mut answer = shared.upstream.send(http::Request::from_parts(head, body.into())).await.ok()?;
    call.answer.get_or_init(|| answer.status());
    answer.headers_mut().remove(TRANSFER_ENCODING);
    Some(answer.map(Body::new))
}

/// The events of a watch, for as long and as fast as the line lets them through.
fn follow(shared: Arc<Shared>, call: Arc<Call>, events: Body) -> Body {
    let start = (shared, call, events.into_data_stream());
    Body::from_stream(stream::unfold(start, |(shared, call, mut events)| async move {
        let next = async {
            let next = events.next().await;
            let stalled = shared.line.borrow().stalled.get(&call.resource).copied();
            if let Some(end) = stalled.filter(|end| *end > clock::instant()) {
                sleep_until(end.into()).await;
            }
            until(&shared, |line| !line.cut_off).await;
            next
        };
        let next = tokio::select! {
            next = next => next?.map_err(io::Error::other),
            () = until(&shared, |line| line.broken.get(&call.resource) > Some(&call.at)) => Err(reset()),
        };
        Some((next, (shared, call, events)))
    }))
}

async fn until(shared: &Shared, holds: impl FnMut(&Line) -> bool) {
    drop(shared.line.subscribe().wait_for(holds).await);
}

fn reset() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

/// A body that fails makes the server close the connection.
fn hang_up() -> Response {
    Body::from_stream(stream::iter([Err::<Bytes, _>(reset())])).into_response()
}

fn refuse(code: u16) -> Response {
    let head = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let retry_after = (code == 429).then_some([(RETRY_AFTER, "1")]);
    (head, retry_after, [(CONTENT_TYPE, "application/json")], status(code).to_string()).into_response()
}

fn status(code: u16) -> Value {
    let reason = match code {
        403 => "Forbidden",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        504 => "Timeout",
        _ => "InternalError",
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason,
        "message": format!("the proxy injected a {code}"),
        "details": (code == 429).then(|| json!({"retryAfterSeconds": 1})),
    })
}
