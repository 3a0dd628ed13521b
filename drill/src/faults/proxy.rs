//! A link that can be cut, go silent, or lose messages.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use gapless_mqtt::{Connection, Error, Packet, QoS};
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::debug;

const CONNECTIONS_MAX: usize = 2048;
/// With this much unsent to one side, the other is not read.
const UNSENT_BYTES_MAX: usize = 1 << 20;
const HANDSHAKE: Duration = Duration::from_secs(10);
/// A silenced connection is let go after this long, by when both ends should have given it up.
const SILENCE: Duration = Duration::from_secs(300);

/// What goes through a link.
#[derive(Clone, Copy)]
pub enum Carries {
    /// Anything. Nothing is lost from it.
    Bytes,
    /// MQTT in the clear, whose messages at QoS 0 may be lost.
    Mqtt,
}

/// The share of messages that are lost, from 0 to 1.
#[derive(Clone, Copy, Default)]
pub struct Loss {
    /// On the way to the centre.
    pub uplink: f64,
    /// On the way back.
    pub downlink: f64,
}

#[derive(Default)]
struct State {
    loss: Mutex<Loss>,
    /// Cancelled for as long as the link is cut.
    cut: Mutex<CancellationToken>,
    silenced: Mutex<CancellationToken>,
    connections: AtomicU64,
    lost: [AtomicU64; 2],
}

/// Dropping it cuts the link for good.
pub struct Proxy {
    address: SocketAddr,
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Passes whatever connects to the listener on to `HOST:PORT`.
    pub fn start(listener: TcpListener, target: String, carries: Carries) -> io::Result<Self> {
        let (address, state) = (listener.local_addr()?, Arc::<State>::default());
        let task = tokio::spawn(serve(listener, target, carries, state.clone()));
        Ok(Self { address, state, _task: AbortOnDropHandle::new(task) })
    }

    /// The same, on a free port of loopback.
    pub(crate) fn to(target: impl ToString, carries: Carries) -> io::Result<Self> {
        Self::start(crate::stage::free_port()?.listen(CONNECTIONS_MAX as u32)?, target.to_string(), carries)
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Ends every connection, and each new one at once.
    pub fn cut(&self) {
        self.state.cut.lock().cancel();
    }

    /// Ends a cut.
    pub fn mend(&self) {
        let mut cut = self.state.cut.lock();
        if cut.is_cancelled() {
            *cut = CancellationToken::new();
        }
    }

    /// The connections that there are now carry nothing more, and neither end is told. New ones work.
    pub(crate) fn silence(&self) {
        std::mem::take(&mut *self.state.silenced.lock()).cancel();
    }

    /// Loses so much from now on.
    pub fn lose(&self, loss: Loss) {
        *self.state.loss.lock() = loss;
    }

    /// How many connections it has passed on.
    pub(crate) fn connections(&self) -> u64 {
        self.state.connections.load(Relaxed)
    }

    /// How many messages it has lost on the way up, and on the way down.
    pub(crate) fn lost(&self) -> [u64; 2] {
        self.state.lost.each_ref().map(|count| count.load(Relaxed))
    }
}

async fn serve(listener: TcpListener, target: String, carries: Carries, state: Arc<State>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((near, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let (cut, target, state) = (state.cut.lock().clone(), target.clone(), state.clone());
        if connections.len() < CONNECTIONS_MAX {
            connections.spawn(cut.run_until_cancelled_owned(async move {
                relay(near, &target, carries, &state)
                    .await
                    .inspect_err(|error| debug!(%error, "a connection has ended"))
            }));
        }
    }
}

async fn relay(mut near: TcpStream, target: &str, carries: Carries, state: &State) -> Result<(), Error> {
    let mut far = TcpStream::connect(target).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let silenced = state.silenced.lock().clone();
    state.connections.fetch_add(1, Relaxed);
    let carry = async {
        match carries {
            Carries::Bytes => Ok(tokio::io::copy_bidirectional(&mut near, &mut far).await.map(drop)?),
            Carries::Mqtt => relay_mqtt(&mut near, &mut far, state).await,
        }
    };
    match silenced.run_until_cancelled(carry).await {
        Some(ended) => ended,
        None => {
            tokio::time::sleep(SILENCE).await;
            Ok(())
        }
    }
}

type Side<'a> = Connection<&'a mut TcpStream>;

async fn relay_mqtt(near: &mut TcpStream, far: &mut TcpStream, state: &State) -> Result<(), Error> {
    let mut gateway = Connection::new(near, None);
    let connect = gateway.receive(HANDSHAKE).await?;
    let mut centre = Connection::new(far, gateway.version());
    centre.queue(connect)?;
    let error = loop {
        let loss = *state.loss.lock();
        pass(&mut gateway, &mut centre, loss.uplink, "uplink", &state.lost[0])?;
        pass(&mut centre, &mut gateway, loss.downlink, "downlink", &state.lost[1])?;
        let [up, down] = [centre.unsent_bytes(), gateway.unsent_bytes()].map(|unsent| unsent < UNSENT_BYTES_MAX);
        if let Err(error) =
            tokio::select! { moved = gateway.exchange(up) => moved, moved = centre.exchange(down) => moved }
        {
            break error;
        }
    };
    tokio::join!(gateway.close(), centre.close());
    Err(error)
}

fn pass(from: &mut Side<'_>, to: &mut Side<'_>, share: f64, way: &'static str, lost: &AtomicU64) -> Result<(), Error> {
    while let Some(packet) = from.next_packet()? {
        match packet {
            Packet::Publish(publish) if publish.qos == QoS::AtMostOnce && fastrand::f64() < share => {
                lost.fetch_add(1, Relaxed);
                metrics::counter!("gapless_flaky_link_lost_total", "way" => way).increment(1);
            }
            packet => to.queue(packet)?,
        }
    }
    Ok(())
}
