//! Each command and route that reads the store, over all that it holds.

use std::time::Instant;

use gapless_tests::{Api, Pipeline};

const COMMANDS: [&[&str]; 5] = [
    &["query", "wt-00", "--json"],
    &["devices"],
    &["gaps", "--from", "2000d"],
    &["export", "--every", "10m"],
    &["export"],
];
/// `hours` gives at most two years.
const ROUTES: [&str; 10] = [
    "overview?",
    "devices?",
    "completeness?from=2000d",
    "gaps?from=2000d",
    "device?device=wt-00",
    "latest?device=wt-00",
    "readings?device=wt-00&from=2000d",
    "series?device=wt-00&from=2000d",
    "hours?device=wt-00&from=700d",
    "conflicts?device=wt-00&from=2000d",
];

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
    let time = |route: &str| {
        let (started, (status, body)) = (Instant::now(), api.call(&format!("/{route}"), None));
        assert_eq!(status, 200, "{route}: {body}");
        format!("{} {:.2}", route.split('?').next().unwrap_or(route), started.elapsed().as_secs_f64())
    };
    println!("    routes, s: {}", ROUTES.map(time).join(", "));
    rows
}
