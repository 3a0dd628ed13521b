//! Decoding on one core: mapped JSON beside Telegraf, and files.

use std::{
    hint::black_box,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::ensure;
use gapless_decode::{
    Decoded, Decoder, Mapping,
    files::{FileOptions, FileReader},
};
use gapless_model::{Arrival, Message, Timestamp};
use gapless_tests::{Backend, Load, Pipeline, VALUE_NAMES, shared};
use itertools::Itertools;

use crate::{
    Choice, peers,
    report::{Report, Run, Target::AtLeast},
};

const AREA: &str = "inputs";
const ROUNDS: usize = 5;
const FILE_BYTES: usize = 50_000_000;
/// Each public file, and how many lines its header has.
const FILES: [(&str, usize); 5] = [
    ("la-haute-borne-scada.csv", 1),
    ("campbell-toa5-weather.dat", 4),
    ("skab-anomaly-free.csv", 1),
    ("hobo-u23-temperature-rh.csv", 2),
    ("nab-machine-temperature.csv", 1),
];

pub(crate) fn run(choice: &Choice, readings: usize, report: &mut Report) -> anyhow::Result<()> {
    let scratch = Pipeline::new(Backend::Standalone);
    if choice.takes(AREA, "payloads") {
        payloads(Load { devices: 50, readings: readings / 4 }, &scratch, report)?;
    }
    if choice.takes(AREA, "files") {
        println!("Files, on one core");
        for (name, header_lines) in FILES {
            let Some(path) = shared(&format!("data/{name}")) else { continue };
            report.add(AREA, &format!("{name}, MB/s"), file(&path, header_lines, &scratch)?, AtLeast(100.0));
        }
    }
    Ok(())
}

fn median(mut round: impl FnMut() -> anyhow::Result<()>) -> anyhow::Result<Duration> {
    let timed = |_| {
        let started = Instant::now();
        round().map(|()| started.elapsed())
    };
    let times: Vec<_> = (0..ROUNDS).map(timed).try_collect()?;
    Ok(times.into_iter().sorted().nth(ROUNDS / 2).unwrap_or_default())
}

fn payloads(load: Load, scratch: &Pipeline, report: &mut Report) -> anyhow::Result<()> {
    println!("Payloads of five numbers, on one core");
    let each = |payload: &dyn Fn(String, Timestamp, usize) -> String| {
        (0..load.readings).map(|index| payload(load.device(index), load.time(index), index)).collect_vec()
    };
    let values = |index| load.values_json(index);
    let pairs = |index| VALUE_NAMES.into_iter().zip(load.values(index));

    let mapped =
        each(&|device, time, index| format!(r#"{{"id":"{device}","ts":{},"data":{}}}"#, time.millis(), values(index)));
    let mapping = toml::from_str("topic = 'farm'\ndevice = '{id}'\ntime = 'ts'\nvalues = 'data'")?;
    let (ours, peer) = (decode("gapless, mapped JSON", mapping, "farm", &mapped)?, telegraf(&mapped, scratch)?);
    report.add(AREA, "mapped JSON, times Telegraf", ours.rate / peer.rate, AtLeast(5.0));
    report.add(AREA, "mapped JSON, readings/s", ours.rate, AtLeast(500_000.0));

    let preset =
        |name, topic, payloads: Vec<_>| decode(&format!("gapless, {name}"), Mapping::preset(name)?, topic, &payloads);
    decode(
        "gapless, native",
        Mapping::preset("plain")?,
        "gapless/readings",
        &each(&|_, _, index| String::from_utf8_lossy(&load.message(index).1).into()),
    )?;
    preset(
        "tasmota-sensor",
        "tele/wt/SENSOR",
        each(&|_, time, index| format!(r#"{{"Time":"{time}","WT":{}}}"#, values(index))),
    )?;
    preset(
        "influx-line-protocol",
        "telegraf/wt",
        each(&|device, time, index| {
            format!(
                "wt,host={device} {} {}",
                pairs(index).map(|(name, value)| format!("{name}={value}")).join(","),
                time.0
            )
        }),
    )?;
    preset(
        "kepware-iot-gateway",
        "iotgateway",
        each(&|device, time, index| {
            let tag = |(name, value)| {
                format!(r#"{{"id":"farm.{device}.{name}","v":{value},"q":true,"t":{}}}"#, time.millis())
            };
            format!(r#"{{"values":[{}]}}"#, pairs(index).map(tag).join(","))
        }),
    )?;
    Ok(())
}

fn decode(name: &str, mapping: Mapping, topic: &str, payloads: &[String]) -> anyhow::Result<Run> {
    let (decoder, arrival) = (Decoder::new(&[mapping], None)?, Arrival { at: Timestamp::now(), nonce: 1 });
    let mut decoded = Decoded::default();
    let time = median(|| {
        for payload in payloads {
            decoder.decode(
                &Message { topic, payload: payload.as_bytes(), arrival, redelivered: false, retained: false },
                &mut decoded,
            );
            ensure!(
                decoded.batch.readings.pop().is_some_and(|reading| reading.fields().len() == 5),
                "{payload} was misread"
            );
        }
        Ok(())
    })?;
    Ok(Run::of(name, payloads.len() as f64 / time.as_secs_f64(), payloads.len(), &[]))
}

/// Telegraf reads the payloads from files, a hundred to an array, and discards them. Its start-up is taken off.
fn telegraf(payloads: &[String], scratch: &Pipeline) -> anyhow::Result<Run> {
    let timed = |payloads: &[String]| {
        for (number, chunk) in payloads.chunks(100).enumerate() {
            scratch.write(&format!("{number}.json"), &format!("[{}]", chunk.join(",")));
        }
        median(|| {
            let mut command = peers::telegraf(scratch, &["decode.toml"]);
            let log =
                gapless_tests::run(command.args(["--once", "--debug"]).env("GOMAXPROCS", "1"), "").exited(0).stderr;
            let batches =
                log.split("Wrote batch of ").skip(1).filter_map(|rest| rest.split(' ').next()?.parse::<usize>().ok());
            ensure!(batches.sum::<usize>() == payloads.len(), "Telegraf did not decode every payload");
            Ok(())
        })
    };
    let start_up = timed(&payloads[..1])?;
    let time = timed(payloads)?.saturating_sub(start_up);
    Ok(Run::of("Telegraf, mapped JSON", payloads.len() as f64 / time.as_secs_f64(), payloads.len(), &[]))
}

/// The file's rows are repeated to a size. Gives the reader's rate, and prints that of `gapless decode` too.
fn file(path: &Path, header_lines: usize, scratch: &Pipeline) -> anyhow::Result<f64> {
    let text = std::fs::read_to_string(path)?;
    let (header, body) = text.split_at(text.split_inclusive('\n').take(header_lines).map(str::len).sum());
    let body = body.repeat(FILE_BYTES / body.len());
    scratch.write("large.csv", &[header, &body].concat());
    let (large, rows) = (scratch.path("large.csv"), body.lines().count());
    let options = FileOptions { timezone: Some("UTC".into()), ..FileOptions::default() };
    let reading = median(|| {
        let read = FileReader::open(&large, &options, Timestamp::now())?
            .filter_map(|row| black_box(row.ok()?.reading.ok()))
            .count();
        ensure!(read == rows, "{read} of {rows} rows were read");
        Ok(())
    })?;
    let printing = median(|| {
        gapless_tests::run(
            gapless_tests::gapless(&["decode", "--timezone", "UTC"]).arg(&large).stdout(std::process::Stdio::null()),
            "",
        )
        .exited(0);
        Ok(())
    })?;
    let [reading, printing] = [reading, printing].map(|time| body.len() as f64 / 1e6 / time.as_secs_f64());
    let name = path.file_name().unwrap_or_default().display().to_string();
    println!("  {name:44} {reading:9.0} MB/s read, {printing:.0} MB/s printed as JSON by `gapless decode`");
    Ok(reading)
}
