//! One device's connection to the listener. This is no broker: nothing is passed between clients, retained, or willed.

use std::{sync::Arc, time::Duration};

use gapless_decode::Sender;
use gapless_model::{SinkError, Timestamp};
use gapless_mqtt::{
    Connection, Error, Packet, Publish, QoS, filter,
    packets::{
        self, ConnectAckReason, DisconnectReasonCode as Farewell, PublishAck2, SubscribeAckReason, UnsubscribeAckReason,
    },
};
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_util::sync::CancellationToken;

use crate::{
    Onward,
    access::{Denied, Gate, topics},
    handshake::{self, Admitted, Stream},
    inflow::Inflow,
    sessions::{EXPIRY_MAX, Hold, Sessions, State},
    switchboard::{Outlet, UNSENT_BYTES_MAX},
};

const GATHERED_BYTES_MAX: usize = 1 << 20;
/// Room for two of the largest receipts.
const DOWNLINK_BYTES_MAX: u32 = 2 << 20;
const SUBSCRIPTIONS_MAX: usize = 64;
const FILTER_BYTES_MAX: usize = 1024;

/// Why a connection ended for a fault.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Mqtt(#[from] Error),
    #[error(transparent)]
    Sink(#[from] SinkError),
    #[error("refused: {0}")]
    Denied(#[from] Denied),
    #[error("{0:?} may not publish on {1:?}: an uplink is its own gateway's, and only the centre writes a downlink")]
    Forbidden(String, String),
    #[error("{0:?} has as many connections as its credential allows; `--connections-max` raises that")]
    TooMany(String),
    #[error("the credential of {0:?} has been revoked or replaced")]
    Withdrawn(String),
}

struct Session<'a, S> {
    connection: Connection<S>,
    /// Its credential's name or, where the listener is open, its client id.
    name: String,
    is_gateway: bool,
    sender: Option<Arc<Sender>>,
    inflow: Inflow,
    outlet: Outlet,
    hold: Hold<'a>,
    state: State,
    keep_alive: Duration,
}

/// Serves a connection to its end. Whatever it sent whole reaches the sink, however it ends.
pub(crate) async fn serve(
    Admitted { mut connection, connect, principal }: Admitted<impl Stream>,
    sessions: &Sessions,
    onward: Onward,
    stop: &CancellationToken,
) -> Result<(), Fault> {
    let assigned = connect.client_id.is_empty().then(|| format!("auto-{:032x}", fastrand::u128(..)));
    let client_id = assigned.clone().unwrap_or_else(|| connect.client_id.to_string());
    let name = principal.as_ref().map_or(&client_id, |principal| &principal.sender.name).clone();
    let Ok(hold) = sessions.claim(principal.as_deref(), &client_id, stop).await else {
        Gate::count_refusal("limit");
        handshake::refuse(connection, ConnectAckReason::QuotaExceeded).await;
        return Err(Fault::TooMany(name));
    };
    let Some(hold) = hold else { return Ok(()) };
    connection.limit_packets(connect.max_packet_size.map(Into::into));
    let resumed = hold.resume().filter(|_| !connect.clean_start);
    let expiry = Duration::from_secs(connect.session_expiry_interval_secs.into()).min(EXPIRY_MAX);
    connection.queue(Packet::ConnectAck(Box::new(packets::ConnectAck {
        session_present: resumed.is_some(),
        session_expiry_interval_secs: Some(expiry.as_secs() as u32),
        assigned_client_id: assigned.map(Into::into),
        subscription_identifiers_available: false,
        shared_subscription_available: false,
        ..Default::default()
    })))?;
    let (inflow, keep_alive) =
        (Inflow::new(onward, GATHERED_BYTES_MAX), Duration::from_secs(connect.keep_alive.into()));
    let (outlet, state) = (Outlet::new(DOWNLINK_BYTES_MAX), resumed.unwrap_or_default());
    let is_gateway = principal.as_ref().is_none_or(|principal| principal.credential.gateway);
    let sender = principal.as_ref().map(|principal| principal.sender.clone());
    let mut session = Session { connection, name, is_gateway, sender, inflow, outlet, hold, state, keep_alive };
    let withdrawn = principal.map(|principal| principal.withdrawn.clone()).unwrap_or_default();
    let ended = withdrawn.run_until_cancelled(session.run()).await;
    let ended = ended.unwrap_or_else(|| Err(Fault::Withdrawn(session.name.clone())));
    session.finish(ended, expiry, stop.is_cancelled()).await
}

impl<S: Stream> Session<'_, S> {
    fn gateway(&self) -> Option<&str> {
        self.is_gateway.then_some(&self.name)
    }

    async fn run(&mut self) -> Result<(), Fault> {
        let period = self.keep_alive.max(Duration::from_secs(1)) / 2;
        let mut ticks = interval_at(Instant::now() + period, period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let now = Timestamp::now();
            let mut listen = self.inflow.has_room();
            while listen && let Some(packet) = self.connection.next_packet()? {
                if matches!(packet, Packet::Disconnect(_)) {
                    return Ok(());
                }
                self.handle(packet, now)?;
                listen = self.inflow.has_room();
            }
            for request in self.inflow.take_requests() {
                self.send(request)?;
            }
            tokio::select! {
                biased;
                () = self.hold.ended.cancelled() => return Ok(()),
                message = self.outlet.next(), if self.connection.unsent_bytes() < UNSENT_BYTES_MAX => self.send(message)?,
                acks = self.inflow.confirmed(listen) => acks?.try_for_each(|ack| self.connection.queue(ack))?,
                moved = self.connection.exchange(listen) => moved?,
                _ = ticks.tick(), if !self.keep_alive.is_zero() => match listen {
                    // Its ping is stuck behind messages that we are not reading, so it gets the answer unasked.
                    false => self.connection.queue(Packet::PingResponse)?,
                    true if self.connection.silence() > self.keep_alive * 3 / 2 => return Err(Error::Silent.into()),
                    true => {}
                },
            }
        }
    }

    fn send(&mut self, message: Publish) -> Result<(), Error> {
        let wanted = self.state.subscriptions.iter().any(|wanted| filter::matches(wanted, &message.topic));
        if wanted { self.connection.offer(message).map(drop) } else { Ok(()) }
    }

    fn handle(&mut self, packet: Packet, now: Timestamp) -> Result<(), Fault> {
        let answer = match packet {
            Packet::Publish(publish) => return self.publish(&publish, now),
            Packet::PublishRelease(PublishAck2 { packet_id, .. }) => {
                self.state.unreleased.remove(&packet_id);
                Packet::PublishComplete(PublishAck2 { packet_id, ..Default::default() })
            }
            Packet::Subscribe(packets::Subscribe { packet_id, topic_filters, .. }) => {
                let status = topic_filters.iter().map(|(filter, _)| self.subscribe(filter)).collect();
                Packet::SubscribeAck(packets::SubscribeAck {
                    packet_id,
                    properties: vec![],
                    reason_string: None,
                    status,
                })
            }
            Packet::Unsubscribe(packets::Unsubscribe { packet_id, topic_filters, .. }) => {
                let status = topic_filters.iter().map(|filter| match self.state.subscriptions.remove(&filter[..]) {
                    true => UnsubscribeAckReason::Success,
                    false => UnsubscribeAckReason::NoSubscriptionExisted,
                });
                let status = status.collect();
                Packet::UnsubscribeAck(packets::UnsubscribeAck {
                    packet_id,
                    properties: vec![],
                    reason_string: None,
                    status,
                })
            }
            Packet::PingRequest => Packet::PingResponse,
            _ => return Err(broken("a packet that a client may not send now")),
        };
        Ok(self.connection.queue(answer)?)
    }

    fn publish(&mut self, publish: &Publish, now: Timestamp) -> Result<(), Fault> {
        if publish.properties.as_ref().is_some_and(|properties| properties.topic_alias.is_some()) {
            return Err(broken("a topic alias, though CONNACK allowed none"));
        }
        if !topics::may_publish(self.gateway(), &publish.topic) {
            return Err(Fault::Forbidden(self.name.clone(), publish.topic.to_string()));
        }
        match publish.packet_id.filter(|_| publish.qos == QoS::ExactlyOnce) {
            // Only a marked repeat is passed over: a device that restarts and reuses the id means a new message.
            Some(id) if !self.state.unreleased.insert(id) && publish.dup => self.inflow.pass(publish),
            _ => self.inflow.accept(publish, self.sender.as_ref(), false, now, &mut self.outlet),
        }
        Ok(())
    }

    fn subscribe(&mut self, wanted: &str) -> SubscribeAckReason {
        if filter::validate(wanted).is_err() || wanted.len() > FILTER_BYTES_MAX {
            SubscribeAckReason::TopicFilterInvalid
        } else if !topics::may_subscribe(self.gateway(), wanted) {
            SubscribeAckReason::NotAuthorized
        } else if self.state.subscriptions.len() >= SUBSCRIPTIONS_MAX && !self.state.subscriptions.contains(wanted) {
            SubscribeAckReason::QuotaExceeded
        } else {
            self.state.subscriptions.insert(wanted.into());
            SubscribeAckReason::GrantedQos0
        }
    }

    async fn finish(mut self, ended: Result<(), Fault>, expiry: Duration, stopping: bool) -> Result<(), Fault> {
        // An acknowledgement after a failure would tell a client that counts on their order that all before it is safe.
        let mut failed = matches!(ended, Err(Fault::Sink(_)));
        let send = |ack| {
            if !failed {
                self.connection.queue(ack).ok();
            }
        };
        let drained = self.inflow.drain(send).await;
        failed |= drained.is_err();
        if failed {
            self.state.unreleased.clear();
        }
        let farewell = match &ended {
            _ if failed => Some(Farewell::ImplementationSpecificError),
            _ if stopping => Some(Farewell::ServerShuttingDown),
            _ if self.hold.ended.is_cancelled() => Some(Farewell::SessionTakenOver),
            Err(Fault::Mqtt(Error::Silent)) => Some(Farewell::KeepAliveTimeout),
            Err(Fault::Mqtt(Error::Protocol(_))) => Some(Farewell::ProtocolError),
            Err(Fault::Forbidden(..) | Fault::Withdrawn(_)) => Some(Farewell::NotAuthorized),
            _ => None,
        };
        if let Some(reason_code) = farewell {
            self.connection.queue(Packet::Disconnect(packets::Disconnect { reason_code, ..Default::default() }))?;
        }
        self.hold.park(self.state, expiry);
        drop(self.hold);
        self.connection.close().await;
        match ended {
            Err(Fault::Mqtt(Error::Closed | Error::Io(_))) | Ok(()) => Ok(drained?),
            fault => fault,
        }
    }
}

pub(crate) fn broken(what: &str) -> Fault {
    Error::Protocol(what.into()).into()
}
