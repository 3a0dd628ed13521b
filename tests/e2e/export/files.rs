//! What an export holds. `tests/analysis` reads the files with pandas, pyarrow and DuckDB.

use gapless_tests::{Backend, Pipeline};

use super::{columns, store};
use crate::{
    on_both_backends,
    proof::{after, line},
};

on_both_backends!(
    intervals_say_how_complete_they_are_and_leave_out_what_must_not_count,
    earlier_names_and_periods_out_of_service_are_followed
);

async fn intervals_say_how_complete_they_are_and_leave_out_what_must_not_count(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    let processes = pipeline.start(&[]).await;
    let minutes = (0..40).filter(|minute| !(15..30).contains(minute) && *minute != 2);
    let bad = format!(
        r#"{{"device":"a","collected_at":"{}","values":{{"v":999,"note":"=1+1"}},"quality":{{"v":"bad"}}}}"#,
        after(120)
    );
    let lines =
        minutes.map(|minute| line("a", after(60 * minute), minute as f64)).chain([bad, line("a", after(540), 11.0)]);
    store(&pipeline, lines, "a", 26).await;

    let export = |more: &[&str]| pipeline.run(&[&["export", "a"], more].concat()).exited(0).stdout;
    let tens = export(&["--every", "10m"]);
    let wanted = ["stored", "missing", "completeness", "v.count", "v.min", "v.max"];
    assert_eq!(columns(&tens, &wanted), ["10 0 1 9 0 11", "5 5 0.5 5 10 14", "0 10 0 0  ", "10 0 1 10 30 39"]);
    let figures: Vec<f64> =
        columns(&tens, &["v.mean", "v.std"])[1].split(' ').map(|figure| figure.parse().unwrap()).collect();
    assert!((figures[0] - 12.0).abs() + (figures[1] - 2.5f64.sqrt()).abs() < 1e-9, "{figures:?}");
    // These come from the readings, and not from the summaries.
    let twos = export(&["--every", "2m", "--from", &after(8 * 60).to_string(), "--to", &after(17 * 60).to_string()]);
    assert_eq!(
        columns(&twos, &wanted),
        ["2 0 1 2 8 11", "2 0 1 2 10 11", "2 0 1 2 12 13", "1 1 0.5 1 14 14", "0 2 0 0  "]
    );

    let raw = export(&[]);
    assert_eq!(raw.lines().next(), Some("device,collected_at,note,v,v.quality,conflicts"));
    assert_eq!(columns(&raw, &["note", "v", "v.quality"])[2], "'=1+1 999 bad");
    assert_eq!(
        export(&["--from", &after(600).to_string(), "--to", &after(660).to_string()]),
        "device,collected_at,v\na,2026-03-01T12:10:00Z,10\n"
    );
    let (_console, api) = pipeline.console(&processes).await;
    assert_eq!(api.call("/export?device=a*&every=10m", None), (200, tens));

    let file = pipeline.path("out.csv");
    for (wrong, words) in [
        (&["x*"][..], "no device fits"),
        (&["--group", "north"], "register"),
        (&["--value", "w"], "no value"),
        (&["--every", "0s"], "interval"),
    ] {
        let refused = pipeline.run(&[&["export", "-o", file.to_str().unwrap()], wrong].concat()).exited(2);
        assert!(refused.stderr.contains(words) && !file.exists(), "{}", refused.stderr);
    }
}

async fn earlier_names_and_periods_out_of_service_are_followed(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    let table = "[[device]]\nid = 'wt-07'\ngroup = 'north'\nearlier_names = ['WT7']";
    pipeline.write("devices.toml", &format!("{table}\nout_of_service = [{{ from = 2026-03-01T15:00:00, to = '2026-03-01 16:00', timezone = 'Europe/Paris' }}]"));
    pipeline.configure("register = 'devices.toml'");
    let processes = pipeline.start(&[]).await;
    // Every ten minutes. It is renamed in the middle of an hour and misses a reading then, and is back late from service.
    store(&pipeline, (0..8).map(|slot| line("WT7", after(600 * slot), 1.0)), "WT7", 8).await;
    store(&pipeline, (9..12).chain(20..30).map(|slot| line("wt-07", after(600 * slot), 2.0)), "wt-07", 21).await;

    let gaps = pipeline.run(&["gaps", "--json"]).exited(1).lines();
    let gaps: Vec<_> = gaps.iter().map(|gap| format!("{} {} {}", gap["device"], gap["to"], gap["missing"])).collect();
    assert_eq!(gaps, [r#""wt-07" "2026-03-01T13:30:00Z" 1"#, r#""wt-07" "2026-03-01T15:20:00Z" 2"#]);
    let hourly = pipeline.run(&["export", "--group", "north", "--every", "1h"]).exited(0).stdout;
    let expected = ["wt-07 6 0 1 1", "wt-07 5 1 1 2", "wt-07 0 0  ", "wt-07 4 2 2 2", "wt-07 6 0 2 2"];
    assert_eq!(columns(&hourly, &["device", "stored", "missing", "v.min", "v.max"]), expected);
    let report = pipeline.run(&["report", "--month", "2026-03", "--format", "csv"]).exited(0).stdout;
    assert_eq!(columns(&report, &["device", "expected", "stored"]), ["wt-07 24 21", " 24 21"]);
    let (_console, api) = pipeline.console(&processes).await;
    api.until("/completeness?from=2026-03-01&to=2026-03-02", "one device", |map| {
        map["total"] == 1 && map["rows"][0]["stored"] == 21
    })
    .await;
}
