//! A Kafka topic that is written without waiting and read from its end: the downlink, or the dispatchers' signals.
//! It keeps its order, and may lose or repeat any record.

use gapless_model::{Downlink, Downward};
use parking_lot::Mutex;
use tokio::{
    sync::mpsc::{UnboundedSender, unbounded_channel},
    time::{Instant, sleep_until},
};

use super::clock::Outage;
use crate::faults::{Fault, up_to};

pub(crate) struct Topic {
    outage: Outage,
    readers: Mutex<Vec<UnboundedSender<(Instant, Downward)>>>,
    records: Mutex<Vec<Downward>>,
}

impl Topic {
    pub(crate) fn new(outage: Outage) -> Self {
        Self { outage, readers: Mutex::default(), records: Mutex::default() }
    }

    /// All that it has been given.
    pub(crate) fn records(&self) -> Vec<Downward> {
        self.records.lock().clone()
    }

    /// Hands on each record from now on.
    pub(crate) fn follow<F: Fn(Downward)>(&self, onward: F) -> impl Future<Output = ()> + use<F> {
        let ((reader, mut records), outage) = (unbounded_channel(), self.outage.clone());
        self.readers.lock().push(reader);
        async move {
            while let Some((due, record)) = records.recv().await {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                outage.wait_out().await;
                onward(record);
            }
        }
    }
}

impl Downlink for Topic {
    fn offer(&self, record: Downward) {
        if Fault::SignalLost.strikes(6) {
            return;
        }
        for _ in 0..=u8::from(Fault::SignalRepeated.strikes(4)) {
            let due = Instant::now() + up_to(if Fault::KafkaSlow.strikes(20) { 2000 } else { 0 });
            self.readers.lock().retain(|reader| reader.send((due, record.clone())).is_ok());
        }
        self.records.lock().push(record);
    }
}
