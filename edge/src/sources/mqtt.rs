//! The bridge, with the spool as its sink: a message is acknowledged once it is on disk.

use std::io;

use gapless_mqtt::{BrokerUrl, ClientOptions, Version};
use gapless_security::{ListenerSettings, Secrets};
use gapless_service::health;
use serde::Deserialize;

use super::{Context, settings::Listen};

/// The `[mqtt]` table.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    listen: Option<Listen>,
    broker: Option<BrokerUrl>,
    #[serde(default)]
    subscribe: Vec<String>,
    client_id: Option<String>,
    version: Option<Version>,
}

impl Settings {
    /// Binds the listener, and gives the source to run. `gateway` names its session with the broker.
    pub fn start(
        self,
        gateway: &str,
        listening: &ListenerSettings,
        secrets: &Secrets,
        context: Context,
    ) -> io::Result<impl Future<Output = ()> + use<>> {
        if self.broker.is_none() && (self.listen.is_none() || !self.subscribe.is_empty()) {
            return Err(io::Error::other("[mqtt] needs `listen`, or `broker` to subscribe to"));
        }
        let filters = gapless_bridge::filters(self.subscribe, &context.decoder).map_err(io::Error::other)?;
        // The link has the gateway's bare name, and may go through the same broker.
        let client_id = self.client_id.unwrap_or_else(|| format!("{gateway}-source"));
        let broker = self.broker.map(|url| url.secured(secrets)).transpose()?;
        let options = broker.map(|url| ClientOptions { url, client_id, persistent: true, version: self.version });
        let listener = self.listen.map(|address| address.bind("mqtt", listening)).transpose()?;
        if options.is_some() {
            health::starting("broker");
        }
        Ok(async move {
            let (mut ways, stop) = (tokio::task::JoinSet::new(), &context.stop);
            listener.map(|(listener, gate)| {
                ways.spawn(gapless_bridge::listen(listener, gate, context.onward(), stop.clone()))
            });
            options
                .map(|options| ways.spawn(gapless_bridge::subscribe(options, filters, context.onward(), stop.clone())));
            ways.join_all().await;
        })
    }
}
