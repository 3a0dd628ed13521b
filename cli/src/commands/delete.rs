//! `gapless delete`

use gapless_console::corrections::{Delete, Deleted};
use gapless_model::{DeviceId, Timestamp};

use crate::{
    client::{ThroughArgs, account},
    config::Config,
    decoding::RegisterArgs,
    print,
    stores::StoreArgs,
    when,
};

#[derive(clap::Args)]
#[command(
    after_help = "There is no undo. The stretch shows as retracted, and only `gapless import` can fill it again."
)]
pub(crate) struct Args {
    /// The device's name, as `gapless devices` lists it
    device: DeviceId,
    /// From this time on: 2026-03-01T12:00:00Z, a date, or a length of time ago. With no offset, UTC
    #[arg(long, value_name = "TIME", value_parser = when::parse, allow_hyphen_values = true)]
    from: Timestamp,
    /// Up to this time, which is left out
    #[arg(long, value_name = "TIME", value_parser = when::parse, allow_hyphen_values = true)]
    to: Timestamp,
    /// Why, for those who read the data later
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Count the readings, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    through: ThroughArgs,
    #[command(flatten)]
    register: RegisterArgs,
    #[command(flatten)]
    store: StoreArgs,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<()> {
    let delete =
        Delete { device: args.device, from: args.from, to: args.to, reason: args.reason, dry_run: args.dry_run };
    let deleted: Deleted = match args.through.client(config) {
        Some(client) => client.post("/deletions", &delete)?,
        None => {
            let store = args.store.open(config).await?;
            delete.run(&*store, args.register.or_stored(config, &*store).await?.as_deref(), &account()).await?
        }
    };
    if deleted.readings == 0 {
        eprintln!("that range holds no readings, and once it is deleted only an import can put any there");
    }
    Ok(print::summary(json, &deleted, &deleted.to_string())?)
}
