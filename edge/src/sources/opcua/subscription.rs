//! One subscription's messages on their way to the spool.
//! - A message is acknowledged, and the next asked for, only once it is durable. Meanwhile the server queues.
//! - A message that was lost on the way is asked for again. What the server no longer has is counted.

use std::time::Duration;

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use gapless_model::{Batch, Sink, Timestamp};
use gapless_service::{health, logs::Throttle};
use opcua::{
    client::{
        Session, UARequest,
        services::{CreateMonitoredItems, CreateSubscription, Publish, Republish},
    },
    types::{
        DataChangeNotification, DataValue, MonitoredItemCreateRequest, MonitoringMode, MonitoringParameters,
        NotificationMessage, StatusChangeNotification, StatusCode, TimestampsToReturn,
    },
};
use tokio::time::Instant;
use tracing::warn;

use super::{
    Settings,
    connect::{ABSENCE_MAX, PATIENCE},
    value,
};
use crate::sources::refused;

/// How often a server with nothing to send says so.
const KEEP_ALIVE: Duration = Duration::from_secs(2);
const VALUES_A_MESSAGE_MAX: u32 = 2000;
/// With so many time-outs and no message between, the session lives and the subscription does not.
const TIMEOUTS_MAX: u32 = 3;
const NODES_A_REQUEST: usize = 100;

pub(super) struct Subscription<'a> {
    pub settings: &'a Settings,
    pub session: &'a Session,
    pub sink: &'a dyn Sink,
    pub part: &'static str,
}

impl Subscription<'_> {
    /// Subscribes, and follows the subscription for as long as the server has it.
    pub(super) async fn follow(&self) -> Result<std::convert::Infallible, String> {
        let periods = |time: Duration| time.div_duration_f64(self.settings.interval).ceil() as u32;
        let request = CreateSubscription::new(self.session)
            .publishing_interval(self.settings.interval)
            .max_keep_alive_count(periods(KEEP_ALIVE))
            .max_lifetime_count(periods(ABSENCE_MAX).max(3))
            .max_notifications_per_publish(VALUES_A_MESSAGE_MAX)
            .publishing_enabled(true);
        let made = self.ask(request).await.map_err(|status| format!("cannot subscribe: {status}"))?;
        let quiet_millis = made.revised_publishing_interval * f64::from(made.revised_max_keep_alive_count);
        let (id, patience) = (made.subscription_id, PATIENCE + Duration::from_millis(quiet_millis as u32 as u64));
        let all: Vec<_> = (0..self.settings.nodes.len()).map(|node| (node, StatusCode::Good)).collect();
        let mut missing = self.monitor(id, &all).await?;
        let (mut tried_at, mut expected, mut durable) = (Instant::now(), 1, vec![]);
        let mut timeouts = 0;
        loop {
            if !missing.is_empty() && tried_at.elapsed() > PATIENCE {
                (missing, tried_at) = (self.monitor(id, &missing).await?, Instant::now());
            }
            let request = durable.iter().fold(Publish::new(self.session), |request, number| request.ack(id, *number));
            let message = match self.ask(request.timeout(patience)).await {
                Ok(answer) if answer.subscription_id == id => answer.notification_message,
                Err(status) if is_passing(status) && timeouts < TIMEOUTS_MAX => {
                    timeouts += u32::from(status == StatusCode::BadTimeout);
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    self.session.wait_for_connection().await;
                    continue;
                }
                Ok(_) => continue,
                Err(status) => return Err(format!("the subscription has ended: {status}")),
            };
            durable.clear();
            timeouts = 0;
            // A keep-alive has the number of the next message.
            for number in (expected..message.sequence_number).take(VALUES_A_MESSAGE_MAX as usize) {
                match self.ask(Republish::new(id, number, self.session)).await {
                    Ok(answer) => durable.push(self.keep(answer.notification_message).await?),
                    Err(status) => self.report_loss(&format!("the server cannot send a message again: {status}")),
                }
            }
            expected = message.sequence_number;
            if message.notification_data.as_ref().is_some_and(|data| !data.is_empty()) {
                durable.push(self.keep(message).await?);
                expected = expected.checked_add(1).unwrap_or(1);
            }
            match missing.first() {
                Some((node, status)) => {
                    health::fails(self.part, format_args!("the node of `{}`: {status}", self.settings.nodes[*node].0));
                }
                None => health::works(self.part),
            }
        }
    }

    /// Monitors the nodes, which come with their last status, and returns those that the server refuses.
    async fn monitor(&self, id: u32, nodes: &[(usize, StatusCode)]) -> Result<Vec<(usize, StatusCode)>, String> {
        let namespaces = self.session.read_namespace_array().await.map_err(|error| error.to_string())?;
        let (mut missing, mut batch) = (vec![], Batch::default());
        for nodes in nodes.chunks(NODES_A_REQUEST) {
            let item = |&(node, _): &(usize, StatusCode)| {
                let parameters = MonitoringParameters {
                    client_handle: node as u32 + 1,
                    sampling_interval: self.settings.interval.as_secs_f64() * 1000.0,
                    queue_size: self.settings.queue.get(),
                    discard_oldest: true,
                    ..Default::default()
                };
                let node = self.settings.nodes[node].1.resolve(&namespaces);
                MonitoredItemCreateRequest::new(node.into(), MonitoringMode::Reporting, parameters)
            };
            let request = CreateMonitoredItems::new(id, self.session)
                .timestamps_to_return(TimestampsToReturn::Both)
                .items_to_create(nodes.iter().map(item).collect());
            let made = self.ask(request).await.map_err(|status| format!("cannot monitor the nodes: {status}"))?;
            for (&(node, before), item) in nodes.iter().zip(made.results) {
                let status = item.result.status_code;
                if status.is_bad() {
                    missing.push((node, status));
                    if status != before {
                        self.add(node, &DataValue { status: Some(status), ..DataValue::null() }, &mut batch);
                    }
                }
            }
        }
        self.store(batch).await?;
        Ok(missing)
    }

    /// Makes a message durable, and returns its number.
    async fn keep(&self, message: NotificationMessage) -> Result<u32, String> {
        let mut batch = Batch::default();
        let notifications = message.notification_data.unwrap_or_default();
        for changes in notifications.iter().filter_map(|data| data.inner_as::<DataChangeNotification>()) {
            for change in changes.monitored_items.iter().flatten() {
                if change.value.status.is_some_and(|status| status.overflow()) {
                    self.report_loss("the server's queue for a node overflowed; raise `queue`");
                }
                self.add((change.client_handle as usize).wrapping_sub(1), &change.value, &mut batch);
            }
        }
        self.store(batch).await?;
        match notifications.iter().find_map(|data| data.inner_as::<StatusChangeNotification>()) {
            Some(change) => Err(format!("the subscription has ended: {}", change.status)),
            None => Ok(message.sequence_number),
        }
    }

    fn add(&self, node: usize, data: &DataValue, batch: &mut Batch) {
        let (Settings { device, time, nodes, .. }, now) = (self.settings, Timestamp::now());
        let Some((name, _)) = nodes.get(node) else { return };
        match value::reading(device, name, data, *time, now) {
            Ok(reading) => batch.readings.push(reading),
            Err(why) => batch.refused.push(refused(&format!("opcua:{device}:{name}"), &format!("{data:?}"), why, now)),
        }
    }

    async fn store(&self, batch: Batch) -> Result<(), String> {
        if batch.is_empty() { Ok(()) } else { self.sink.submit(batch).await.await.map_err(|error| error.0) }
    }

    /// Boxed, since the compiler cannot otherwise tell that it is `Send` (rust-lang/rust#100013).
    fn ask<'a, R: UARequest + 'a>(&'a self, request: R) -> BoxFuture<'a, Result<R::Out, StatusCode>> {
        request.send(self.session.channel()).map_err(|error| error.status()).boxed()
    }

    fn report_loss(&self, cause: &str) {
        static LOSSES: Throttle = Throttle::new();
        metrics::counter!("gapless_edge_source_gaps_total", "source" => self.part).increment(1);
        if LOSSES.allows() {
            warn!(source = self.part, cause, "changes are missing");
        }
    }
}

/// Whether the link failed, as against the server having forgotten us.
fn is_passing(status: StatusCode) -> bool {
    [
        StatusCode::BadTimeout,
        StatusCode::BadNotConnected,
        StatusCode::BadConnectionClosed,
        StatusCode::BadCommunicationError,
        StatusCode::BadSecureChannelClosed,
        StatusCode::BadSessionNotActivated,
        StatusCode::BadTooManyPublishRequests,
    ]
    .contains(&status)
}
