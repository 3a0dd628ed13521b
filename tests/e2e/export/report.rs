//! Reports on a real file, and across a change of the clock.

use gapless_model::Timestamp;
use gapless_tests::{Api, Backend, Pipeline, shared};

use super::{columns, store};
use crate::{on_both_backends, proof::line};

on_both_backends!(campbell_file_has_its_missing_slots_in_the_right_months);

async fn campbell_file_has_its_missing_slots_in_the_right_months(backend: Backend) {
    let Some(file) = shared("data/campbell-toa5-weather.dat") else { return };
    let pipeline = Pipeline::new(backend);
    let _processes = pipeline.start(&[]).await;
    pipeline.run(&["import", file.to_str().unwrap(), "--timezone", "UTC", "--broker", &pipeline.url()]).exited(0);
    let table = pipeline.run(&["report", "--month", "2022-05"]).exited(0).stdout;
    assert!(table.contains("98.96 %") && table.contains("16 May 12:30 to 1 Jun 00:00"), "{table}");
    let month = |month| {
        let line = pipeline.run(&["report", "--month", month, "--json"]).exited(0).lines().remove(0);
        [&line["expected"], &line["stored"], &line["by_cause"]["device_silent"]].map(|count| count.as_u64().unwrap())
    };
    assert_eq!(["2022-05", "2022-06", "2022"].map(month), [[2229, 2206, 23], [2478, 2394, 84], [4707, 4600, 107]]);
}

#[tokio::test(flavor = "multi_thread")]
async fn month_is_the_zones_own_and_sites_are_summed_and_names_stay_text() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let site = "site = '<b>Nord</b>'";
    pipeline.write(
        "devices.toml",
        &format!("[[device]]\npattern = 'wt-*'\ngroup = 'north'\n{site}\n[[device]]\nid = 'mast'"),
    );
    pipeline.configure("register = 'devices.toml'");
    let standalone = pipeline.intake(&[]).await;
    let start: Timestamp = "2026-02-28T00:00:00Z".parse().unwrap();
    let half_hours = |device: &'static str| {
        (0..33 * 48).map(move |slot| line(device, start.plus(std::time::Duration::from_secs(1800 * slot)), 1.0))
    };
    // The second turbine lacks the last hour of February in Paris and the first hour of March, and has one bad reading.
    let second = half_hours("wt-2").enumerate().filter(|(slot, _)| !(44..48).contains(slot));
    let second = second
        .map(|(slot, line)| if slot == 100 { line.replace("}}", r#"},"quality":{"v":"uncertain"}}"#) } else { line });
    store(&pipeline, half_hours("mast").take(100).chain(half_hours("wt-1")).chain(second), "wt-2", 33 * 48 - 4).await;

    let report = |zone, more: &[&str]| {
        pipeline
            .run(&[&["report", "--month", "2026-03", "--group", "north", "--timezone", zone], more].concat())
            .exited(0)
            .stdout
    };
    let (csv, wanted) =
        (report("Europe/Paris", &["--format", "csv"]), ["level", "expected", "stored", "good", "device_silent"]);
    assert_eq!(
        columns(&csv, &wanted),
        ["device 1486 1486 1486 0", "device 1486 1484 1483 2", "site 2972 2970 2969 2", "total 2972 2970 2969 2"]
    );
    assert_eq!(columns(&report("Asia/Kathmandu", &["--format", "csv"]), &wanted)[1], "device 1488 1484 1483 4");
    assert_eq!(
        Api::of(&standalone).call("/report?month=2026-03&group=north&timezone=Europe/Paris&format=csv", None),
        (200, csv)
    );

    // With no configuration, it finds the register in the store.
    Api::of(&standalone).until("/overview", "a check", |overview| overview["checked_at"].is_string()).await;
    let mut bare =
        gapless_tests::gapless(&["report", "--month", "2026-03", "--group", "north", "--timezone", "Europe/Paris"]);
    assert!(
        gapless_tests::run(bare.arg("--data").arg(pipeline.path("data")), "")
            .exited(0)
            .stdout
            .starts_with("Data availability, March 2026 (Europe/Paris)")
    );
    report("Europe/Paris", &["--output", pipeline.path("march.html").to_str().unwrap()]);
    let page = std::fs::read_to_string(pipeline.path("march.html")).unwrap();
    assert!(
        page.contains("99.93 %") && page.contains("&lt;b&gt;Nord") && !page.contains("<b>") && !page.contains("http"),
        "{page}"
    );
}
