//! Devices that publish at QoS 1, and send again only what was never acknowledged.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use gapless_mqtt::{ClientOptions, Publisher};
use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Stage, broker_url};
use crate::record::Record;

const TOPIC: &str = "gapless/readings";
const WINDOW: u16 = 500;
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Progress {
    offered: AtomicU64,
    collected: AtomicU64,
    finishing: CancellationToken,
}

pub(crate) struct Source {
    record: Record,
    progress: Arc<Progress>,
    task: AbortOnDropHandle<()>,
}

impl Source {
    /// Publishes each of the record's readings once it is due, so many in a message.
    pub(crate) async fn start(record: Record, per_message: u64, to: SocketAddr) -> anyhow::Result<Self> {
        let url = broker_url(to)?;
        let publisher = Publisher::connect(ClientOptions::passing(url, "drill"), WINDOW).await?;
        let progress = Arc::<Progress>::default();
        let task = tokio::spawn(publish(publisher, record.clone(), per_message, progress.clone()));
        Ok(Self { record, progress, task: AbortOnDropHandle::new(task) })
    }

    pub(crate) fn collected(&self) -> u64 {
        self.progress.collected.load(Relaxed)
    }

    /// Offers nothing more, and waits for what is unacknowledged.
    pub(crate) async fn finish(&self, stage: &Stage<'_>) -> Record {
        self.progress.finishing.cancel();
        stage.comes(async || self.task.is_finished()).await;
        Record { collected: self.collected(), offered: self.progress.offered.load(Relaxed), ..self.record.clone() }
    }
}

async fn publish(mut publisher: Publisher, record: Record, per_message: u64, progress: Arc<Progress>) {
    let (started, mut sent) = (Instant::now(), 0);
    while !progress.finishing.is_cancelled() {
        let due = started.elapsed().div_duration_f64(record.step) as u64 / per_message;
        let messages = sent..due.min(sent + u64::from(WINDOW));
        sent = messages.end;
        progress.offered.store(sent * per_message, Relaxed);
        for first in messages.map(|message| message * per_message) {
            let readings: Vec<_> = (first..first + per_message).map(|number| record.json(number)).collect();
            let payload = if per_message == 1 { readings.concat() } else { format!("[{}]", readings.join(",")) };
            publisher.publish(TOPIC, payload).await;
        }
        publisher.flush().await;
        progress.collected.store(sent * per_message, Relaxed);
        sleep(PAUSE).await;
    }
}
