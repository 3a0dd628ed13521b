//! `gapless import`: the gateway's sender, with a file as its spool. It finishes on the centre's receipts alone.

mod backlog;

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use gapless_decode::files::FileOptions;
use gapless_edge::{Backfill, Link, LinkEvent, Sender};
use gapless_model::GatewayId;
use gapless_mqtt::BrokerUrl;
use gapless_wire::topic::{self, Channel};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use self::backlog::{Counts, FileBacklog};
use crate::{
    Outcome,
    config::Config,
    decoding::DecodingArgs,
    files::{LayoutArgs, Rows},
    print,
};

const BAR: &str = "{wide_bar} {percent:>3}% {msg}, {eta} left";

#[derive(clap::Args)]
#[command(after_help = "It ends when the store has every row. Refused rows make the exit status 1. \
                        An import that was cut short is safe to run again.")]
pub(crate) struct Args {
    /// CSV, TSV, JSON Lines or TOA5 files
    #[arg(required = true)]
    file: Vec<PathBuf>,
    /// The centre's listener, or a broker that it subscribes to: mqtt[s]://[USER:PASSWORD@]HOST:PORT
    #[arg(long, env = "GAPLESS_BROKER", value_name = "URL", hide_env_values = true)]
    broker: Option<String>,
    /// The gateway to send as, which nothing else may be using [default: the name in our credentials or, with
    /// none, import- and a hash of the file]
    #[arg(long, value_name = "NAME", value_parser = topic::gateway)]
    id: Option<GatewayId>,
    #[command(flatten)]
    decoding: DecodingArgs,
    #[command(flatten, next_help_heading = "Files")]
    layout: LayoutArgs,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<Outcome> {
    let url = config.broker(args.broker)?;
    let url = url.context("name the centre's listener, or its broker, with --broker mqtt://HOST:PORT")?;
    let (options, register) = (args.layout.options(&args.decoding), args.decoding.register(config)?);
    let size = |path: &PathBuf| anyhow::Ok(path.metadata().with_context(|| path.display().to_string())?.len());
    let bar = ProgressBar::new(args.file.iter().map(size).sum::<anyhow::Result<_>>()?);
    bar.set_style(ProgressStyle::with_template(BAR)?);
    let id = args.id.or(url.identity()?.and_then(|name| topic::gateway(&name).ok()));
    let mut total = Counts::default();
    for path in &args.file {
        let epoch = epoch(path, &options).with_context(|| path.display().to_string())?;
        let gateway = id.clone().map_or_else(|| topic::gateway(&format!("import-{epoch:016x}")), Ok)?;
        let mut backlog = FileBacklog::new(Rows::open(path, &options, register.clone())?, epoch);
        send(&mut backlog, url.clone(), gateway, &bar).await?;
        say(&bar, &format!("{}: {}; {}", path.display(), words(backlog.counts), backlog.rows.layout()));
        backlog.failure.map_or(Ok(()), Err)?;
        total += backlog.counts;
    }
    bar.finish_and_clear();
    print::summary(json, &total, &words(total))?;
    Ok(if total.refused > 0 { Outcome::Finding } else { Outcome::Success })
}

/// The same bytes, read the same way, get the same origins, so that a second import adds nothing to quarantine.
/// Any other file gets another epoch, so that no receipt for one is taken for the other's.
fn epoch(path: &Path, options: &FileOptions) -> std::io::Result<i64> {
    if !path.metadata()?.is_file() {
        return Ok(fastrand::i64(..));
    }
    let (mut file, mut hash) = (BufReader::new(std::fs::File::open(path)?), Sha256::new());
    // The file's name may be the device's.
    hash.update(format!("{} {options:?} {:?}", env!("CARGO_PKG_VERSION"), path.file_name()));
    while let bytes @ [_, ..] = file.fill_buf()? {
        hash.update(bytes);
        let length = bytes.len();
        file.consume(length);
    }
    let hash = hash.finalize();
    Ok(i64::from_be_bytes(std::array::from_fn(|index| hash[index])))
}

/// A centre that cannot be reached at all is a wrong call. Once it has been, any outage is waited out.
async fn send(backlog: &mut FileBacklog, url: BrokerUrl, gateway: GatewayId, bar: &ProgressBar) -> anyhow::Result<()> {
    let (mut link, mut sender) = (Link::start(url, gateway), Sender::new(Backfill::default(), fastrand::u64(..)));
    let (started, earlier_bytes) = (Instant::now(), bar.position());
    let (mut was_up, mut trouble) = (earlier_bytes > 0, None);
    let mut complain = |cause: String| {
        if trouble.replace(cause.clone()).as_ref() != Some(&cause) {
            say(bar, &format!("{cause}; trying again until it works"));
        }
    };
    loop {
        // One batch at a time, so that reading the file never keeps a receipt waiting.
        let payload = sender.poll_transmit(backlog, started.elapsed());
        backlog.described.drain(..).for_each(|refusal| say(bar, &refusal));
        bar.set_position(earlier_bytes + backlog.rows.reader.bytes_read());
        bar.set_message(words(backlog.counts));
        if let Some(cause) = sender.size_fault(backlog) {
            anyhow::bail!(cause);
        }
        if sender.is_unanswered() {
            complain("no receipts come: is the centre running, and subscribed to this broker?".into());
        }
        let mut waited_for = match payload {
            Some(payload) => {
                link.send(Channel::Batch, payload);
                link.try_next()
            }
            None if backlog.is_done() => return Ok(()),
            None => {
                let wake_at = sender.poll_timeout(started.elapsed()).unwrap_or(Duration::MAX);
                tokio::time::timeout(wake_at.saturating_sub(started.elapsed()), link.next()).await.ok()
            }
        };
        while let Some(event) = waited_for.take().or_else(|| link.try_next()) {
            match event {
                LinkEvent::Receipt(receipt) => sender.handle_receipt(&receipt, backlog, started.elapsed()),
                LinkEvent::Message(..) => {}
                LinkEvent::Up => {
                    was_up = true;
                    sender.handle_size_limit(link.batch_bytes_max());
                    sender.handle_link(true, started.elapsed());
                }
                LinkEvent::Down(cause) => {
                    anyhow::ensure!(was_up, "cannot connect to {cause}; start the centre, or name it with --broker");
                    sender.handle_link(false, started.elapsed());
                    complain(cause);
                }
            }
        }
    }
}

fn say(bar: &ProgressBar, line: &str) {
    bar.suspend(|| eprintln!("{line}"));
}

fn words(Counts { read, stored, refused, quarantined }: Counts) -> String {
    let held = if quarantined > 0 { format!(" ({quarantined} in the centre's quarantine)") } else { String::new() };
    format!("{read} rows read, {stored} stored, {refused} refused{held}")
}
