//! Running it in production: the chart, monitoring, scaling, the doctor and the packages.

mod chart;
mod doctor;
mod kubernetes;
mod monitoring;
mod packages;
mod scaling;

use std::{path::PathBuf, process::Command};

use gapless_tests::{Servers, root, skipped, tool};

use crate::{locked::Own, security::examples};

/// A program that `fetch.sh` has fetched or, where it cannot, one on the PATH. It runs in the project's directory.
fn program(recipe: &str, name: &str) -> Option<Command> {
    let on_path: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let mut places = [tool(&format!("{recipe}/env/bin"))].into_iter().chain(on_path).map(|place| place.join(name));
    let Some(found) = places.find(|path| path.is_file()) else {
        skipped(&format!("{name} cannot be fetched here, and is not on the PATH"));
        return None;
    };
    let mut command = Command::new(found);
    command.current_dir(root());
    Some(command)
}

/// A Mosquitto that no other test hears, and its URL. Each test gives another number.
fn own_broker(number: u16, is_unbounded: bool) -> (Own, String) {
    let servers = Servers::shared().beside(850 + 10 * number);
    let own = Own(if is_unbounded { servers.with("MOSQUITTO_UNBOUNDED", "1") } else { servers });
    own.0.run(&["start", "mosquitto"]);
    let url = own.0.broker("mosquitto");
    (own, url)
}
