//! Readings to send, which can be listed again without the product's help.

use std::time::Duration;

use bytes::Bytes;
use gapless_model::Timestamp;
use gapless_mqtt::{ClientOptions, Publisher};

/// Each reading has these five numbers.
pub const VALUE_NAMES: [&str; 5] = ["gearbox_temp", "pitch", "power_kw", "rpm", "wind_speed"];

/// Devices that take a reading each in turn, 20 times a second.
#[derive(Clone, Copy)]
pub struct Load {
    /// How many devices.
    pub devices: usize,
    /// How many readings in all.
    pub readings: usize,
}

impl Load {
    /// The name of the device that takes this reading.
    pub fn device(&self, index: usize) -> String {
        format!("wt-{:02}", index % self.devices)
    }

    /// When it is taken.
    pub fn time(&self, index: usize) -> Timestamp {
        const START: Timestamp = Timestamp(1_772_366_400_000_000_000);
        START.plus(Duration::from_millis(50 * (index / self.devices) as u64))
    }

    /// Its numbers, with two decimals.
    pub fn values(&self, index: usize) -> [f64; 5] {
        let mut random = fastrand::Rng::with_seed(index as u64);
        [8_000, 9_000, 205_000, 1_800, 2_500].map(|most| f64::from(random.u32(..most)) / 100.0)
    }

    /// Its values as a JSON object.
    pub fn values_json(&self, index: usize) -> String {
        let pairs = VALUE_NAMES.iter().zip(self.values(index)).map(|(name, value)| format!(r#""{name}":{value}"#));
        format!("{{{}}}", pairs.collect::<Vec<_>>().join(","))
    }

    /// Its topic and native payload.
    pub fn message(&self, index: usize) -> (String, Bytes) {
        let (device, time, values) = (self.device(index), self.time(index), self.values_json(index));
        let payload = format!(r#"{{"device":"{device}","collected_at":"{time}","values":{values}}}"#);
        (format!("gapless/readings/{device}"), payload.into())
    }

    /// Every message, in order.
    pub fn messages(&self) -> impl Iterator<Item = (String, Bytes)> + use<> {
        let load = *self;
        (0..load.readings).map(move |index| load.message(index))
    }
}

/// A client that sends again whatever is not acknowledged.
pub async fn publisher(url: &str, window: u16) -> Publisher {
    let options = ClientOptions::passing(url.parse().expect("a broker's URL"), "test");
    Publisher::connect(options, window).await.expect("the broker takes a connection")
}

/// Publishes at QoS 1, and waits for every acknowledgement.
pub async fn publish(url: &str, messages: impl IntoIterator<Item = (impl Into<String>, impl Into<Bytes>)>) {
    let mut publisher = publisher(url, 8192).await;
    let sending = async {
        for (topic, payload) in messages {
            publisher.publish(topic.into(), payload).await;
        }
        publisher.flush().await;
    };
    tokio::time::timeout(5 * crate::PATIENCE, sending).await.expect("every message is acknowledged");
}
