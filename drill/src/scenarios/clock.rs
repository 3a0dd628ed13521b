//! A gateway whose clock is wrong. Setting the machine's own clock would harm all else on it, so the real agent runs in
//! this process, on a real spool and link, and is told the wrong time.

use std::time::Duration;

use anyhow::{Result, ensure};
use gapless_edge::{Agent, Backfill, Folder, Limits, Link, LinkEvent, Now, Spool, Start, Submission};
use gapless_model::{Arrival, Batch, Message, Timestamp};
use tokio::time::{Instant, timeout_at};

use crate::{
    faults::{Carries, Proxy},
    record::Record,
    stage::{Centre, Layout, Stage, broker_url},
};

const READINGS_A_STRETCH: u64 = 50;
const STEP: Duration = Duration::from_millis(40);

struct Gateway {
    agent: Agent,
    link: Link,
    clock_ahead_nanos: i64,
    record: Record,
}

pub(super) async fn jump(stage: &Stage<'_>) -> Result<()> {
    let centre = Centre::start(stage, Layout::default()).await?;
    let proxy = Proxy::to(centre.address(), Carries::Mqtt)?;
    proxy.cut();
    let mut gateway = Gateway::boot_at_1970(stage, &proxy)?;
    stage.note("the gateway boots at 1970 with no link, and stamps readings");
    gateway.collect().await?;
    gateway.clock_ahead_nanos = 0;
    stage.note("its clock is set right");
    gateway.collect().await?;
    proxy.mend();
    stage.note("mended the link");
    gateway.drain(stage).await?;
    gateway.clock_ahead_nanos = 7_200_000_000_000;
    stage.note("its clock jumps two hours ahead");
    gateway.collect().await?;
    gateway.drain(stage).await?;
    let counts = gateway.agent.spool.counts();
    ensure!(counts.acknowledged == counts.collected, "not every reading got a receipt: {counts:?}");
    stage.compare(&centre, &[gateway.record], false).await
}

impl Gateway {
    fn boot_at_1970(stage: &Stage<'_>, proxy: &Proxy) -> Result<Self> {
        let (name, now) = (stage.name("gateway"), Now::read());
        let start = Start { gateway: name.parse()?, epoch: fastrand::i64(1..), boot: 1 };
        let spool = Spool::open(Box::new(Folder::create(&stage.path("spool"))?), Limits::default())?;
        let url = broker_url(proxy.address())?;
        Ok(Self {
            agent: Agent::start(spool, &start, Backfill::default(), Now { wall: Timestamp(0), ..now }),
            link: Link::start(url, start.gateway),
            clock_ahead_nanos: -now.wall.0,
            record: Record { gateway: Some(name.clone()), ..Record::new(name, 2, 1) },
        })
    }

    fn now(&self) -> Now {
        let now = Now::read();
        Now { wall: Timestamp(now.wall.0 + self.clock_ahead_nanos), ..now }
    }

    async fn collect(&mut self) -> Result<()> {
        for number in self.record.collected..self.record.collected + READINGS_A_STRETCH {
            let now = self.now();
            self.record.stamped_at.push(Timestamp(now.wall.0 - self.clock_ahead_nanos));
            let arrival = Arrival { at: now.wall, nonce: fastrand::i64(..) };
            let message = Message { topic: "", payload: b"", arrival, redelivered: false, retained: false };
            let reading = message.stamp(self.record.device(number).parse()?, Record::fields(number), 0)?;
            let batch = Batch { readings: vec![reading], ..Batch::default() };
            self.agent.spool.append(&mut [Submission { batch, bookmark: None, at: now }], now)?;
            (self.record.offered, self.record.collected) = (number + 1, number + 1);
            self.run_a_step().await;
        }
        Ok(())
    }

    async fn drain(&mut self, stage: &Stage<'_>) -> Result<()> {
        let is_drained = async || {
            self.run_a_step().await;
            self.agent.spool.counts().waiting == 0
        };
        stage.see("the gateway has receipts for all that it stamped", is_drained).await
    }

    async fn run_a_step(&mut self) {
        let deadline = Instant::now() + STEP;
        loop {
            while let Some((channel, payload)) = self.agent.poll_transmit(self.now()) {
                self.link.send(channel, payload);
            }
            let Ok(event) = timeout_at(deadline, self.link.next()).await else { return };
            match event {
                LinkEvent::Up => self.agent.handle_link(true, self.now()),
                LinkEvent::Down(_) => self.agent.handle_link(false, self.now()),
                LinkEvent::Receipt(receipt) => self.agent.handle_receipt(&receipt, self.now()),
                LinkEvent::Message(..) => {}
            }
        }
    }
}
