//! `gapless quarantine`

mod selection;

use std::{io::Write, sync::Arc};

use futures::TryStreamExt;
use gapless_console::quarantine::{self, Discarded, Item, Replayed, Replayer};

use self::selection::SelectionArgs;
use crate::{
    Outcome,
    client::{ThroughArgs, account},
    config::Config,
    decoding::DecodingArgs,
    print::{self, Table},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List items, oldest first
    List(SelectionArgs),
    /// Print items whole, with their payloads
    Show {
        #[command(flatten)]
        selection: SelectionArgs,
        /// Print nothing but the payloads' bytes, to pipe into `gapless decode --topic`
        #[arg(long, conflicts_with = "json")]
        raw: bool,
    },
    /// Decode items again with today's mappings, and store their readings at their original times
    Replay {
        #[command(flatten)]
        selection: SelectionArgs,
        #[command(flatten)]
        decoding: DecodingArgs,
        #[command(flatten)]
        through: ThroughArgs,
    },
    /// Mark items as not wanted. Their bytes are kept, and naming one by its id can still replay it
    Discard {
        #[command(flatten)]
        selection: SelectionArgs,
        /// Discard every open item
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        through: ThroughArgs,
    },
}

enum Shown {
    AsRows,
    Whole,
    Raw,
}

pub(super) async fn run(command: Command, config: &Config, json: bool) -> anyhow::Result<Outcome> {
    match command {
        Command::List(args) => show(args, Shown::AsRows, config, json).await?,
        Command::Show { selection, raw } => {
            show(selection, if raw { Shown::Raw } else { Shown::Whole }, config, json).await?
        }
        Command::Replay { selection: args, decoding, through } => {
            let selection = args.selection(false);
            let mut replayed: Replayed = if let Some(client) = through.client(config) {
                client.post("/quarantine/replay", &selection)?
            } else {
                let replayer =
                    Replayer { decoder: Arc::new(decoding.decoder(config)?), is_configured: decoding.is_given(config) };
                replayer.replay(&args.store.open(config).await?, &selection, &account()).await?
            };
            for item in replayed.causes.drain(..) {
                eprintln!("{} is still refused: {}", item.id, print::printable(&item.cause));
            }
            print::summary(json, &replayed, &replayed.to_string())?;
            return Ok(if replayed.still_refused > 0 { Outcome::Finding } else { Outcome::Success });
        }
        Command::Discard { selection: args, all, through } => {
            let selection = args.selection(all);
            let discarded: Discarded = if let Some(client) = through.client(config) {
                client.post("/quarantine/discard", &selection)?
            } else {
                quarantine::discard(&*args.store.open(config).await?, &selection, &account()).await?
            };
            print::summary(json, &discarded, &discarded.to_string())?;
        }
    }
    Ok(Outcome::Success)
}

async fn show(args: SelectionArgs, shown: Shown, config: &Config, json: bool) -> anyhow::Result<()> {
    let (selection, store) = (args.selection(false), args.store.open(config).await?);
    let mut pages = selection.open(&*store).await?;
    let (mut out, mut table, mut count) = (print::stdout(), Table::default(), 0);
    while let Some(page) = pages.try_next().await? {
        count += page.len();
        let mut items = page.iter().map(|entry| Item::new(entry, true));
        match shown {
            _ if json => items.try_for_each(|item| print::json_line(&mut out, &item))?,
            Shown::AsRows => {
                let header = ["id", "arrived", "status", "reason", "topic", "cause"];
                table.rows(&mut out, &header, items.map(|item| row(&item)).collect())?;
            }
            Shown::Whole => items.try_for_each(|item| write_whole(&item, &mut out))?,
            Shown::Raw => page.iter().try_for_each(|entry| out.write_all(&entry.item.payload))?,
        }
    }
    if count == 0 {
        eprintln!("no such items are in quarantine");
    }
    Ok(out.flush()?)
}

fn row(item: &Item) -> Vec<String> {
    let arrived_at = item.arrived_at.floor(std::time::Duration::from_secs(1));
    let cells: [&dyn ToString; 6] = [&item.id, &arrived_at, &item.status, &item.reason, &item.topic, &item.cause];
    cells.map(|cell| print::shortened(&cell.to_string(), 120)).into()
}

fn write_whole(item: &Item, out: &mut impl Write) -> std::io::Result<()> {
    let Item { id, arrived_at, reason, action, status, bytes, .. } = item;
    let (topic, cause) = (print::printable(&item.topic), print::printable(&item.cause));
    writeln!(out, "id       {id}\narrived  {arrived_at}\ntopic    {topic}\nreason   {reason}\ncause    {cause}")?;
    writeln!(out, "action   {action}\nstatus   {status}")?;
    match (item.payload.as_deref(), &item.payload_base64) {
        (_, Some(base64)) => writeln!(out, "payload  {bytes} bytes, in base64\n{base64}\n"),
        (text, None) => writeln!(out, "payload  {bytes} bytes\n{}\n", print::printable(text.unwrap_or_default())),
    }
}
