//! Receipts, retries, the two lanes, and what it all costs on the link.

use std::time::Duration;

use gapless_edge::{Limits, Request, Selection};
use gapless_model::Timestamp;
use gapless_wire::topic::Channel;
use serde_json::{Value, json};

use crate::support::*;

fn listed(rig: &mut Rig, selection: Selection) -> Vec<Value> {
    let lines = rig.agent.answer(Request::List(selection, 100), rig.now()).expect("an answer");
    lines.iter().map(|line| serde_json::from_str(line).expect("JSON")).collect()
}

fn batches(rig: &Rig) -> Vec<(Timestamp, usize)> {
    rig.sent.iter().filter(|(_, channel, _)| *channel == Channel::Batch).map(|(at, _, bytes)| (*at, *bytes)).collect()
}

fn with_backlog(count: u64) -> Rig {
    let mut rig = Rig::new();
    rig.collect(0..count, 2000);
    rig.run(seconds(2));
    rig
}

#[test]
fn a_record_goes_from_pending_through_sending_and_retry_to_acked() {
    let mut rig = with_backlog(1);
    let state = |rig: &mut Rig| {
        listed(rig, Selection::All).iter().map(|line| json!([line["state"], line["retries"]])).collect::<Value>()
    };
    assert_eq!(state(&mut rig), json!([["PENDING", 0]]));
    rig.weather.loss_down = 1.0;
    rig.link(true);
    rig.run(seconds(1));
    assert_eq!(state(&mut rig), json!([["SENDING", 0]]));
    rig.run(seconds(2));
    assert_eq!(state(&mut rig), json!([["RETRY", 0]]));
    let line = listed(&mut rig, Selection::Waiting).remove(0);
    assert_eq!((&line["event_id"], &line["origin"]["sequence_no"]), (&json!(readings(0..1)[0].id()), &json!(1)));
    rig.run(seconds(1));
    assert_eq!((state(&mut rig), json!(batches(&rig)[1].0)), (json!([["SENDING", 1]]), line["next_retry_at"].clone()));
    rig.weather.loss_down = 0.0;
    rig.drain();
    assert_eq!((state(&mut rig), rig.centre.rows.len()), (json!([["ACKED", 0]]), 1));
}

#[test]
fn partial_success_resends_only_what_failed() {
    let mut rig = with_backlog(100);
    rig.centre.overlooks = vec![7, 50];
    rig.drain();
    assert_eq!(rig.centre.arrivals[100..].iter().map(|(index, _)| *index).collect::<Vec<_>>(), [7, 50]);
}

#[test]
fn a_refused_reading_is_dead_blocks_nothing_and_can_be_retried() {
    let mut rig = with_backlog(1000);
    rig.centre.refuses = vec![40];
    rig.drain();
    rig.run(seconds(60));
    rig.power_cut(seconds(1));
    let dead = listed(&mut rig, Selection::Dead);
    assert_eq!((dead.len(), rig.counts().acknowledged, rig.centre.arrivals.len()), (1, 999, 1000));
    assert_eq!(
        json!([dead[0]["values"]["index"], dead[0]["reason"], dead[0]["cause"]]),
        json!([40, "wrong_type", "rpm is text"])
    );
    rig.centre.refuses.clear();
    assert_eq!(rig.agent.spool.retry_dead().unwrap(), 1);
    rig.drain();
    assert_eq!((rig.counts().dead, rig.counts().acknowledged, rig.centre.arrivals.len()), (0, 1000, 1001));
}

#[test]
fn a_broker_that_swallows_everything_for_hours_frees_nothing_kills_nothing_and_gets_only_probes() {
    let mut rig = with_backlog(5000);
    rig.weather.loss_up = 1.0;
    rig.link(true);
    for index in 5000..5024 {
        rig.run(seconds(600));
        rig.collect(index..index + 1, 1);
    }
    assert_eq!((rig.counts().waiting, rig.counts().dead), (5024, 0));
    let pauses: Vec<_> = batches(&rig).windows(2).skip(40).map(|pair| pair[1].0.since(pair[0].0)).collect();
    assert!(pauses.iter().all(|pause| (seconds(5)..=seconds(25)).contains(pause)), "{:?}", &pauses[..20]);
    assert!(pauses.windows(2).all(|pair| pair[0] != pair[1]), "the pauses are jittered");
    rig.weather.loss_up = 0.0;
    rig.run(seconds(20));
    assert_eq!((rig.counts().waiting, rig.centre.rows.len()), (0, 5024));
}

#[test]
fn gateways_that_fail_together_do_not_retry_together() {
    let retried_at = |seed| {
        let mut rig = Rig::on(SimDisk::default(), Limits::default(), seed);
        rig.collect(0..1, 1);
        rig.weather.loss_up = 1.0;
        rig.link(true);
        rig.run(seconds(300));
        batches(&rig)[9].0.millis() / 1000
    };
    assert!((0..50).map(retried_at).collect::<std::collections::BTreeSet<_>>().len() > 5);
}

#[test]
fn live_readings_arrive_within_a_second_while_a_backlog_fills_a_slow_link_oldest_first() {
    for bytes_a_second in [8_000, 100_000] {
        let backlog = u64::from(bytes_a_second).max(30_000) / 2;
        let mut rig = with_backlog(backlog);
        rig.weather.bytes_a_second = Some(bytes_a_second);
        rig.link(true);
        let (started, mut taken_at) = (rig.time, vec![]);
        while rig.counts().acknowledged < backlog + taken_at.len() as u64 * 9 / 10 {
            rig.offer(backlog + taken_at.len() as u64..backlog + taken_at.len() as u64 + 1).unwrap();
            taken_at.push(rig.time);
            rig.run(Duration::from_millis(250));
        }
        let (live, old): (Vec<_>, Vec<_>) = rig.centre.arrivals.iter().partition(|(index, _)| *index >= backlog);
        let slowest =
            live.iter().map(|(index, at): &(u64, Timestamp)| at.since(taken_at[(index - backlog) as usize])).max();
        assert!(slowest < Some(seconds(1)), "{slowest:?} at {bytes_a_second}");
        assert!(old.iter().map(|(index, _)| index).filter(|index| *index % 3 == 0).is_sorted());
        let used =
            batches(&rig).iter().map(|(_, bytes)| bytes).sum::<usize>() as f64 / rig.time.since(started).as_secs_f64();
        assert!(used > f64::from(bytes_a_second) * 0.85, "{used} of {bytes_a_second}");
    }
}

#[test]
fn the_backlog_keeps_to_its_limits_and_live_data_does_not() {
    for by_bytes in [false, true] {
        let mut rig = with_backlog(20_000);
        rig.backfill.bytes_per_second = by_bytes.then_some(bytesize::ByteSize(5000));
        rig.backfill.readings_per_second = (!by_bytes).then(|| 500.try_into().unwrap());
        rig.restart();
        rig.link(true);
        rig.run(seconds(20));
        let bytes: usize = batches(&rig).iter().map(|(_, bytes)| bytes).sum();
        let share = if by_bytes { bytes as f64 / 100_000.0 } else { rig.centre.arrivals.len() as f64 / 10_000.0 };
        assert!((0.95..1.05).contains(&share), "{share}");
        let figures = rig.agent.status(rig.now()).figures;
        let left = rig.counts().waiting as f32 / figures.backfill_rate;
        assert!(
            (figures.seconds_to_drain.unwrap() as f32 - left).abs() < 3.0 && figures.receipt_latency_ms == Some(40)
        );
        assert_eq!(figures.oldest_unconfirmed_seconds, Some(22));
        rig.collect(50_000..52_000, 2000);
        rig.run(seconds(1));
        assert_eq!(rig.centre.indexes().iter().filter(|index| **index >= 50_000).count(), 2000);
    }
}

#[test]
fn the_window_grows_with_prompt_receipts_and_shrinks_with_none_unless_it_is_fixed() {
    for fixed in [None, 100.try_into().ok()] {
        let mut rig = with_backlog(40_000);
        rig.backfill.window = fixed;
        rig.restart();
        rig.link(true);
        rig.run(Duration::from_millis(200));
        let grown = rig.agent.sender().window();
        rig.weather.loss_down = 1.0;
        rig.run(seconds(60));
        let shrunk = rig.agent.sender().window();
        assert!(
            if fixed.is_some() { (grown, shrunk) == (100, 100) } else { grown > 2000 && shrunk < grown / 4 },
            "{grown} {shrunk}"
        );
    }
}

#[test]
fn a_lossy_link_a_crawling_one_and_a_brokers_size_limit_all_let_a_backlog_through() {
    let lossy = Weather { loss_up: 0.08, loss_down: 0.08, repeats: 0.05, jitter_ms: 100, ..Weather::default() };
    let crawling = Weather { bytes_a_second: Some(300), ..Weather::default() };
    let limited = Weather { message_bytes_max: Some(16_000), ..Weather::default() };
    for (weather, count, within) in [(lossy, 25_000, 30), (crawling, 5000, 400), (limited, 30_000, 200)] {
        let mut rig = with_backlog(count);
        rig.weather = weather;
        rig.drain();
        assert_eq!(rig.centre.indexes(), (0..count).collect::<Vec<_>>());
        assert!(
            rig.time.since(T0) < seconds(within),
            "{:?} of simulated time, and {within} s is enough",
            rig.time.since(T0)
        );
    }
}

#[test]
fn readings_that_were_synced_one_by_one_leave_in_large_batches() {
    let mut rig = Rig::new();
    rig.collect(0..3000, 1);
    rig.run(seconds(2));
    rig.drain();
    assert!(batches(&rig).iter().map(|(_, bytes)| bytes).sum::<usize>() < 3000 * 14);
}

#[test]
fn an_idle_gateway_with_a_thousand_devices_costs_under_a_megabyte_a_day() {
    let mut rig = Rig::new();
    let reading = |index| readings(index..index + 1)[0].moved(name(&format!("hall-{index}")), T0).unwrap();
    rig.append(gapless_model::Batch { readings: (0..1000).map(reading).collect(), ..Default::default() }, None)
        .unwrap();
    rig.drain();
    rig.run(seconds(86_400));
    // Each message with its topic, its TCP/IP headers and their acknowledgement, and a ping and its answer each minute.
    let bytes: usize = rig.sent.iter().map(|(_, _, bytes)| bytes + 40 + 2 * 52).sum::<usize>() + 1440 * (4 + 3 * 52);
    assert!(bytes < 700_000, "{bytes}");
    let beats = &rig.centre.heartbeats;
    assert!(
        beats
            .windows(2)
            .all(|pair| pair[1].sent_at.since(pair[0].sent_at) <= seconds(pair[0].next_within_seconds.into()))
    );
    let late = beats.iter().filter(|beat| beat.uptime_ms > 80_000_000).flat_map(|beat| &beat.streams);
    assert_eq!(late.map(|stream| &stream.device).collect::<std::collections::BTreeSet<_>>().len(), 1000);
}
