//! Subscribes to an OPC UA server's nodes.
//! After a cut the session is taken up again, with what the server has queued. If the server has forgotten it, all
//! starts afresh.

mod connect;
mod subscription;
mod value;

use std::{
    collections::BTreeMap,
    num::NonZeroU32,
    path::{Path, PathBuf},
    pin::pin,
    str::FromStr,
    time::Duration,
};

use futures::StreamExt;
use gapless_model::{DeviceId, Sink};
use gapless_service::{health, retry::Pauses};
use opcua::{
    client::{SessionConnectMode, SessionPollResult},
    types::{NamespaceMap, NodeId},
};
use serde::{Deserialize, Deserializer, de::Error};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use self::{connect::Security, subscription::Subscription, value::Clock};
use super::{
    Context, enrol,
    settings::{period, second},
};

const FAREWELL: Duration = Duration::from_secs(2);

/// An `[[opcua]]` table.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "url")]
    url: String,
    device: DeviceId,
    #[serde(default)]
    security: Security,
    username: Option<String>,
    password: Option<String>,
    #[serde(default = "second", deserialize_with = "period")]
    interval: Duration,
    #[serde(default = "queue")]
    queue: NonZeroU32,
    #[serde(default)]
    time: Clock,
    #[serde(rename = "values", deserialize_with = "nodes")]
    nodes: Vec<(String, Node)>,
}

fn queue() -> NonZeroU32 {
    NonZeroU32::new(1000).expect("not zero")
}

fn url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let url =
        Some(String::deserialize(deserializer)?).filter(|url| url.starts_with("opc.tcp://") && !url.contains('@'));
    url.ok_or_else(|| {
        Error::custom("a server is written as opc.tcp://HOST:PORT; `username` and `password` are keys of their own")
    })
}

fn nodes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, Node)>, D::Error> {
    let nodes = Some(BTreeMap::deserialize(deserializer)?).filter(|nodes| !nodes.is_empty());
    nodes.map(Vec::from_iter).ok_or_else(|| Error::custom("name at least one value"))
}

/// A node, in a namespace that is given by its index or by its URI.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Node {
    id: NodeId,
    namespace: Option<String>,
}

impl TryFrom<String> for Node {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (namespace, id) = text.strip_prefix("nsu=").and_then(|rest| rest.split_once(';')).unzip();
        match NodeId::from_str(id.unwrap_or(&text)) {
            Ok(id) => Ok(Self { id, namespace: namespace.map(Into::into) }),
            Err(_) => Err(format!("{text:?} is not a node, as ns=2;s=Speed, ns=2;i=7 or nsu=urn:plant;s=Speed is")),
        }
    }
}

impl Node {
    /// In a namespace that the server lacks, it is a node that the server will refuse.
    fn resolve(&self, namespaces: &NamespaceMap) -> NodeId {
        let index = self.namespace.as_ref().map(|uri| namespaces.get_index(uri).unwrap_or(u16::MAX));
        NodeId { namespace: index.unwrap_or(self.id.namespace), ..self.id.clone() }
    }
}

impl Settings {
    /// Gives the source to run. It keeps its own certificate, and those of servers, in the folder `certificates`.
    pub fn start(self, certificates: PathBuf, context: Context) -> impl Future<Output = ()> {
        let part = enrol(format!("opcua {} at {}", self.device, self.url));
        self.run(certificates, part, context)
    }

    async fn run(self, certificates: PathBuf, part: &'static str, Context { handle, stop, .. }: Context) {
        let mut pauses = Pauses::default();
        while !stop.is_cancelled() {
            let since = Instant::now();
            if let Err(cause) = self.attend(&certificates, part, &handle, &stop).await {
                health::fails(part, cause);
                stop.run_until_cancelled(pauses.wait(since.elapsed())).await;
            }
        }
    }

    /// One session, from its start to its end.
    async fn attend(
        &self,
        certificates: &Path,
        part: &'static str,
        sink: &dyn Sink,
        stop: &CancellationToken,
    ) -> Result<(), String> {
        let Some(connected) = stop.run_until_cancelled(connect::connect(self, certificates)).await else {
            return Ok(());
        };
        let (session, events) = connected?;
        let forgotten = CancellationToken::new();
        let mut link = pin!(async {
            let (mut events, mut was_up) = (pin!(events.enter()), false);
            // A connected session reports at every keep-alive, so silence is a handshake that hangs.
            while let Ok(Some(event)) = timeout(3 * connect::PATIENCE, events.next()).await {
                let cause = match event {
                    Ok(SessionPollResult::ConnectionLost(status)) if status.is_good() => {
                        "the connection is silent or closed".into()
                    }
                    Ok(SessionPollResult::ConnectionLost(status)) => format!("lost the connection: {status}"),
                    Ok(SessionPollResult::ReconnectFailed(status)) if was_up && !connect::is_refusal(status) => {
                        connect::explain(status, certificates)
                    }
                    Ok(SessionPollResult::ReconnectFailed(status)) | Err(status) => {
                        return connect::explain(status, certificates);
                    }
                    // Not every server refuses a request to publish on a session that has no subscription.
                    Ok(SessionPollResult::Reconnected(SessionConnectMode::NewSession(_))) if was_up => {
                        forgotten.cancel();
                        continue;
                    }
                    Ok(event) => {
                        was_up |= matches!(event, SessionPollResult::Reconnected(_));
                        continue;
                    }
                };
                health::fails(part, cause);
            }
            "the server does not answer".to_owned()
        });
        let subscription = async {
            session.wait_for_connection().await;
            Subscription { settings: self, session: &session, sink, part }.follow().await
        };
        let outcome = tokio::select! {
            cause = &mut link => return Err(cause),
            Err(cause) = subscription => Err(cause),
            () = forgotten.cancelled() => Err("the server has forgotten the session".into()),
            () = stop.cancelled() => Ok(()),
        };
        // A PLC has few sessions, and would keep ours for minutes.
        timeout(FAREWELL, async {
            tokio::select! { _ = link => (), _ = session.disconnect() => () }
        })
        .await
        .ok();
        outcome
    }
}
