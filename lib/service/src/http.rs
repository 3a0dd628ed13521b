//! `/metrics`, `/healthz` and `/readyz`, which answer from the start, and any routes that are mounted later.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
    serve::Listener,
};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
};
use tower::ServiceExt;
use tracing::info;

use crate::health;

/// Every histogram is in seconds: from a quick write to a backlog of a day.
const BUCKETS_SECONDS: [f64; 16] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0, 3600.0, 86400.0];

/// Room for a fleet that reconnects all at once.
const BACKLOG: u32 = 16_384;

/// Further connections wait. One that sends no whole request in time is closed, so that idle ones cannot keep it full.
const CONNECTIONS_MAX: usize = 512;
const HEAD_WITHIN: Duration = Duration::from_secs(10);
const HEAD_BYTES_MAX: usize = 64 << 10;

static ADDRESS: OnceLock<SocketAddr> = OnceLock::new();
static MOUNTED: OnceLock<Router> = OnceLock::new();

/// Where [`start`] has this process listen.
pub fn address() -> Option<SocketAddr> {
    ADDRESS.get().copied()
}

/// Serves these routes too, from now on.
pub fn mount(routes: Router) {
    MOUNTED.get_or_init(|| routes);
}

async fn mounted(request: Request) -> Response {
    match MOUNTED.get() {
        Some(routes) => routes.clone().oneshot(request).await.into_response(),
        None => (StatusCode::NOT_FOUND, "only /metrics, /healthz and /readyz are here, as yet\n").into_response(),
    }
}

/// Listens on the address. `flag` is how the user chooses another.
pub fn bind(address: SocketAddr, flag: &str) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Connections inherit it, so that one whose peer has vanished gives up its place in the end.
    socket.set_keepalive(true)?;
    socket.bind(address).and_then(|()| socket.listen(BACKLOG)).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot listen on {address} ({flag} chooses another address): {error}"))
    })
}

/// As [`serve`], on the address or, with none, on loopback.
pub fn start(address: Option<SocketAddr>, usual_port: u16) -> io::Result<()> {
    let listener = match address {
        Some(address) => bind(address, "--http")?,
        // Several processes on one machine must all start without being told their ports.
        None => bind(([127, 0, 0, 1], usual_port).into(), "--http")
            .or_else(|_| bind(([127, 0, 0, 1], 0).into(), "--http"))?,
    };
    let address = listener.local_addr()?;
    info!("metrics and health are at http://{}", ADDRESS.get_or_init(|| address));
    serve(listener).map_err(io::Error::other)
}

/// Starts recording metrics, and serves the three routes until the process ends.
pub fn serve(listener: TcpListener) -> Result<(), BuildError> {
    let recorder = PrometheusBuilder::new().set_buckets(&BUCKETS_SECONDS)?.install_recorder()?;
    let scraped = recorder.clone();
    let routes = Router::new()
        .route("/metrics", get(async move || scraped.render()))
        .route("/healthz", get(async || "alive\n"))
        .route("/readyz", get(readiness))
        .fallback(mounted);
    tokio::spawn(accept(listener, routes));
    tokio::spawn(async move {
        // Samples pile up until they are folded into buckets, and nobody may be scraping.
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            recorder.run_upkeep();
        }
    });
    Ok(())
}

async fn accept(mut listener: TcpListener, routes: Router) {
    let places = Arc::new(Semaphore::new(CONNECTIONS_MAX));
    loop {
        let (place, (stream, _)) = (places.clone().acquire_owned().await, Listener::accept(&mut listener).await);
        let service = TowerToHyperService::new(routes.clone());
        stream.set_nodelay(true).ok();
        tokio::spawn(async move {
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(HEAD_WITHIN).max_buf_size(HEAD_BYTES_MAX);
            http.serve_connection(TokioIo::new(stream), service).await.ok();
            drop(place);
        });
    }
}

async fn readiness() -> (StatusCode, String) {
    match health::faults() {
        faults if faults.is_empty() => (StatusCode::OK, "ready\n".into()),
        faults => (StatusCode::SERVICE_UNAVAILABLE, faults.join("\n") + "\n"),
    }
}
