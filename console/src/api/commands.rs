//! Sending commands, and what became of them. Only a commander changes anything here.

use std::{collections::BTreeMap, time::Duration};

use axum::{
    Json,
    extract::{DefaultBodyLimit, Path, State},
    http::{HeaderMap, StatusCode},
};
use futures::{StreamExt, TryStreamExt, stream};
use gapless_commands::{CommandId, Priority};
use gapless_dispatcher::{Desk, DeskError, DeviceLife, Request, Summary};
use gapless_model::{DeviceId, GatewayId, Timestamp};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Answer, Failure, Routes, Shared,
    request::{Asked, Limit, Posted},
};
use crate::{Console, Role, access::Caller, actions::Action};

const USUAL_TTL: Duration = Duration::from_secs(300);
const BODY_BYTES_MAX: usize = 16 << 20;
const LOOK_UPS_AT_ONCE: usize = 32;

pub(super) fn routes() -> Routes {
    let routes = Routes::new().routes(routes!(commands, send_command)).layer(DefaultBodyLimit::max(BODY_BYTES_MAX));
    routes.routes(routes!(command)).routes(routes!(cancel_command)).routes(routes!(switch_mode))
}

impl From<DeskError> for Failure {
    fn from(error: DeskError) -> Self {
        match error {
            DeskError::Refused(_) => Self::wrong(error),
            DeskError::Missing(_) => Self::not_found(error),
            DeskError::Store(_) => Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
        }
    }
}

fn desk(console: &Console) -> Result<&Desk, Failure> {
    console.desk.as_deref().ok_or_else(|| Failure::wrong("commands are off; set `commands.enabled` at the centre"))
}

fn id(text: &str) -> Result<CommandId, Failure> {
    text.parse().map_err(Failure::wrong)
}

/// A command for every device that `devices`, `group` and `gateways` name.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct NewCommand {
    name: String,
    #[schema(value_type = Option<Object>)]
    arguments: Option<Box<RawValue>>,
    #[schema(value_type = Vec<String>)]
    devices: Vec<DeviceId>,
    /// A group of the register.
    group: Option<String>,
    /// What `devices` and `group` are behind. By default, the gateway that collects each one's readings.
    #[schema(value_type = Option<String>)]
    gateway: Option<GatewayId>,
    /// Devices, by the gateway that they are behind.
    #[schema(value_type = BTreeMap<String, Vec<String>>)]
    gateways: BTreeMap<GatewayId, Vec<DeviceId>>,
    /// From `L0` to `L3`; by default `L2`.
    #[schema(value_type = Option<String>)]
    priority: Priority,
    /// Such as `30s`; by default `5m`.
    ttl: Option<String>,
    /// A time to hold it until.
    #[schema(value_type = Option<String>, format = DateTime)]
    at: Option<Timestamp>,
    /// The percentage of the devices that each stage reaches, such as `[1, 30]`.
    stages: Vec<f64>,
    /// In place of the header.
    idempotency_key: Option<String>,
}

/// Sends a command. For commanders
///
/// It answers once the command is in the store. With a key that the caller has used, it gives that command.
#[utoipa::path(post, path = "/commands", request_body = NewCommand, params(("Idempotency-Key" = Option<String>, Header)), responses((status = OK, body = Summary)))]
async fn send_command(
    State(console): Shared,
    caller: Caller,
    headers: HeaderMap,
    Posted(new): Posted<NewCommand>,
) -> Answer<Summary> {
    let (by, desk) = (caller.as_a(Role::Commander)?, desk(&console)?);
    let NewCommand { name, arguments, mut devices, group, gateway, gateways, priority, ttl, at, stages, .. } = new;
    let ttl = ttl.map_or(Ok(USUAL_TTL), |text| humantime::parse_duration(&text));
    let ttl = ttl.map_err(|_| Failure::wrong("write the ttl as a length of time, such as 30s or 2h"))?;
    let header = headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into());
    if let Some(group) = group {
        devices.extend(members(&console, &group).await?);
    }
    let placed = stream::iter(devices).map(|device| place(&console, device, gateway.clone()));
    let mut devices: Vec<_> = placed.buffered(LOOK_UPS_AT_ONCE).try_collect().await?;
    for (gateway, behind) in gateways {
        devices.extend(behind.into_iter().map(|device| (device, Some(gateway.clone()))));
    }
    let (arguments, key) = (arguments.map_or("{}".into(), |raw| raw.get().into()), header.or(new.idempotency_key));
    Ok(Json(desk.send(Request { name, arguments, devices, priority, at, ttl, stages, by, key }).await?.summary()))
}

/// Those that the register lists, and those with readings that one of its patterns covers.
async fn members(console: &Console, group: &str) -> Result<Vec<DeviceId>, Failure> {
    let register = console.replayer.decoder.register().ok_or_else(|| Failure::wrong("groups need a register"))?;
    let known = register.devices().into_iter().map(|(device, _)| device).chain(console.store.devices().await?);
    let is_member =
        |device: &DeviceId| register.entry(device).is_some_and(|entry| entry.group.as_deref() == Some(group));
    let members: Vec<_> = known.filter(is_member).unique().collect();
    if members.is_empty() { Err(Failure::wrong(format!("no device is in the group {group:?}"))) } else { Ok(members) }
}

async fn place(
    console: &Console,
    device: DeviceId,
    given: Option<GatewayId>,
) -> Result<(DeviceId, Option<GatewayId>), Failure> {
    let known = given.map(Some).or_else(|| Some(console.audit.board.read().device(&device)?.gateway));
    let gateway = match known {
        Some(gateway) => gateway,
        // The audit has not come to it yet.
        None => gapless_store::latest(&*console.store, &device).await?.and_then(|(_, last)| Some(last.origin?.gateway)),
    };
    Ok((device, gateway))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Before {
    /// Only those that are older than the command with this id.
    before: Option<String>,
}

#[derive(Default, Serialize, ToSchema)]
struct Commands {
    enabled: bool,
    plain: bool,
    commands: Vec<Summary>,
}

/// Commands, newest first
#[utoipa::path(get, path = "/commands", params(Before, Limit), responses((status = OK, body = Commands)))]
async fn commands(State(console): Shared, Asked(page): Asked<Before>, Asked(limit): Asked<Limit>) -> Answer<Commands> {
    let Some(desk) = &console.desk else { return Ok(Json(Commands::default())) };
    let commands = desk.list(page.before.as_deref().map(id).transpose()?, limit.or(50, 1000)?).await?;
    Ok(Json(Commands { enabled: true, plain: desk.plain_mode(None).await?, commands }))
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
struct Which {
    /// Only the devices in this state.
    #[param(value_type = Option<String>)]
    state: Option<gapless_commands::State>,
    /// How many to pass over.
    offset: usize,
}

#[derive(Serialize, ToSchema)]
struct CommandStatus {
    #[serde(flatten)]
    summary: Summary,
    lives: Vec<DeviceLife>,
}

/// One command, with its life at each device
#[utoipa::path(get, path = "/commands/{id}", params(("id" = String, Path), Which, Limit), responses((status = OK, body = CommandStatus)))]
async fn command(
    State(console): Shared,
    Path(command): Path<String>,
    Asked(Which { state, offset }): Asked<Which>,
    Asked(limit): Asked<Limit>,
) -> Answer<CommandStatus> {
    let record = desk(&console)?.record(id(&command)?).await?;
    Ok(Json(CommandStatus { summary: record.summary(), lives: record.devices(state, offset, limit.or(100, 200_000)?) }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

/// Cancels a command wherever it has not started. For commanders
///
/// The answer is the command as it stood. Its status then shows where the cancellation came in time.
#[utoipa::path(post, path = "/commands/{id}/cancel", params(("id" = String, Path)), request_body = Nothing, responses((status = OK, body = Summary)))]
async fn cancel_command(
    State(console): Shared,
    caller: Caller,
    Path(command): Path<String>,
    _: Posted<Nothing>,
) -> Answer<Summary> {
    let (by, desk, id) = (caller.as_a(Role::Commander)?, desk(&console)?, id(&command)?);
    Action::begin(&*console.store, &by, "cancel command", command).await?;
    Ok(Json(desk.cancel(id, &by).await?.summary()))
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Mode {
    plain: bool,
}

/// Turns priorities, shaping and multicast off, or on again. For commanders
#[utoipa::path(post, path = "/commands/mode", request_body = Mode, responses((status = OK, body = Mode)))]
async fn switch_mode(State(console): Shared, caller: Caller, Posted(Mode { plain }): Posted<Mode>) -> Answer<Mode> {
    let (by, desk) = (caller.as_a(Role::Commander)?, desk(&console)?);
    Action::begin(&*console.store, &by, "command mode", if plain { "plain" } else { "full" }.into()).await?;
    Ok(Json(Mode { plain: desk.plain_mode(Some(plain)).await? }))
}
