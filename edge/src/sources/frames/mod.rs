//! Small devices that speak binary frames, over serial lines, TCP and UDP. One hub serves every link.
//! With no key anyone on a link can be any node, or the edge, so TCP and UDP then listen on loopback only.

mod driver;
mod handler;
mod links;
mod serial;

use std::{
    io,
    num::NonZeroU32,
    path::{Path, PathBuf},
    sync::Arc,
};

use gapless_commands::{Key, scheduler::Limits};
use gapless_hub::Hub;
use serde::Deserialize;
use tokio::{net::UdpSocket, sync::mpsc, task::JoinSet};

use self::{
    driver::Driver,
    handler::{Mailbox, Relay},
};
use super::{Context, settings::Listen};
use crate::commands::Handler;

/// Past this many reads that the hub has yet to look at, links are not read.
const EVENTS_MAX: usize = 256;

/// The `[frames]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    key_file: Option<PathBuf>,
    tcp: Option<Listen>,
    udp: Option<Listen>,
    serial: Vec<serial::Port>,
    commands: Vec<String>,
    frames_per_second: Option<NonZeroU32>,
    bytes_per_second: Option<NonZeroU32>,
    plain: bool,
    #[serde(skip)]
    mailbox: Arc<Mailbox>,
}

impl Settings {
    /// What sends commands down the links, if the table allows any.
    pub fn handler(&self) -> Option<Arc<dyn Handler>> {
        let relay = || Relay { names: self.commands.clone(), calls: self.mailbox.sender.clone() };
        (!self.commands.is_empty()).then(|| Arc::new(relay()) as _)
    }

    /// This node's key, in hex. `key_file` is taken from `directory`.
    pub fn node_key(&self, directory: &Path, name: &str) -> io::Result<String> {
        let key =
            self.key(directory)?.ok_or_else(|| io::Error::other("no key is set: give `key_file` under [frames]"))?;
        Ok(format!("{:032x}", u128::from_be_bytes(gapless_hub::node_key(&key, name).0)))
    }

    /// Binds the listeners, and gives the source to run.
    pub fn start(self, directory: &Path, context: Context) -> io::Result<impl Future<Output = ()> + use<>> {
        let key = self.key(directory)?;
        let mut listens = self.tcp.iter().chain(&self.udp);
        if self.serial.is_empty() && listens.clone().next().is_none() {
            return Err(io::Error::other("[frames] needs `tcp`, `udp` or a [[frames.serial]] table"));
        } else if let Some(Listen(address)) = listens.find(|listen| key.is_none() && !listen.0.ip().is_loopback()) {
            let next = "set `frames.key_file`, or listen on loopback";
            return Err(io::Error::other(format!(
                "with no key, anyone who reaches {address} could forge frames: {next}"
            )));
        }
        let tcp = self.tcp.map(|listen| gapless_service::http::bind(listen.0, "frames.tcp")).transpose()?;
        let udp = self.udp.map(bind_udp).transpose()?;
        let (tcp_address, udp_address) =
            (tcp.as_ref().map(|it| it.local_addr()), udp.as_ref().map(|it| it.local_addr()));
        for (source, address) in [("frames.tcp", tcp_address), ("frames.udp", udp_address)] {
            address.transpose()?.inspect(|address| tracing::info!(source, "listening on {address}"));
        }
        let usual = Limits::default();
        let limits = Limits {
            frames_per_second: self.frames_per_second.unwrap_or(usual.frames_per_second),
            bytes_per_second: self.bytes_per_second.unwrap_or(usual.bytes_per_second),
        };
        let hub = Hub::new(gapless_hub::Settings { key, limits, plain: self.plain }, crate::edge::seed());
        let calls =
            self.mailbox.receiver.lock().take().ok_or_else(|| io::Error::other("[frames] is running already"))?;
        let (events, heard) = mpsc::channel(EVENTS_MAX);
        let ports: Vec<_> = self.serial.into_iter().map(|port| port.serve(directory, events.clone())).collect();
        Ok(async move {
            let mut links: JoinSet<()> = ports.into_iter().collect();
            tcp.map(|listener| links.spawn(links::accept(listener, events)));
            Driver::new(hub, udp, context).run(heard, calls).await;
        })
    }

    fn key(&self, directory: &Path) -> io::Result<Option<Key>> {
        let Some(path) = self.key_file.as_ref().map(|path| directory.join(path)) else { return Ok(None) };
        let key = std::fs::read_to_string(&path).map_err(|error| error.to_string()).and_then(|text| text.parse());
        key.map(Some).map_err(|cause| io::Error::other(format!("cannot use the key in {}: {cause}", path.display())))
    }
}

fn bind_udp(Listen(address): Listen) -> io::Result<UdpSocket> {
    let socket = std::net::UdpSocket::bind(address).map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot listen on {address} (frames.udp chooses another address): {error}"),
        )
    })?;
    socket.set_nonblocking(true)?;
    UdpSocket::from_std(socket)
}
