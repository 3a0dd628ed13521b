//! The running audit's summaries, against the readings themselves.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use gapless_audit::{Audit, Auditor, Grid, Parts, reconcile::Reconciler};
use gapless_model::{DeviceId, Downlink, Downward, Field, Quality, Reading, Timestamp, Value};
use gapless_store::HOUR;

use crate::support::{NOON, Rig, at};

struct Nowhere;

impl Downlink for Nowhere {
    fn offer(&self, _: Downward) {}
}

#[tokio::test(flavor = "multi_thread")]
async fn summaries_equal_the_readings_in_whatever_order_they_come() {
    let (mut rig, mut random, device): (_, _, DeviceId) =
        (Rig::new(), fastrand::Rng::with_seed(3), "d".parse().unwrap());
    let reconciler = Reconciler::new(rig.store.clone(), Arc::new(Nowhere));
    let parts = Parts {
        store: rig.store.clone(),
        register: None,
        queue: None,
        reconciler,
        webhook: None,
        settings: Default::default(),
    };
    let (audit, mut counted) = (Audit::start(parts), BTreeMap::new());
    // In order and within an hour, in order across hours, then late data, and then conflicts.
    for (round, slots) in [0..100, 100..130, 200..900, 130..150, 300..310].into_iter().enumerate() {
        let reading = |slot: u32| {
            let (value, quality) =
                (f64::from(random.u8(..)), if slot.is_multiple_of(7) { Quality::Bad } else { Quality::Good });
            counted.extend((quality == Quality::Good).then_some((slot, value + 1000.0 * round as f64)));
            let field = Field { quality, ..Field::good("v", Value::Number(value + 1000.0 * round as f64)) };
            Reading::new(device.clone(), at(10.0 * f64::from(slot)), vec![field], None, Timestamp(round as i64))
                .unwrap()
        };
        let consumed = rig.store.consumed().await.unwrap();
        rig.write_readings(slots.map(reading).collect::<Vec<_>>()).await;
        let taken_in = async {
            while rig.store.consumed().await.unwrap() == consumed {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(120), taken_in).await.unwrap();
    }

    let range = NOON..NOON.plus(3 * HOUR);
    let history = audit.auditor.history(&device).await.unwrap();
    let hours = history.hours(&range).await.unwrap();
    let counts: Vec<_> = hours.iter().map(|hour| (hour.stored, hour.missing, hour.conflicts)).collect();
    assert_eq!(counts, [(310, 50, 10), (360, 0, 0), (180, 0, 0)]);
    // Steps of a minute are read from the readings, and those of ten minutes from the summaries.
    for seconds in [60, 600] {
        let series = history.series(Grid::of(&range, Duration::from_secs(seconds))).await.unwrap();
        for (step, stats) in (0..).zip(&series.values["v"]) {
            let values: Vec<_> =
                counted.range(step * seconds as u32 / 10..(step + 1) * seconds as u32 / 10).map(|(_, v)| *v).collect();
            let (min, max) =
                values.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(min, max), v| (min.min(*v), max.max(*v)));
            assert_eq!(
                (stats.count, stats.min, stats.max),
                (values.len() as u64, min, max),
                "step {step} of {seconds} s"
            );
            assert!((stats.mean * stats.count as f64 - values.iter().sum::<f64>()).abs() < 1e-6);
        }
    }
    let mut survey = Auditor::survey(rig.store.clone(), None).await.unwrap();
    for rescan in [false, true] {
        survey.trusts_no_summary = rescan;
        let finding = survey.examine(&device, &range).await.unwrap();
        assert_eq!(finding.gaps(&range).map(|gap| (gap.from, gap.missing)).collect::<Vec<_>>(), [(at(1490.0), 50)]);
    }
}
