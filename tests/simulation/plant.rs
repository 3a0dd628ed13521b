//! What the devices measure. Each sample carries its index, by which the model knows it wherever it turns up.

use std::time::Duration;

use gapless_model::{DeviceId, Quarantined, Reading, Timestamp, Value};

use crate::faults::{any, up_to};

pub(crate) const GATEWAYS: [&str; 3] = ["north", "south", "east"];
/// The plain MQTT device. As a source it comes after the gateways.
pub(crate) const METER: &str = "meter";
pub(crate) const METER_SOURCE: usize = GATEWAYS.len();
/// Both of the first two gateways hear it.
const SHARED_DEVICE: &str = "mast";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Timed(Timestamp),
    Timeless,
    /// It cannot be decoded.
    Garbage,
    /// Its gateway takes it, and the centre refuses it.
    Poison,
}

#[derive(Clone, Debug)]
pub(crate) struct Sample {
    pub(crate) device: DeviceId,
    pub(crate) kind: Kind,
    pub(crate) taken_at: Timestamp,
    pub(crate) sources: Vec<usize>,
    /// Characters that hardly compress, to fill a spool.
    padding: usize,
}

pub(crate) fn name(text: &str) -> DeviceId {
    text.parse().unwrap()
}

/// One of the two devices that only this gateway hears.
pub(crate) fn device_behind(gateway: usize) -> DeviceId {
    name(&format!("{}-{}", GATEWAYS[gateway], fastrand::u8(..2)))
}

impl Sample {
    pub(crate) fn take(source: usize, padding: usize) -> Self {
        let now = Timestamp::now();
        // Whole seconds, so that different readings often share a device and a time.
        let time = now.minus(up_to(any(&[0, 0, 0, 5000, 7_200_000]))).floor(Duration::from_secs(1));
        let (device, sources) = match source {
            METER_SOURCE => (name(METER), vec![source]),
            0 | 1 if fastrand::u8(..4) == 0 => (name(SHARED_DEVICE), vec![0, 1]),
            _ => (device_behind(source), vec![source]),
        };
        let kind = match fastrand::u8(..30) {
            // Two gateways cannot agree on a reading that each of them stamps.
            _ if sources.len() > 1 => Kind::Timed(time),
            0 => Kind::Garbage,
            1 if source != METER_SOURCE => Kind::Poison,
            2..8 => Kind::Timeless,
            _ => Kind::Timed(time),
        };
        Self { device, kind, taken_at: now, sources, padding }
    }

    pub(crate) fn is_refused(&self) -> bool {
        matches!(self.kind, Kind::Garbage | Kind::Poison)
    }

    pub(crate) fn payload(&self, index: usize) -> Vec<u8> {
        let time = match self.kind {
            Kind::Timed(time) => format!(r#""collected_at":"{time}","#),
            Kind::Poison => format!(r#""collected_at":"{}","#, self.taken_at),
            Kind::Timeless | Kind::Garbage => String::new(),
        };
        let mut random = fastrand::Rng::with_seed(index as u64);
        let padding: String = (0..self.padding).map(|_| random.alphanumeric()).collect();
        let json = format!(r#"{{"device":"{}",{time}"values":{{"index":{index},"pad":"x{padding}"}}}}"#, self.device);
        json.as_bytes()[usize::from(self.kind == Kind::Garbage)..].into()
    }
}

pub(crate) fn index_of(reading: &Reading) -> usize {
    let Some(Value::Number(index)) = reading.fields()[0].value else { panic!("{reading:?} has no index") };
    index as usize
}

pub(crate) fn index_in(item: &Quarantined) -> usize {
    let text = String::from_utf8_lossy(&item.payload);
    let digits = text.split_once(r#""index":"#).and_then(|(_, rest)| rest.split([',', '.']).next());
    digits.and_then(|digits| digits.parse().ok()).unwrap_or_else(|| panic!("no sample was sent as {item:?}"))
}
