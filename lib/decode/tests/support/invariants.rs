//! What must hold of any payloads at all. The property tests and the fuzz target both check it.

use std::sync::LazyLock;

use gapless_decode::{Decoded, Decoder, Mapping};
use gapless_model::{Action, Arrival, Message, Timestamp};

/// A topic for each format and preset, and for each use of the language that no preset makes.
pub const TOPICS: [&str; 24] = [
    "gapless/readings/d",
    "gapless/readings",
    "unmapped",
    "e/sensor/n/state",
    "telegraf/t",
    "iotgateway",
    "/neuron/n",
    "opcua/json/data/p",
    "senml/s",
    "s/events/rpc",
    "tele/t/SENSOR",
    "v3/a/devices/d/up",
    "v1/devices/me/telemetry",
    "v1/gateway/telemetry",
    "zigbee2mqtt/z",
    "lists/d",
    "local/d",
    "spBv1.0/g/NBIRTH/n",
    "spBv1.0/g/NDATA/n",
    "spBv1.0/g/NDEATH/n",
    "spBv1.0/g/DBIRTH/n/d",
    "spBv1.0/g/DDATA/n/d",
    "spBv1.0/g/DDEATH/n/d",
    "spBv1.0/STATE/h",
];

static MAPPINGS: LazyLock<Vec<Mapping>> = LazyLock::new(|| {
    let own = [
        "topic = 'lists/{device}'\neach = 'values.{i}'\nname = '{$.name[i]}'\ntime = '^.ts'\ntime_step = '$.t'\n\
         quality = '$.q[i]'\nquality_codes = 'opc-da'\nas_number = '*'\nexclude = '*v*'",
        "topic = 'local/{device}'\ntime = '{t} {ts}'\ntime_format = '%d.%m.%Y %H:%M:%S%.f'\n\
         timezone = 'Europe/Berlin'\nmessage_id = 'id'\ntime_offset = 'v'",
        "preset = 'thingsboard-device'\ndevice = 'd'",
    ];
    let presets = Mapping::preset_names().filter(|name| !["plain", "thingsboard-device"].contains(name));
    let presets = presets.map(|name| Mapping::preset(name).expect("it is listed"));
    presets.chain(own.map(|text| toml::from_str(text).expect("it is valid"))).collect()
});

thread_local! {
    static STATELESS: Decoder = new_decoder(&MAPPINGS);
}

fn new_decoder(mappings: &[Mapping]) -> Decoder {
    Decoder::new(mappings, None).expect("the mappings are valid")
}

/// Decodes the messages in order, each on the topic that its first byte picks.
pub fn check<'a>(messages: impl IntoIterator<Item = (u8, &'a [u8])>) {
    let sparkplug = std::cell::LazyCell::new(|| new_decoder(&[Mapping::preset("sparkplug-b").expect("it is listed")]));
    let mut quarantined = Vec::new();
    for (nonce, (topic, payload)) in (0..).zip(messages) {
        let topic = TOPICS[usize::from(topic) % TOPICS.len()];
        let arrival = Arrival { at: Timestamp::from_millis(1_772_366_400_000 + nonce), nonce };
        let message = Message { topic, payload, arrival, redelivered: false, retained: false };
        let mut decoded = Decoded::default();
        if topic.starts_with("spBv1.0") {
            sparkplug.decode(&message, &mut decoded);
        } else {
            let mut again = Decoded::default();
            STATELESS.with(|decoder| [&mut decoded, &mut again].map(|out| decoder.decode(&message, out)));
            assert_eq!(decoded.batch, again.batch, "decoding again gives the same");
        }
        let Decoded { batch, ignored, replayed, .. } = decoded;
        assert!(batch.refused.len() <= 1, "a message is one item at most");
        assert_eq!(ignored, u64::from(batch.is_empty()), "a message is stored, refused or counted");
        for item in &batch.refused {
            assert_eq!(item.payload, payload);
            assert_eq!(item.action == Action::PartlyStored, !batch.readings.is_empty());
        }
        assert!(batch.readings.iter().all(|reading| reading.collected_at().plausible_at(arrival.at).is_ok()));
        assert!(replayed.iter().all(|item| quarantined.contains(item)), "only what was quarantined is replayed");
        quarantined.extend(batch.refused);
    }
}
