//! `gapless command`

mod send;
mod show;

use gapless_commands::CommandId;
use serde_json::{Value, json};

use crate::{Outcome, client::UrlArgs, config::Config, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Send a command to one device or many; it needs a commander's token
    Send(Box<send::Args>),
    /// Show what became of a command; exits 1 if it has failed, halted or was cancelled
    Status {
        id: CommandId,
        /// List only the devices in this state, such as dead
        #[arg(long)]
        state: Option<String>,
        /// The most devices to list
        #[arg(long, default_value_t = 100)]
        limit: usize,
        #[command(flatten)]
        url: UrlArgs,
    },
    /// List the newest commands
    List {
        /// Only those that are older than this one
        #[arg(long, value_name = "ID")]
        before: Option<CommandId>,
        /// The most to list
        #[arg(long, default_value_t = 50)]
        limit: usize,
        #[command(flatten)]
        url: UrlArgs,
    },
    /// Cancel a command wherever it has not started
    Cancel {
        id: CommandId,
        #[command(flatten)]
        url: UrlArgs,
    },
    /// Turn priorities, shaping and multicast off (plain) or on (full)
    Mode {
        #[arg(value_parser = ["plain", "full"])]
        mode: String,
        #[command(flatten)]
        url: UrlArgs,
    },
    /// Print a gateway's or a plain device's key, which follows from the centre's in the configuration
    Key { name: String },
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<Outcome> {
    match args.verb {
        Verb::Send(args) => return send::run(*args, config, json).await,
        Verb::Status { id, state, limit, url } => {
            let limit = limit.to_string();
            let query: Vec<_> =
                state.iter().map(|state| ("state", &state[..])).chain([("limit", &limit[..])]).collect();
            return show::status(&url.client(config).get(&format!("/commands/{id}"), &query)?, json);
        }
        Verb::List { before, limit, url } => {
            let (before, limit) = (before.map(|id| id.to_string()), limit.to_string());
            let query: Vec<_> = before.iter().map(|id| ("before", &id[..])).chain([("limit", &limit[..])]).collect();
            show::list(&url.client(config).get("/commands", &query)?, json)?;
        }
        Verb::Cancel { id, url } => {
            let command: Value = url.client(config).post(&format!("/commands/{id}/cancel"), &json!({}))?;
            let words = format!("cancelling it wherever it has not started; `gapless command status {id}` says where");
            print::summary(json, &command, &words)?;
        }
        Verb::Mode { mode, url } => {
            let answer: Value = url.client(config).post("/commands/mode", &json!({ "plain": mode == "plain" }))?;
            print::summary(json, &answer, &format!("commands go in {mode} mode"))?;
        }
        Verb::Key { name } => {
            let key = config.commands.key()?.of(&gapless_wire::topic::gateway(&name)?);
            print::summary(json, &json!({ "name": name, "key": key.reveal() }), key.reveal())?;
        }
    }
    Ok(Outcome::Success)
}
