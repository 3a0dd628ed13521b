//! Sequence gaps and their causes. The device takes a reading each second, and numbers it by that second.

use std::ops::Range;

use gapless_audit::{
    Cause::*,
    Kind::{Sequence, Time},
};
use gapless_model::{Action, Arrival, Batch, Message, Origin, Reading, Refusal, Report};
use gapless_wire::{Counts, Figures, Heartbeat, Loss, LossKind, Stream};

use crate::support::{Rig, at, reading};

fn origin(sequence_no: i64) -> Origin {
    Origin { gateway: "north".parse().unwrap(), epoch: 1, sequence_no }
}

fn numbered(number: i64, second: i64) -> Reading {
    let mut reading = reading(second as f64);
    (reading.origin, reading.received_at) = (Some(origin(number)), at(second as f64));
    reading
}

async fn arrive(rig: &mut Rig, numbers: Range<i64>) {
    rig.write_readings(numbers.map(|number| numbered(number, number))).await;
}

/// A heartbeat at this second, with so many waiting since that one.
async fn beat(rig: &mut Rig, second: u64, newest: i64, waiting: Option<(u64, u64)>, losses: Vec<Loss>) {
    let heartbeat = Heartbeat {
        epoch: 1,
        uptime_ms: 0,
        sent_at: at(second as f64),
        next_within_seconds: 12,
        wants_time: false,
        version: String::new(),
        counts: Counts { waiting: waiting.map_or(0, |(count, _)| count), ..Counts::default() },
        figures: Figures { oldest_unconfirmed_seconds: waiting.map(|(_, since)| second - since), ..Figures::default() },
        streams: vec![Stream { epoch: 1, device: "d".parse().unwrap(), first: 0, newest }],
        losses,
    };
    let report = Report { gateway: origin(0).gateway, received_at: at(second as f64), heartbeat: heartbeat.encode() };
    rig.write(Batch { reports: vec![report], ..Batch::default() }).await;
}

fn loss(kind: LossKind, sequence: Option<Range<i64>>, seconds: Range<i64>, count: u64) -> Loss {
    let (from, to) = (at(seconds.start as f64), at(seconds.end as f64 - 1.0));
    Loss { epoch: 1, id: seconds.start as u64, kind, device: "d".parse().ok(), sequence, from, to, count }
}

#[tokio::test]
async fn outage_is_offline_then_waiting_then_closed_and_never_counted_twice() {
    let mut rig = Rig::new();
    arrive(&mut rig, 0..100).await;
    beat(&mut rig, 100, 100, Some((1, 100)), vec![]).await;
    assert_eq!(rig.causes(105.0).await, [], "a reading in flight is not missing");
    assert_eq!(rig.causes(200.0).await, [(Sequence, 1, GatewayOffline), (Time, 100, GatewayOffline)]);

    beat(&mut rig, 300, 299, Some((200, 100)), vec![]).await;
    assert_eq!(rig.causes(300.0).await, [(Sequence, 200, Waiting)]);
    arrive(&mut rig, 300..303).await;
    arrive(&mut rig, 100..150).await;
    let [gap] = &rig.gaps(303.0).await[..] else { panic!("there is one gap") };
    assert_eq!((gap.from, gap.to, gap.missing, gap.cause), (at(149.0), at(300.0), 150, Waiting));
    arrive(&mut rig, 150..300).await;
    assert_eq!(rig.causes(304.0).await, []);
}

#[tokio::test]
async fn what_was_acknowledged_and_is_not_there_is_lost_even_at_the_tail_of_a_busy_gateway() {
    let mut rig = Rig::new();
    rig.register("on-change");
    arrive(&mut rig, 5..40).await;
    arrive(&mut rig, 45..90).await;
    beat(&mut rig, 100, 99, Some((3, 100)), vec![]).await;
    beat(&mut rig, 110, 99, Some((3, 110)), vec![]).await;
    assert_eq!(rig.causes(111.0).await, [(Sequence, 5, Lost), (Sequence, 5, Lost), (Sequence, 10, Lost)]);
}

#[tokio::test]
async fn heartbeat_that_is_stored_ahead_of_its_readings_opens_no_gap() {
    let mut rig = Rig::new();
    arrive(&mut rig, 0..50).await;
    beat(&mut rig, 500, 499, None, vec![]).await;
    assert_eq!(rig.causes(50.0).await, []);
}

#[tokio::test]
async fn each_loss_has_the_cause_that_the_gateway_or_the_centre_gave() {
    let mut rig = Rig::new();
    for numbers in [0..100, 120..200, 205..300, 301..400] {
        arrive(&mut rig, numbers).await;
    }
    // Thinned readings get no numbers, and then the device itself is silent for a minute.
    let later = (400..500).step_by(10).chain(500..600).chain(660..700);
    rig.write_readings((400..).zip(later).map(|(number, second)| numbered(number, second))).await;
    let arrival = Arrival { at: at(300.0), nonce: 0 };
    let message = Message { topic: "t", payload: b"?", arrival, redelivered: false, retained: false };
    let item = gapless_model::Quarantined::new(&message, Refusal::malformed("no"), Action::Held);
    let item = gapless_model::Quarantined { origin: Some(("d".parse().unwrap(), origin(300))), ..item };
    rig.write(Batch { refused: vec![item.clone()], ..Batch::default() }).await;
    let losses = vec![
        loss(LossKind::Dropped, Some(100..120), 100..120, 20),
        loss(LossKind::Lost, Some(200..205), 200..205, 5),
        loss(LossKind::Thinned, None, 401..500, 90),
    ];
    beat(&mut rig, 700, 549, None, losses).await;
    let mut expected = vec![
        (Sequence, 20, Dropped),
        (Sequence, 5, Lost),
        (Sequence, 1, Quarantined),
        (Sequence, 90, Thinned),
        (Time, 60, DeviceSilent),
    ];
    assert_eq!(rig.causes(701.0).await, expected);

    rig.write_readings([reading(300.0)]).await;
    rig.write(Batch { replayed: vec![item], ..Batch::default() }).await;
    expected.remove(2);
    assert_eq!(rig.causes(701.0).await, expected);
}

#[tokio::test]
async fn duplicate_leaves_no_hole_and_a_silent_device_is_not_blamed_on_its_gateway() {
    let mut rig = Rig::new();
    arrive(&mut rig, 0..50).await;
    rig.write_readings([numbered(50, 49)]).await;
    beat(&mut rig, 50, 50, None, vec![]).await;
    assert_eq!(rig.causes(70.0).await, [], "it is not yet known whose silence it is");
    beat(&mut rig, 70, 50, None, vec![]).await;
    assert_eq!(rig.causes(79.0).await, [(Time, 30, DeviceSilent)]);
}
