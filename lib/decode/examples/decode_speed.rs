//! Measures decoding on one core, for readings of five numbers, ids included.

use std::{error::Error, time::Instant};

use gapless_decode::{Decoded, Decoder, Mapping};
use gapless_model::{Arrival, Message, Timestamp};

const VALUES: &str = r#"{"rpm":14.2,"power_kw":1834.5,"wind_ms":9.81,"pitch":2.5,"temp_c":61}"#;
const MESSAGES: u32 = 200_000;

fn main() -> Result<(), Box<dyn Error>> {
    let tag = |name| format!(r#"{{"id":"farm.wt-07.{name}","v":14.2,"q":true,"t":1750152601250}}"#);
    let tags = ["rpm", "power_kw", "wind_ms", "pitch", "temp_c"].map(tag).join(",");
    let cases = [
        (
            "plain",
            "gapless/readings/wt-07",
            format!(r#"{{"collected_at":"2025-03-01T12:00:00.050Z","values":{VALUES}}}"#),
        ),
        ("plain", "farm/wt-07", VALUES.replace('{', r#"{"ts":1750152601250,"#)),
        (
            "thingsboard-gateway",
            "v1/gateway/telemetry",
            format!(r#"{{"wt-07":[{{"ts":1750152601250,"values":{VALUES}}}]}}"#),
        ),
        ("tasmota-sensor", "tele/wt-07/SENSOR", format!(r#"{{"Time":"2025-06-17T08:15:00","WT":{VALUES}}}"#)),
        ("kepware-iot-gateway", "iotgateway", format!(r#"{{"timestamp":1750152610007,"values":[{tags}]}}"#)),
        (
            "influx-line-protocol",
            "telegraf/wt",
            "wt,host=wt-07 rpm=14.2,power_kw=1834.5,wind_ms=9.81,pitch=2.5,temp_c=61 1750153200123456789".into(),
        ),
    ];
    for (preset, topic, payload) in cases {
        let decoder = Decoder::new(&[Mapping::preset(preset)?], None)?;
        let arrival = Arrival { at: Timestamp::now(), nonce: 1 };
        let message = Message { topic, payload: payload.as_bytes(), arrival, redelivered: false, retained: false };
        let mut decoded = Decoded::default();
        let mut rounds = [(); 9].map(|()| {
            let start = Instant::now();
            for _ in 0..MESSAGES {
                decoded.batch.readings.clear();
                decoder.decode(&message, &mut decoded);
            }
            start.elapsed() / MESSAGES
        });
        assert_eq!(decoded.batch.readings[0].fields().len(), 5);
        rounds.sort();
        let (best, median) = (rounds[0], rounds[4]);
        println!("{topic:24} {:>9.0} readings/s, median {median:?}, best {best:?}", 1.0 / median.as_secs_f64());
    }
    Ok(())
}
