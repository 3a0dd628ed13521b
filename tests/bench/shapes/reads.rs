//! Each command and route that reads the store, over all that it holds.

use std::time::Instant;

use gapless_tests::{Api, Pipeline};

const FROM: &str = "2000d";
const COMMANDS: [&[&str]; 5] = [
    &["query", "wt-00", "--json"],
    &["devices"],
    &["gaps", "--from", FROM],
    &["export", "--every", "10m"],
    &["export"],
];
const FLEET_ROUTES: [&str; 4] = ["overview", "devices", "completeness", "gaps"];
const DEVICE_ROUTES: [&str; 6] = ["device", "latest", "readings", "series", "hours", "conflicts"];

/// Prints the seconds that each takes, and gives the number of rows in the last export.
pub(super) fn time(pipeline: &Pipeline, api: &Api) -> usize {
    let (mut rows, mut times) = (0, vec![]);
    for command in COMMANDS {
        let (started, finished) = (Instant::now(), pipeline.run(command));
        assert!(matches!(finished.status, Some(0 | 1)), "{command:?}: {}", finished.stderr);
        let name = if command.contains(&"--every") { "intervals" } else { command[0] };
        times.push(format!("{name} {:.2}", started.elapsed().as_secs_f64()));
        rows = finished.stdout.lines().count().saturating_sub(1);
    }
    println!("    commands, s: {}", times.join(", "));
    let time = |route: &str, device: &str| {
        let range = if ["overview", "devices", "device", "latest"].contains(&route) { "" } else { "from=" };
        let query = [device.into(), if range.is_empty() { String::new() } else { format!("{range}{FROM}") }].join("&");
        let (started, (status, body)) =
            (Instant::now(), api.call(&format!("/{route}?{}", query.trim_matches('&')), None));
        match status {
            200 => format!("{route} {:.2}", started.elapsed().as_secs_f64()),
            _ => format!("{route} {body}"),
        }
    };
    let fleet = FLEET_ROUTES.map(|route| time(route, ""));
    println!(
        "    routes, s: {}, {}",
        fleet.join(", "),
        DEVICE_ROUTES.map(|route| time(route, "device=wt-00")).join(", ")
    );
    rows
}
