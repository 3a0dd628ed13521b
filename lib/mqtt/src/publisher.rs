//! Publishes at QoS 1 as a well-made device does: whatever is unacknowledged is sent again, in order, after a reconnect.

use std::{collections::VecDeque, num::NonZeroU16, time::Duration};

use bytes::Bytes;
use bytestring::ByteString;
use gapless_service::{health, retry::Pauses};
use tokio::time::{Instant, timeout_at};

use crate::{Client, ClientOptions, Error, Packet, Publish};

/// Messages are written once this much has gathered, or when the caller waits.
const GATHER_BYTES: usize = 32 << 10;

/// A broker that answers pings and leaves the oldest message unacknowledged for so many keep-alive periods has lost it.
/// MQTT allows a resend only on a new connection.
const ACK_WITHIN_PERIODS: u32 = 4;

/// A publishing client. It does its I/O inside its own calls.
pub struct Publisher {
    options: ClientOptions,
    window: u16,
    client: Option<(Client, Instant)>,
    pauses: Pauses,
    /// Oldest first. One that was acknowledged out of turn is `None`.
    unacknowledged: VecDeque<Option<(ByteString, Bytes)>>,
    /// How many of those this connection has sent.
    sent: usize,
    /// Since when the oldest of those has been the oldest.
    stuck_since: Instant,
    acknowledged: u64,
    /// How many messages, counted from the first, any connection has sent.
    ever_sent: u64,
}

impl Publisher {
    /// Connects, and fails if that does not work at once. At most `window` messages are unacknowledged.
    pub async fn connect(options: ClientOptions, window: u16) -> Result<Self, Error> {
        let client = Some((Client::connect(&options).await?, Instant::now()));
        let (pauses, unacknowledged) = Default::default();
        Ok(Self {
            options,
            window: window.clamp(1, u16::MAX / 2),
            client,
            pauses,
            unacknowledged,
            sent: 0,
            stuck_since: Instant::now(),
            acknowledged: 0,
            ever_sent: 0,
        })
    }

    /// How many messages, counted from the first, are acknowledged.
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    /// Queues a message, waiting while the window is full.
    pub async fn publish(&mut self, topic: impl Into<ByteString>, payload: impl Into<Bytes>) {
        while self.unacknowledged.len() >= self.window.into() {
            self.step().await;
        }
        self.unacknowledged.push_back(Some((topic.into(), payload.into())));
        if self.fill_window().is_err() || self.client.as_ref().is_some_and(|(c, _)| c.unsent_bytes() >= GATHER_BYTES) {
            self.step().await;
        }
    }

    /// Waits until every message is acknowledged.
    pub async fn flush(&mut self) {
        while !self.unacknowledged.is_empty() {
            self.step().await;
        }
    }

    /// Keeps the connection moving until the deadline.
    pub async fn run_until(&mut self, deadline: Instant) {
        while timeout_at(deadline, self.step()).await.is_ok() {}
    }

    async fn step(&mut self) {
        if let Err(error) = self.try_step().await {
            health::fails("broker", format_args!("{}: {error}", self.options.url));
            self.sent = 0;
            let lasted = self.client.take().map_or(Duration::ZERO, |(_, since)| since.elapsed());
            self.pauses.wait(lasted).await;
        }
    }

    async fn try_step(&mut self) -> Result<(), Error> {
        self.fill_window()?;
        let Some((client, _)) = &mut self.client else {
            self.client = Some((Client::connect(&self.options).await?, Instant::now()));
            health::works("broker");
            return Ok(());
        };
        client.exchange(true).await?;
        while let Some(packet) = client.next_packet()? {
            // Judged at a pong, since all that the broker sent before it has then been read.
            let is_overdue = || self.sent > 0 && self.stuck_since.elapsed() > client.keep_alive() * ACK_WITHIN_PERIODS;
            if matches!(packet, Packet::PingResponse) && is_overdue() {
                return Err(std::io::Error::other("it answers pings but does not acknowledge a message").into());
            }
            let Packet::PublishAck(ack) = packet else { continue };
            if u8::from(ack.reason_code) >= 0x80 {
                return Err(Error::Refused(format!("a message: {:?}", ack.reason_code)));
            }
            let (id, first) = (u64::from(ack.packet_id.get()), u64::from(packet_id(self.acknowledged).get()));
            let place = ((id + IDS - first) % IDS) as usize;
            if place < self.sent {
                self.unacknowledged[place] = None;
            }
            // Those that an earlier connection acknowledged may lie beyond this one's window.
            while self.unacknowledged.pop_front_if(|message| message.is_none()).is_some() {
                self.acknowledged += 1;
                (self.sent, self.stuck_since) = (self.sent.saturating_sub(1), Instant::now());
            }
        }
        Ok(())
    }

    fn fill_window(&mut self) -> Result<(), Error> {
        let Some((client, _)) = &mut self.client else { return Ok(()) };
        if self.sent == 0 {
            self.stuck_since = Instant::now();
        }
        while self.sent < self.unacknowledged.len().min(client.window().into()) {
            if let Some((topic, payload)) = self.unacknowledged[self.sent].clone() {
                let count = self.acknowledged + self.sent as u64;
                let publish =
                    Publish { dup: count < self.ever_sent, ..crate::publish(topic, payload, Some(packet_id(count))) };
                client.queue(Packet::Publish(publish.into()))?;
                self.ever_sent = self.ever_sent.max(count + 1);
            }
            self.sent += 1;
        }
        Ok(())
    }
}

const IDS: u64 = u16::MAX as u64;

fn packet_id(count: u64) -> NonZeroU16 {
    NonZeroU16::MIN.saturating_add((count % IDS) as u16)
}
