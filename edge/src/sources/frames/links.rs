//! Carries bytes between streams and the hub. A stream that is not being read loses frames, and holds up no other.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use gapless_service::retry;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpListener,
    sync::{Semaphore, mpsc},
    task::JoinSet,
};

/// Past this, new connections wait in the kernel's queue.
const CONNECTIONS_MAX: usize = 50_000;
/// Files that connections leave for the spool and the other sources.
const FILES_KEPT: u64 = 256;
/// Past this many rounds of the hub that wait to be written, frames are dropped.
const WRITES_MAX: usize = 64;
const READ_BYTES: usize = 2048;
/// A connection that has had no session for this long is closed.
const STRANGER_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Route {
    Stream(u64),
    Datagram(SocketAddr),
}

pub(super) struct Stream {
    pub(super) writes: mpsc::Sender<Vec<u8>>,
    /// How long it is kept with no session. A serial port is kept for ever.
    pub(super) patience: Duration,
}

pub(super) enum Event {
    Opened(Route, Stream),
    Bytes(Route, Vec<u8>),
    Closed(Route),
}

pub(super) async fn accept(listener: TcpListener, events: mpsc::Sender<Event>) {
    let files = rlimit::increase_nofile_limit(u64::MAX).unwrap_or(1024);
    let most = files.saturating_sub(FILES_KEPT).clamp(1, CONNECTIONS_MAX as u64);
    let (places, mut connections) = (Arc::new(Semaphore::new(most as usize)), JoinSet::new());
    loop {
        let place = places.clone().acquire_owned().await;
        let ((mut stream, _), events) = (retry::forever("frames", || listener.accept()).await, events.clone());
        stream.set_nodelay(true).ok();
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let (reader, writer) = stream.split();
            carry(reader, writer, STRANGER_PATIENCE, &events).await;
            drop(place);
        });
    }
}

/// Runs until the stream or the hub ends it, and says why.
pub(super) async fn carry(
    mut reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
    patience: Duration,
    events: &mpsc::Sender<Event>,
) -> io::Error {
    static STREAMS: AtomicU64 = AtomicU64::new(0);
    let (route, (writes, mut queued)) =
        (Route::Stream(STREAMS.fetch_add(1, Ordering::Relaxed)), mpsc::channel(WRITES_MAX));
    events.send(Event::Opened(route, Stream { writes, patience })).await.ok();
    let read = async {
        let mut bytes = [0; READ_BYTES];
        while let length @ 1.. = reader.read(&mut bytes).await? {
            events.send(Event::Bytes(route, bytes[..length].into())).await.ok();
        }
        Ok(())
    };
    let write = async {
        while let Some(bytes) = queued.recv().await {
            writer.write_all(&bytes).await?;
        }
        Ok(())
    };
    let ended: io::Result<()> = tokio::select! { ended = read => ended, ended = write => ended };
    events.send(Event::Closed(route)).await.ok();
    ended.err().unwrap_or_else(|| io::Error::other("the line was hung up"))
}
