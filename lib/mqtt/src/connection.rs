//! Packets over any byte stream, read and written many at a time.

use std::{future::poll_fn, pin::Pin, task::Poll, time::Duration};

use bytes::BytesMut;
use gapless_service::logs::Throttle;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    time::{Instant, timeout},
};
use tokio_util::io::{poll_read_buf, poll_write_buf};
use tracing::warn;

use crate::{Error, Packet, Publish, Version, codec::Codec};

/// A read takes twice what the last one brought, within these bounds, so that an idle connection stays small.
const READ_BYTES: (usize, usize) = (512, 128 << 10);
/// With this much unsent we stop reading, since what we read asks for more answers.
const UNSENT_BYTES_MAX: usize = 1 << 20;
const FAREWELL: Duration = Duration::from_secs(1);

/// One MQTT connection, from either end.
pub struct Connection<S> {
    stream: S,
    codec: Codec,
    input: BytesMut,
    output: BytesMut,
    /// TLS may keep back the end of what it has taken, until it is flushed.
    unflushed: bool,
    read_bytes: usize,
    /// The largest packet that the peer takes.
    packet_bytes_max: usize,
    heard_at: Instant,
    traffic: (u64, u64),
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    /// With no version, the peer's CONNECT decides.
    pub fn new(stream: S, version: Option<Version>) -> Self {
        let (codec, read_bytes, heard_at) = (Codec::new(version), READ_BYTES.0, Instant::now());
        let (input, output, unflushed, traffic) = Default::default();
        Self { stream, codec, input, output, unflushed, read_bytes, packet_bytes_max: usize::MAX, heard_at, traffic }
    }

    /// The version in use, once it is known.
    pub fn version(&self) -> Option<Version> {
        self.codec.version
    }

    /// How long the peer has been silent while we were listening.
    pub fn silence(&self) -> Duration {
        self.heard_at.elapsed()
    }

    /// How many bytes have been written, and how many read.
    pub fn traffic(&self) -> (u64, u64) {
        self.traffic
    }

    /// How much is queued and not yet written.
    pub fn unsent_bytes(&self) -> usize {
        self.output.len()
    }

    /// Queues a packet for [`exchange`](Self::exchange) to write.
    pub fn queue(&mut self, packet: Packet) -> Result<(), Error> {
        self.codec.encode(packet, &mut self.output)
    }

    /// Notes the Maximum Packet Size that the peer stated, if it did.
    pub fn limit_packets(&mut self, bytes_max: Option<u32>) {
        self.packet_bytes_max = bytes_max.map_or(usize::MAX, |bytes| bytes as usize);
    }

    pub(crate) fn packet_bytes_max(&self) -> usize {
        self.packet_bytes_max
    }

    /// Queues a message unless it is over the peer's limit, for which the peer would hang up. Says whether it did.
    pub fn offer(&mut self, message: Publish) -> Result<bool, Error> {
        static OVERSIZED: Throttle = Throttle::new();
        let (topic, start, limit) = (message.topic.clone(), self.output.len(), self.packet_bytes_max);
        self.queue(Packet::Publish(message.into()))?;
        let bytes = self.output.len() - start;
        if bytes > limit {
            self.output.truncate(start);
            if OVERSIZED.allows() {
                warn!(%topic, bytes, limit, "not sending a message that is over the other side's packet size limit");
            }
        }
        Ok(bytes <= limit)
    }

    /// The next packet that has been read whole.
    pub fn next_packet(&mut self) -> Result<Option<Packet>, Error> {
        self.codec.decode(&mut self.input)
    }

    /// Writes what is queued and, if `listen`, reads. Returns once either has moved. Safe to cancel.
    pub async fn exchange(&mut self, listen: bool) -> Result<(), Error> {
        poll_fn(|context| {
            let mut moved = false;
            if !listen {
                self.heard_at = Instant::now();
            }
            // Reading comes first: a peer that has sent its last message and hung up fails our write.
            if listen && self.output.len() < UNSENT_BYTES_MAX {
                if self.input.capacity() - self.input.len() < self.read_bytes / 2 {
                    self.input.reserve(self.read_bytes);
                }
                match poll_read_buf(Pin::new(&mut self.stream), context, &mut self.input)? {
                    Poll::Ready(0) => return Poll::Ready(Err(Error::Closed)),
                    Poll::Ready(read) => {
                        self.read_bytes = (2 * read).clamp(READ_BYTES.0, READ_BYTES.1);
                        self.heard_at = Instant::now();
                        self.traffic.1 += read as u64;
                        moved = true;
                    }
                    Poll::Pending => {}
                }
            }
            if !self.output.is_empty() {
                match poll_write_buf(Pin::new(&mut self.stream), context, &mut self.output) {
                    Poll::Ready(Err(error)) if !moved => return Poll::Ready(Err(error.into())),
                    Poll::Ready(written) => {
                        self.traffic.0 += written.unwrap_or(0) as u64;
                        (self.unflushed, moved) = (true, true);
                    }
                    Poll::Pending => {}
                }
            }
            if self.unflushed {
                match Pin::new(&mut self.stream).poll_flush(context) {
                    Poll::Ready(Err(error)) if !moved => return Poll::Ready(Err(error.into())),
                    flushed => self.unflushed = !matches!(flushed, Poll::Ready(Ok(()))),
                }
            }
            if moved { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
        .await
    }

    /// Waits for one packet.
    pub async fn receive(&mut self, patience: Duration) -> Result<Packet, Error> {
        let receive = async {
            loop {
                match self.next_packet()? {
                    Some(packet) => return Ok(packet),
                    None => self.exchange(true).await?,
                }
            }
        };
        timeout(patience, receive).await.unwrap_or(Err(Error::Silent))
    }

    /// Writes what is queued, if the peer takes it promptly, and hangs up.
    pub async fn close(mut self) {
        let flush = async {
            while !self.output.is_empty() && self.exchange(false).await.is_ok() {}
            self.stream.shutdown().await
        };
        timeout(FAREWELL, flush).await.ok();
    }
}
