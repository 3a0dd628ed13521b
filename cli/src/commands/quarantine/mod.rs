//! `gapless quarantine`

mod replay;
mod selection;

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::TryStreamExt;
use gapless_model::{QuarantineId, Reason, Timestamp};
use gapless_store::{QuarantineEntry, Status};

use self::selection::Selection;
use crate::{
    Outcome,
    config::Config,
    decoding::DecodingArgs,
    print::{self, Table},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List items, oldest first
    List(Selection),
    /// Print items whole, with their payloads
    Show {
        #[command(flatten)]
        selection: Selection,
        /// Print nothing but the payloads' bytes, to pipe into `gapless decode --topic`
        #[arg(long, conflicts_with = "json")]
        raw: bool,
    },
    /// Decode items again with today's mappings, and store their readings at their original times
    Replay {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        decoding: DecodingArgs,
    },
    /// Mark items as not wanted. Their bytes are kept, and naming one by its id can still replay it
    Discard {
        #[command(flatten)]
        selection: Selection,
        /// Discard every open item
        #[arg(long)]
        all: bool,
    },
}

#[derive(serde::Serialize)]
struct Line<'a> {
    id: QuarantineId,
    arrived_at: Timestamp,
    topic: &'a str,
    reason: &'a Reason,
    cause: &'a str,
    action: &'static str,
    status: &'static str,
    bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_base64: Option<String>,
}

impl<'a> Line<'a> {
    fn new(QuarantineEntry { item, status }: &'a QuarantineEntry) -> Self {
        let text = std::str::from_utf8(&item.payload).ok();
        Self {
            id: item.id(),
            arrived_at: item.arrival.at,
            topic: &item.topic,
            reason: &item.refusal.reason,
            cause: &item.refusal.cause,
            action: item.action.as_str(),
            status: status.as_str(),
            bytes: item.payload.len(),
            payload: text,
            payload_base64: text.is_none().then(|| BASE64_STANDARD.encode(&item.payload)),
        }
    }

    fn row(&self) -> Vec<String> {
        let arrived_at = self.arrived_at.floor(std::time::Duration::from_secs(1));
        let cells: [&dyn ToString; 6] = [&self.id, &arrived_at, &self.status, &self.reason, &self.topic, &self.cause];
        cells.map(|cell| print::shortened(&cell.to_string(), 120)).into()
    }

    fn write_whole(&self, out: &mut impl Write) -> std::io::Result<()> {
        let Self { id, arrived_at, reason, action, status, bytes, .. } = self;
        writeln!(out, "id       {id}\narrived  {arrived_at}\ntopic    {}", print::printable(self.topic))?;
        writeln!(
            out,
            "reason   {reason}\ncause    {}\naction   {action}\nstatus   {status}",
            print::printable(self.cause)
        )?;
        match (self.payload, &self.payload_base64) {
            (_, Some(base64)) => writeln!(out, "payload  {bytes} bytes, in base64\n{base64}\n"),
            (text, None) => writeln!(out, "payload  {bytes} bytes\n{}\n", print::printable(text.unwrap_or_default())),
        }
    }
}

enum Shown {
    AsRows,
    Whole,
    Raw,
}

pub(super) async fn run(command: Command, config: &Config, json: bool) -> anyhow::Result<Outcome> {
    match command {
        Command::List(selection) => show(selection, Shown::AsRows, config, json).await?,
        Command::Show { selection, raw } => {
            show(selection, if raw { Shown::Raw } else { Shown::Whole }, config, json).await?
        }
        Command::Replay { selection, decoding } => return replay::run(selection, &decoding, config, json).await,
        Command::Discard { selection, all } => {
            let narrowed = all || selection.dry_run || selection.is_narrowed();
            anyhow::ensure!(narrowed, "say what to discard: ids, --reason, --topic, --from, --to, or --all");
            discard(selection, config, json).await?;
        }
    }
    Ok(Outcome::Success)
}

async fn show(selection: Selection, shown: Shown, config: &Config, json: bool) -> anyhow::Result<()> {
    let (_, mut pages) = selection.open(config).await?;
    let (mut out, mut table, mut count) = (print::stdout(), Table::default(), 0);
    while let Some(page) = pages.try_next().await? {
        count += page.len();
        let mut lines = page.iter().map(Line::new);
        match shown {
            _ if json => lines.try_for_each(|line| print::json_line(&mut out, &line))?,
            Shown::AsRows => {
                let header = ["id", "arrived", "status", "reason", "topic", "cause"];
                table.rows(&mut out, &header, lines.map(|line| line.row()).collect())?;
            }
            Shown::Whole => lines.try_for_each(|line| line.write_whole(&mut out))?,
            Shown::Raw => page.iter().try_for_each(|entry| out.write_all(&entry.item.payload))?,
        }
    }
    if count == 0 {
        eprintln!("no such items are in quarantine");
    }
    Ok(out.flush()?)
}

async fn discard(selection: Selection, config: &Config, json: bool) -> anyhow::Result<()> {
    let dry_run = selection.dry_run;
    let (store, mut pages) = selection.open(config).await?;
    let mut items = 0;
    while let Some(page) = pages.try_next().await? {
        let open: Vec<_> =
            page.iter().filter(|entry| entry.status == Status::Open).map(|entry| entry.item.id()).collect();
        items += open.len();
        if !dry_run {
            store.set_status(open, Status::Discarded).await?;
        }
    }
    let words = format!("{} {items} items", if dry_run { "would discard" } else { "discarded" });
    Ok(print::summary(json, &serde_json::json!({ "dry_run": dry_run, "items": items }), &words)?)
}
