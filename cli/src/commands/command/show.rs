//! Prints the API's answers about commands.

use std::io::Write;

use itertools::Itertools;
use serde_json::Value;

use crate::{
    Outcome,
    print::{self, Table},
};

pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn counts(command: &Value) -> String {
    command["states"].as_object().into_iter().flatten().map(|(state, count)| format!("{count} {state}")).join(", ")
}

pub(super) fn headline(command: &Value) -> String {
    let [id, name, by, outcome] = ["id", "name", "by", "outcome"].map(|key| text(&command[key]));
    print::printable(&format!("{id}  {name}, by {by}: {outcome} ({})", counts(command))).into()
}

pub(super) fn status(command: &Value, json: bool) -> anyhow::Result<Outcome> {
    print::summary(json, command, &headline(command))?;
    if !json {
        let row = |device: &Value| {
            let since = items(&device["life"]).last().map(|moment| text(&moment["at"])).unwrap_or_default();
            let [name, via, state, detail] = ["device", "via", "state", "detail"].map(|key| text(&device[key]));
            vec![name, via, state, since, detail]
        };
        let (header, mut out) = (["device", "via", "state", "since", "detail"], print::stdout());
        Table::default().rows(&mut out, &header, items(&command["lives"]).map(row).collect())?;
        out.flush()?;
    }
    Ok(if matches!(command["outcome"].as_str(), Some("running" | "succeeded")) {
        Outcome::Success
    } else {
        Outcome::Finding
    })
}

pub(super) fn list(answer: &Value, json: bool) -> anyhow::Result<()> {
    anyhow::ensure!(answer["enabled"] == true, "commands are off; set `commands.enabled` at the centre");
    let (mut commands, mut out) = (items(&answer["commands"]), print::stdout());
    if json {
        commands.try_for_each(|command| print::json_line(&mut out, command))?;
    } else {
        let header = ["id", "created_at", "name", "priority", "by", "outcome", "devices"];
        let row =
            |command: &Value| header[..6].iter().map(|key| text(&command[key])).chain([counts(command)]).collect();
        Table::default().rows(&mut out, &header, commands.map(row).collect())?;
    }
    Ok(out.flush()?)
}
