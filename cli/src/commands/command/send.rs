//! `gapless command send`

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use gapless_model::Timestamp;
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::show;
use crate::{Outcome, client::UrlArgs, config::Config, print};

const PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args, Serialize)]
#[command(group = clap::ArgGroup::new("whom").args(["devices", "devices_from", "group"]).required(true).multiple(true))]
pub(super) struct Args {
    /// What to do, such as write
    name: String,
    /// A JSON object
    #[arg(long, value_name = "JSON", value_parser = |text: &str| RawValue::from_string(text.into()))]
    arguments: Option<Box<RawValue>>,
    /// A device; may be repeated
    #[arg(long = "device", value_name = "NAME")]
    devices: Vec<String>,
    /// A file with a device's name on each line
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    devices_from: Option<PathBuf>,
    /// Every device of this group of the register
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// The gateway that they are behind [default: the one that collects each one's readings]
    #[arg(long, value_name = "NAME")]
    gateway: Option<String>,
    /// System, urgent, normal or bulk
    #[arg(long, default_value = "L2", value_parser = ["L0", "L1", "L2", "L3"])]
    priority: String,
    /// After this long it is not started [default: 5m]
    #[arg(long, value_name = "DURATION")]
    ttl: Option<String>,
    /// Hold it until this time, such as 2026-03-01T12:00:00Z
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    /// Go in stages that reach these percentages of the devices, such as 1,30, and halt on failures
    #[arg(long, value_name = "PERCENTS", value_delimiter = ',')]
    stages: Vec<f64>,
    /// Sending again with the same key gives the same command, and no second one [default: a new key]
    #[arg(long = "key", value_name = "TEXT")]
    idempotency_key: Option<String>,
    /// Wait until it has finished, and exit 1 unless it succeeded
    #[arg(long)]
    #[serde(skip)]
    wait: bool,
    #[command(flatten)]
    #[serde(skip)]
    url: UrlArgs,
}

pub(super) async fn run(mut args: Args, config: &Config, json: bool) -> anyhow::Result<Outcome> {
    if let Some(path) = &args.devices_from {
        let text =
            gapless_service::config::read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
        args.devices.extend(text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty()).map(String::from));
    }
    let key = args.idempotency_key.get_or_insert_with(|| format!("{:016x}", fastrand::u64(..))).clone();
    let (client, again) =
        (args.url.client(config), format!("if in doubt whether it was taken, repeat it with --key {key}"));
    let command: Value = client.post("/commands", &args).map_err(|error| anyhow!("{error:#}\n{again}"))?;
    let path = format!("/commands/{}", show::text(&command["id"]));
    if !args.wait {
        print::summary(json, &command, &show::headline(&command))?;
        return Ok(Outcome::Success);
    }
    loop {
        let asked = std::time::Instant::now();
        let status: Value = client.get(&path, &[]).with_context(|| format!("{} was taken", command["id"]))?;
        if status["finished"] == true {
            return show::status(&status, json);
        }
        tokio::time::sleep(PAUSE + asked.elapsed() * 4).await;
    }
}
