//! Polls a Modbus TCP device.
//! - Every poll gives one reading. A value that was not read in that poll is bad and has no number.
//! - A connection that fails or times out is never used again, so a late answer cannot be taken for the next one.

mod blocks;
mod point;
mod write;

use std::{collections::BTreeMap, time::Duration};

use compact_str::CompactString;
use gapless_model::{Batch, DeviceId, Field, Reading, TimeSource, Timestamp};
use gapless_service::health;
use serde::Deserialize;
use tokio::{
    net::TcpStream,
    time::{Instant, MissedTickBehavior, timeout},
};
use tokio_modbus::{
    ExceptionCode, Request, Response, Slave,
    client::{Client, Context, tcp},
};
use tokio_util::sync::CancellationToken;

use self::{
    blocks::{Block, REGISTERS_MAX},
    point::{Order, Point, Table},
};
use super::{
    enrol,
    settings::{period, second},
};
use crate::Handle;

/// A `[[modbus]]` table.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    address: String,
    device: DeviceId,
    unit: Option<u8>,
    #[serde(default = "second", deserialize_with = "period")]
    interval: Duration,
    #[serde(default = "second", deserialize_with = "period")]
    timeout: Duration,
    #[serde(default)]
    word_order: Order,
    #[serde(default)]
    byte_order: Order,
    #[serde(default)]
    gap: u16,
    registers_max: Option<u16>,
    values: BTreeMap<CompactString, Point>,
    #[serde(default)]
    writable: BTreeMap<CompactString, write::Bounds>,
}

enum Fault {
    /// The device answered, and said no.
    Refused(ExceptionCode),
    Link(String),
}

impl Settings {
    /// Checks the table, and gives the source to run.
    pub fn start(self, context: super::Context) -> std::io::Result<impl Future<Output = ()>> {
        let name = format!("modbus {} at {}", self.device, self.address);
        let poller = Poller::new(self).map_err(|cause| std::io::Error::other(format!("{name}: {cause}")))?;
        Ok(poller.run(enrol(name), context.handle, context.stop))
    }
}

struct Poller {
    settings: Settings,
    blocks: Vec<Block>,
}

impl Poller {
    fn new(mut settings: Settings) -> Result<Self, String> {
        let Settings { word_order, byte_order, gap, registers_max, .. } = settings;
        if registers_max.is_some_and(|limit| !(1..=REGISTERS_MAX).contains(&limit)) {
            return Err(format!("`registers_max` must be from 1 to {REGISTERS_MAX}"));
        }
        match settings.address.rsplit_once(':') {
            None => settings.address += ":502",
            Some((_, port)) if port.parse::<u16>().is_ok() => {}
            Some(_) => return Err("`address` is written as HOST or HOST:PORT".into()),
        }
        let points =
            settings.values.iter().map(|(name, point)| (name.clone(), point.inheriting(word_order, byte_order)));
        let blocks = blocks::plan(points.collect(), gap, registers_max.unwrap_or(REGISTERS_MAX));
        let unread = blocks.iter().flat_map(|block| block.fields(None)).collect();
        Reading::new(settings.device.clone(), Timestamp(0), unread, None, Timestamp(0)).map_err(|why| why.cause)?;
        Ok(Self { settings, blocks })
    }

    async fn run(self, part: &'static str, handle: Handle, stop: CancellationToken) {
        let Settings { device, interval, .. } = &self.settings;
        let (mut ticks, mut link, mut last_tick) = (tokio::time::interval(*interval), None, None::<Instant>);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let polling = async {
            loop {
                let tick = ticks.tick().await;
                let periods = last_tick.replace(tick).map_or(1.0, |last| (tick - last).div_duration_f64(*interval));
                let missed = (periods.round() as u64).saturating_sub(1);
                metrics::counter!("gapless_edge_polls_missed_total", "source" => part).increment(missed);
                let (at, fields, fault) = self.poll(&mut link).await;
                match fault {
                    Some(fault) => health::fails(part, fault),
                    None => health::works(part),
                }
                let mut reading = Reading::new(device.clone(), at, fields, None, at).expect("the names were checked");
                reading.time_source = TimeSource::Arrival;
                // The next poll does not wait for the disk, and a full spool records what it turns away.
                drop(handle.offer(Batch { readings: vec![reading], ..Batch::default() }).await);
            }
        };
        stop.run_until_cancelled(polling).await;
    }

    /// When the values were asked for, the values, and the first fault.
    async fn poll(&self, link: &mut Option<Context>) -> (Timestamp, Vec<Field>, Option<String>) {
        loop {
            let was_open = link.is_some();
            let connected = match link.take() {
                Some(open) => Ok(open),
                None => self.connect().await,
            };
            let (at, mut fields, mut refusal) = (Timestamp::from_millis(Timestamp::now().millis()), vec![], None);
            let outcome = match connected {
                Ok(mut open) => self.read_all(&mut open, &mut fields, &mut refusal).await.map(|()| *link = Some(open)),
                Err(cause) => Err(cause),
            };
            // Devices hang up on idle connections, and that is no failed poll.
            if outcome.is_ok() || !was_open {
                fields.extend(self.blocks.iter().flat_map(|block| block.fields(None)).skip(fields.len()));
                return (at, fields, outcome.err().or(refusal));
            }
        }
    }

    async fn connect(&self) -> Result<Context, String> {
        let stream = self.in_time(TcpStream::connect(&self.settings.address)).await?;
        stream.set_nodelay(true).map_err(|error| error.to_string())?;
        Ok(tcp::attach_slave(stream, Slave(self.settings.unit.unwrap_or(1))))
    }

    /// Adds the fields in the blocks' order, until the link fails.
    async fn read_all(
        &self,
        link: &mut Context,
        fields: &mut Vec<Field>,
        refusal: &mut Option<String>,
    ) -> Result<(), String> {
        let mut add = |block: &Block, answer: Result<Vec<u16>, Fault>| {
            match &answer {
                Ok(_) => {}
                Err(Fault::Link(cause)) => return Err(cause.clone()),
                Err(Fault::Refused(code)) => {
                    let name = &block.points[0].0;
                    refusal.get_or_insert(format!(
                        "`{name}` is refused: {code}; check `unit`, and that addresses count from 0"
                    ));
                }
            }
            fields.extend(block.fields(answer.as_deref().ok()));
            Ok(())
        };
        for block in &self.blocks {
            match self.read(link, block).await {
                // One wrong address must not cost its neighbours.
                Err(Fault::Refused(ExceptionCode::IllegalDataAddress | ExceptionCode::IllegalDataValue))
                    if block.points.len() > 1 =>
                {
                    for single in block.points.iter().map(|(name, point)| Block::of(name.clone(), *point)) {
                        add(&single, self.read(link, &single).await)?;
                    }
                }
                answer => add(block, answer)?,
            }
        }
        Ok(())
    }

    async fn read(&self, link: &mut Context, &Block { table, address, count, .. }: &Block) -> Result<Vec<u16>, Fault> {
        let request = match table {
            Table::Coil => Request::ReadCoils(address, count),
            Table::Discrete => Request::ReadDiscreteInputs(address, count),
            Table::Input => Request::ReadInputRegisters(address, count),
            Table::Holding => Request::ReadHoldingRegisters(address, count),
        };
        let count = usize::from(count);
        match self.in_time(link.call(request)).await.map_err(Fault::Link)?.map_err(Fault::Refused)? {
            Response::ReadCoils(bits) | Response::ReadDiscreteInputs(bits) if bits.len() >= count => {
                Ok(bits.into_iter().map(u16::from).collect())
            }
            Response::ReadInputRegisters(words) | Response::ReadHoldingRegisters(words) if words.len() == count => {
                Ok(words)
            }
            _ => Err(Fault::Link("the answer is not as long as was asked for".into())),
        }
    }

    async fn in_time<T, E: ToString>(&self, step: impl Future<Output = Result<T, E>>) -> Result<T, String> {
        let limit = self.settings.timeout;
        let outcome =
            timeout(limit, step).await.map_err(|_| format!("no answer in {limit:?}; check `unit` and `timeout`"))?;
        outcome.map_err(|error| error.to_string())
    }
}
