//! A gateway in this process, and a link that loses its replies.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use gapless_edge::{
    Edge, Settings,
    commands::{Call, Commands, Handler, Outcome},
};
use gapless_mqtt::{Connection, Error, Packet};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::Centre;

/// The agent as a library, with a handler that notes its calls. It fails `jam`, and executes the rest.
pub struct Site {
    /// The agent.
    pub edge: Edge,
    calls: Arc<Calls>,
}

#[derive(Default)]
struct Calls(Mutex<Vec<(Instant, Call)>>);

#[async_trait::async_trait]
impl Handler for Calls {
    async fn execute(&self, call: &Call) -> Outcome {
        self.0.lock().expect("no panic").push((Instant::now(), call.clone()));
        if call.name == "jam" { Outcome::Failed("it is jammed".into()) } else { Outcome::Executed("done".into()) }
    }
}

impl Site {
    /// Its spool is beside the centre's configuration, and outlasts it.
    pub async fn start(centre: &Centre, id: &str, broker: &str) -> Self {
        let (spool, calls) = (centre.pipeline.path(&format!("spool-{id}")), Arc::<Calls>::default());
        let commands = Commands { key: centre.key(id).parse().expect("a key"), handlers: vec![calls.clone()] };
        let settings =
            Settings { commands: Some(commands), ..Settings::new(id, spool, broker.parse().expect("a URL")) };
        Self { edge: Edge::start(settings).await.expect("an agent starts"), calls }
    }

    /// Every call so far, with when it came.
    pub fn calls(&self) -> Vec<(Instant, Call)> {
        self.calls.0.lock().expect("no panic").clone()
    }
}

/// Passes MQTT to a listener, but for replies to commands while it is deaf.
pub struct DeafLink {
    /// Where gateways connect.
    pub url: String,
    is_deaf: Arc<AtomicBool>,
    _task: JoinSet<()>,
}

impl DeafLink {
    /// To this port on loopback.
    pub async fn to(port: u16) -> Self {
        let (listener, is_deaf) = (TcpListener::bind("127.0.0.1:0").await.expect("a port"), Arc::default());
        let (url, flag) = (format!("mqtt://{}", listener.local_addr().expect("a port")), Arc::clone(&is_deaf));
        let accept = async move {
            let mut relays = JoinSet::new();
            while let Ok((gateway, _)) = listener.accept().await {
                relays.spawn(relay(gateway, port, Arc::clone(&flag)));
            }
        };
        Self { url, is_deaf, _task: [accept].into_iter().collect() }
    }

    /// Starts or stops losing replies.
    pub fn set_deaf(&self, is_deaf: bool) {
        self.is_deaf.store(is_deaf, Relaxed);
    }
}

async fn relay(gateway: TcpStream, port: u16, is_deaf: Arc<AtomicBool>) -> Result<(), Error> {
    let mut gateway = Connection::new(gateway, None);
    let connect = gateway.receive(Duration::from_secs(60)).await?;
    let mut centre = Connection::new(TcpStream::connect(("127.0.0.1", port)).await?, gateway.version());
    centre.queue(connect)?;
    loop {
        while let Some(packet) = gateway.next_packet()? {
            if !matches!(&packet, Packet::Publish(sent) if sent.topic.ends_with("/reply") && is_deaf.load(Relaxed)) {
                centre.queue(packet)?;
            }
        }
        while let Some(packet) = centre.next_packet()? {
            gateway.queue(packet)?;
        }
        tokio::select! { moved = gateway.exchange(true) => moved, moved = centre.exchange(true) => moved }?;
    }
}
