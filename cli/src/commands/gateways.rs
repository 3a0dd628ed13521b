//! `gapless gateways`

use std::{io::Write, time::Duration};

use gapless_model::{GatewayId, Timestamp};
use gapless_store::GatewayState;
use gapless_wire::{Counts, Loss};
use serde_json::json;

use crate::{
    config::Config,
    print::{self, Table},
    stores::StoreArgs,
};

const HEADER: [&str; 9] =
    ["gateway", "heard", "version", "collected", "acknowledged", "waiting", "dead", "dropped", "lost"];
const LOSS_HEADER: [&str; 6] = ["gateway", "kind", "device", "from", "to", "readings"];

#[derive(clap::Args)]
#[command(after_help = "The counts are each gateway's own, as of its latest heartbeat.")]
pub(crate) struct Args {
    /// List what the gateways have refused, dropped, thinned or lost, by device and time
    #[arg(long)]
    losses: bool,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(serde::Serialize)]
struct LossLine<'a> {
    gateway: &'a GatewayId,
    #[serde(flatten)]
    loss: &'a Loss,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<()> {
    let store = args.store.open(config).await?;
    let states = store.gateways().await?;
    if states.is_empty() {
        eprintln!("no gateway has sent a heartbeat yet; `gapless-edge run` starts one");
    }
    let (mut out, mut rows) = (print::stdout(), vec![]);
    for state @ GatewayState { gateway, .. } in &states {
        match (args.losses, json) {
            (false, true) => print::json_line(&mut out, &state.line())?,
            (false, false) => rows.push(state_row(state, Timestamp::now())),
            (true, _) => {
                let mut losses = store.losses(gateway).await?;
                losses.sort_by_key(|loss| loss.from);
                for loss in &losses {
                    if json {
                        print::json_line(&mut out, &LossLine { gateway, loss })?;
                    } else {
                        rows.push(loss_row(gateway, loss));
                    }
                }
            }
        }
    }
    Table::default().rows(&mut out, if args.losses { &LOSS_HEADER } else { &HEADER }, rows)?;
    Ok(out.flush()?)
}

fn state_row(
    GatewayState { gateway, received_at, heartbeat, retired_at }: &GatewayState,
    now: Timestamp,
) -> Vec<String> {
    let Counts { collected, acknowledged, waiting, dead, dropped, lost, .. } = heartbeat.counts;
    let ago = humantime::format_duration(Duration::from_secs(now.since(*received_at).as_secs()));
    let counts = [collected, acknowledged, waiting, dead, dropped, lost].map(|count| count.to_string());
    [gateway.to_string(), format!("{ago} ago{}", retired_at.map_or("", |_| ", retired")), heartbeat.version.clone()]
        .into_iter()
        .chain(counts)
        .collect()
}

fn loss_row(gateway: &GatewayId, loss: &Loss) -> Vec<String> {
    let device = loss.device.as_ref().map_or("(unknown)", |device| device.as_str());
    let kind = json!(loss.kind);
    let cells: [&dyn ToString; 6] =
        [gateway, &kind.as_str().unwrap_or_default(), &device, &loss.from, &loss.to, &loss.count];
    cells.map(ToString::to_string).into()
}
