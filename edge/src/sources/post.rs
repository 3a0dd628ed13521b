//! Readings by HTTP POST.
//! - An answer that counts readings is sent only once they are durable.
//! - Browsers say where a POST comes from, and programs do not. Whatever says so is refused, so no page can post here.
//! - Credentials are checked on every request, before its body is read, so a revoked one ends at once.
//! - Connections, the bodies in memory, and each wait for a sender have a limit.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use gapless_bridge::{
    Onward,
    access::{Gate, Principal},
};
use gapless_decode::Decoded;
use gapless_model::{Arrival, Message, PAYLOAD_BYTES_MAX, Reason, Timestamp};
use gapless_security::{Certificate, ListenerSettings};
use gapless_service::{Budget, logs::Throttle, retry};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Body, Incoming},
    header::{self, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::warn;

use super::{Context, settings::Listen};

const PART: &str = "post";
/// Past this, new connections wait in the kernel's queue.
const CONNECTIONS_MAX: usize = 256;
const HEAD_BYTES_MAX: usize = 16 << 10;
/// Past this, requests wait before their bodies are read.
const BODIES_BYTES_MAX: u32 = 4 << 20;
/// For a request's head, for its body, and for room in the spool.
const PATIENCE: Duration = Duration::from_secs(15);

/// A request that the spool has taken cannot be withdrawn, so each retry by an impatient client would be stored too.
/// While one has waited this long, no more are taken.
const OVERDUE: Duration = Duration::from_secs(3);

static REFUSALS: Throttle = Throttle::new();

type Answer = (StatusCode, Value);

#[derive(Clone)]
struct Intake {
    gate: Arc<Gate>,
    onward: Onward,
    bodies: Budget,
    /// The requests that the spool has kept waiting, whether or not their clients are still there.
    overdue: TaskTracker,
}

/// The `[post]` table.
#[derive(Clone, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    listen: Listen,
}

impl Settings {
    /// Binds the listener, and gives the source to run.
    pub fn start(
        self,
        security: &ListenerSettings,
        context: Context,
    ) -> std::io::Result<impl Future<Output = ()> + use<>> {
        let (listener, gate) = self.listen.bind(PART, security)?;
        Ok(serve(listener, Arc::new(gate), context.onward(), context.stop))
    }
}

/// Serves until `stop`, then answers the requests that have begun.
async fn serve(listener: TcpListener, gate: Arc<Gate>, onward: Onward, stop: CancellationToken) {
    let (places, tasks) =
        (Arc::new(Semaphore::new(gate.settings.connections_max().min(CONNECTIONS_MAX))), TaskTracker::new());
    let intake = Intake { gate, onward, bodies: Budget::new(BODIES_BYTES_MAX), overdue: TaskTracker::new() };
    let accept = async || (places.clone().acquire_owned().await, retry::forever(PART, || listener.accept()).await.0);
    while let Some((place, stream)) = stop.run_until_cancelled(accept()).await {
        let (intake, stop) = (intake.clone(), stop.clone());
        stream.set_nodelay(true).ok();
        tasks.spawn(async move {
            let securing = timeout(intake.gate.settings.handshake(), intake.gate.secure(stream));
            let (stream, certificate) = match stop.run_until_cancelled(securing).await {
                Some(Ok(Ok(secured))) => secured,
                Some(Ok(Err(error))) if REFUSALS.allows() => return warn!(%error, "ended a connection"),
                _ => return,
            };
            let answer = |request| intake.answer(request, certificate.as_ref());
            let mut connection = pin!(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(PATIENCE)
                    .max_buf_size(HEAD_BYTES_MAX)
                    // A sender that closes its own half has not withdrawn its request.
                    .half_close(true)
                    .serve_connection(TokioIo::new(stream), service_fn(answer))
            );
            if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                connection.await.ok();
            }
            drop(place);
        });
    }
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

impl Intake {
    async fn answer(
        &self,
        request: Request<Incoming>,
        certificate: Option<&Certificate>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let (Ok((status, body)) | Err((status, body))) = self.take(request, certificate).await;
        metrics::counter!("gapless_edge_posts_total", "status" => status.as_str().to_owned()).increment(1);
        let mut response = Response::new(Full::from(format!("{body}\n")));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        match status {
            StatusCode::SERVICE_UNAVAILABLE => headers.insert(header::RETRY_AFTER, HeaderValue::from_static("5")),
            StatusCode::METHOD_NOT_ALLOWED => headers.insert(header::ALLOW, HeaderValue::from_static("POST")),
            StatusCode::UNAUTHORIZED => {
                // One that has no credentials may not keep a place.
                headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
                headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"gapless\""))
            }
            _ => None,
        };
        Ok(response)
    }

    fn identify(
        &self,
        request: &Request<Incoming>,
        certificate: Option<&Certificate>,
    ) -> Result<Option<Arc<Principal>>, Answer> {
        let basic = request.headers().get(header::AUTHORIZATION).and_then(|value| {
            let (_, pair) =
                value.to_str().ok()?.split_once(' ').filter(|parts| parts.0.eq_ignore_ascii_case("basic"))?;
            String::from_utf8(BASE64_STANDARD.decode(pair.trim()).ok()?).ok()
        });
        let login = basic.as_ref().and_then(|pair| pair.split_once(':'));
        self.gate.admit(certificate, login.map(|(name, password)| (name, password.as_bytes()))).map_err(|error| {
            if REFUSALS.allows() {
                warn!(%error, "refused a request");
            }
            failure(StatusCode::UNAUTHORIZED, "the credentials are missing, wrong or revoked")
        })
    }

    async fn take(&self, request: Request<Incoming>, certificate: Option<&Certificate>) -> Result<Answer, Answer> {
        let principal = self.identify(&request, certificate)?;
        let topic = admit(&request)?;
        let no_room =
            || failure(StatusCode::SERVICE_UNAVAILABLE, "the spool has no room; nothing was taken, so send it again");
        let busy = |_| no_room();
        let length = request.body().size_hint().upper().map_or(PAYLOAD_BYTES_MAX, |length| length as usize);
        let _share = timeout(PATIENCE, self.bodies.take(length)).await.map_err(busy)?;
        let payload = match timeout(PATIENCE, Limited::new(request.into_body(), PAYLOAD_BYTES_MAX).collect()).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
            Ok(Err(error)) => return Err(failure(StatusCode::BAD_REQUEST, error)),
            Err(_) => return Err(failure(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time")),
        };
        let (arrival, mut decoded) = (Arrival { at: Timestamp::now(), nonce: fastrand::i64(..) }, Decoded::default());
        let message = Message { topic: &topic, payload: &payload, arrival, redelivered: false, retained: false };
        self.onward.decoder.decode_from(principal.as_ref().map(|principal| &*principal.sender), &message, &mut decoded);
        let batch = decoded.batch;
        let readings = batch.readings.len();
        let answer = match batch.refused.first().map(|item| &item.refusal) {
            Some(why) => (
                if why.reason == Reason::NOT_PERMITTED {
                    StatusCode::FORBIDDEN
                } else {
                    StatusCode::UNPROCESSABLE_ENTITY
                },
                json!({ "readings": readings, "reason": why.reason, "error": why.cause }),
            ),
            None => (StatusCode::OK, json!({ "readings": readings })),
        };
        if !self.overdue.is_empty() {
            return Err(no_room());
        }
        if !batch.is_empty() {
            let mut durable = timeout(PATIENCE, self.onward.sink.submit(batch)).await.map_err(busy)?;
            let outcome = match timeout(OVERDUE, &mut durable).await {
                Ok(outcome) => outcome,
                Err(_) => self.overdue.spawn(durable).await.map_err(|_| no_room())?,
            };
            outcome.map_err(|error| failure(StatusCode::SERVICE_UNAVAILABLE, error))?;
        }
        Ok(answer)
    }
}

/// The topic that a request stands for, if its head is in order.
fn admit(request: &Request<Incoming>) -> Result<String, Answer> {
    let headers = request.headers();
    if headers.contains_key(header::ORIGIN) || headers.contains_key("sec-fetch-site") {
        return Err(failure(StatusCode::FORBIDDEN, "web pages may not post readings; send no Origin header"));
    }
    let unknown = || failure(StatusCode::NOT_FOUND, "post to /readings, /readings/DEVICE or /topics/TOPIC");
    let path = percent_encoding::percent_decode_str(request.uri().path()).decode_utf8().map_err(|_| unknown())?;
    let topic = match path.strip_prefix("/topics/") {
        Some(topic) if !topic.is_empty() => topic.into(),
        _ if path == "/readings" || path.starts_with("/readings/") => format!("gapless{path}"),
        _ => return Err(unknown()),
    };
    if request.method() != Method::POST {
        Err(failure(StatusCode::METHOD_NOT_ALLOWED, "readings are sent with POST"))
    } else if headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        Err(failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed"))
    } else if request.body().size_hint().lower() > PAYLOAD_BYTES_MAX as u64 {
        Err(too_large())
    } else {
        Ok(topic)
    }
}

fn too_large() -> Answer {
    failure(StatusCode::PAYLOAD_TOO_LARGE, format_args!("a body may have {PAYLOAD_BYTES_MAX} bytes; send it in parts"))
}

fn failure(status: StatusCode, cause: impl ToString) -> Answer {
    (status, json!({ "error": cause.to_string() }))
}
