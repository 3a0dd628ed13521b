//! `gapless gateway`

use gapless_console::corrections::{Retire, Retired};
use gapless_model::GatewayId;

use crate::{
    client::{ThroughArgs, account},
    config::Config,
    print,
    stores::StoreArgs,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Give up a dead gateway: what it never sent counts as lost, and its alerts end. If it ever speaks again, it is back
    Retire {
        /// Its name, as `gapless gateways` lists it
        gateway: GatewayId,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Print its last equation, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        through: ThroughArgs,
        #[command(flatten)]
        store: StoreArgs,
    },
}

pub(super) async fn run(
    Command::Retire { gateway, reason, dry_run, through, store }: Command,
    config: &Config,
    json: bool,
) -> anyhow::Result<()> {
    let retire = Retire { gateway, reason, dry_run };
    let retired: Retired = match through.client(config) {
        Some(client) => client.post("/gateways/retire", &retire)?,
        None => retire.run(&*store.open(config).await?, &account()).await?,
    };
    Ok(print::summary(json, &retired, &retired.to_string())?)
}
