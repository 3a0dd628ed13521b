//! `gapless-edge status`.

use std::{io::Write, path::Path, time::Duration};

use bytesize::ByteSize;
use gapless_edge::{Request, Status};
use gapless_wire::{Counts, Loss};

use crate::{Outcome, ask};

const LOSSES_SHOWN: usize = 20;

pub(crate) fn show(spool: &Path, json: bool) -> anyhow::Result<Outcome> {
    let line = ask(spool, Request::Status)?.concat();
    let status: Status = serde_json::from_str(&line)?;
    let mut out = std::io::stdout().lock();
    if json {
        writeln!(out, "{line}")?;
    } else {
        rows(&status).iter().try_for_each(|(name, value)| writeln!(out, "{name:<12}{value}"))?;
    }
    Ok(if status.fault.is_some() { Outcome::Finding } else { Outcome::Success })
}

fn rows(status: &Status) -> Vec<(&'static str, String)> {
    let Status { figures, counts, .. } = status;
    let Counts { collected, acknowledged, waiting, dead, dropped, lost, refused, .. } = counts;
    let span = |seconds| humantime::format_duration(Duration::from_secs(seconds));
    let clause =
        |words: &str, seconds: Option<u64>| seconds.map_or(String::new(), |s| format!(", {words} {}", span(s)));
    let state = match status {
        Status { running: false, .. } => "not running",
        Status { connected: false, .. } => "running, link down",
        Status { unanswered: true, .. } => "connected, but the centre sends no receipts",
        Status { needs_time: true, .. } => "connected, waiting for the centre to tell its time",
        _ => "connected",
    };
    let name = status.gateway.as_ref().map_or("?", |gateway| gateway.as_str());
    let oldest = clause("oldest", figures.oldest_unconfirmed_seconds);
    let drained = clause("drained in", figures.seconds_to_drain.filter(|_| *waiting > 0));
    let [used, limit, unconfirmed] =
        [figures.disk_bytes, figures.disk_bytes_max, figures.unconfirmed_bytes].map(ByteSize);
    let full = clause("full in", figures.seconds_to_full);
    let mut rows = vec![
        ("gateway", format!("{name}: {state}")),
        ("waiting", format!("{waiting}{oldest}{drained}")),
        ("dead", format!("{dead}{}", if *dead > 0 { ", see `gapless-edge dead list`" } else { "" })),
        ("disk", format!("{used} of {limit}, {unconfirmed} unconfirmed{full}")),
        ("restarts", figures.restarts.to_string()),
    ];
    if status.running {
        let latency = figures.receipt_latency_ms.map_or("none yet".into(), |ms| format!("after {ms} ms"));
        let (sent, received) = (ByteSize(figures.link_bytes_sent), ByteSize(figures.link_bytes_received));
        rows.push(("backfill", format!("{:.0} a second", figures.backfill_rate)));
        rows.push(("receipts", format!("{latency}, {:.0} retries a second", figures.retry_rate)));
        rows.push(("link", format!("{sent} sent, {received} received")));
    }
    let equation = format!(
        "{collected} = {acknowledged} acknowledged + {waiting} waiting + {dead} dead + {dropped} dropped + {lost} lost"
    );
    rows.push(("collected", equation));
    rows.extend((*refused > 0).then(|| ("refused", format!("{refused}, from sources that could not wait"))));
    rows.extend(status.thinning.then(|| ("thinning", "one new reading in ten is kept".into())));
    rows.push(("self-check", status.fault.as_ref().map_or("passed".into(), |fault| format!("FAILED: {fault}"))));
    rows.extend(status.losses.iter().take(LOSSES_SHOWN).map(|loss| ("missing", describe(loss))));
    let more = status.losses.len().saturating_sub(LOSSES_SHOWN);
    rows.extend((more > 0).then(|| ("missing", format!("{more} earlier stretches, which --json lists"))));
    rows
}

fn describe(Loss { kind, device, sequence, from, to, count, .. }: &Loss) -> String {
    let device = device.as_ref().map_or("unknown devices", |device| device.as_str());
    let numbers =
        sequence.as_ref().map_or(String::new(), |range| format!(", numbers {} to {}", range.start, range.end - 1));
    format!("{count} {} of {device}, {from} to {to}{numbers}", format!("{kind:?}").to_lowercase())
}
