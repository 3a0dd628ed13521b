//! Exports, reports and backups. Each takes its own look at the store, so it is as fresh as the command's.
//! A file that fails partway ends its connection with no last chunk, so that no client takes it for whole.

use std::{io, sync::Arc};

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use gapless_audit::Auditor;
use gapless_export::{
    Choice, Export, Format, Wanted,
    report::{Period, Report},
};
use gapless_model::Timestamp;
use serde::Deserialize;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::{
    io::{ReaderStream, SyncIoBridge},
    task::AbortOnDropHandle,
};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Failure, Routes, Shared,
    request::{Asked, Times},
};
use crate::{Console, Role, access::Caller, actions::Action, when};

/// More than so many at once wait, and after a while are refused.
static TURNS: Semaphore = Semaphore::const_new(8);
const TURN_PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);
const PIPE_BYTES: usize = 256 << 10;
const CSV: &str = "text/csv; charset=utf-8";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(export)).routes(routes!(report)).routes(routes!(backup))
}

impl From<gapless_export::Error> for Failure {
    fn from(error: gapless_export::Error) -> Self {
        match error {
            gapless_export::Error::Wrong(cause) => Self::wrong(cause),
            gapless_export::Error::Store(error) => error.into(),
            gapless_export::Error::Write(error) => error.into(),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

async fn turn() -> Result<SemaphorePermit<'static>, Failure> {
    let turn = tokio::time::timeout(TURN_PATIENCE, TURNS.acquire()).await.ok().and_then(Result::ok);
    turn.ok_or_else(|| {
        Failure(StatusCode::SERVICE_UNAVAILABLE, "too many files are being made; ask again later".into())
    })
}

fn file(kind: &'static str, name: &str, body: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, kind.into()), (header::CONTENT_DISPOSITION, format!("attachment; filename={name}"))], body)
        .into_response()
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Devices {
    /// A device's name, in which `*` stands for any run of characters. Without it, every device.
    device: Option<String>,
    /// Only the register's devices of this group.
    group: Option<String>,
    /// Only the register's devices at this site.
    site: Option<String>,
}

impl Devices {
    async fn survey(self, console: &Console) -> Result<(Arc<Auditor>, Vec<gapless_model::DeviceId>), Failure> {
        let auditor = Auditor::survey(console.store.clone(), console.audit.auditor.register()).await?;
        let devices = Choice { patterns: self.device.into_iter().collect(), group: self.group, site: self.site }
            .devices(&auditor)?;
        Ok((Arc::new(auditor), devices))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Shape {
    /// The length of intervals, such as `10m`. Without it, each reading is a row.
    every: Option<String>,
    /// Only values of this name, in which `*` stands for any run of characters.
    value: Option<String>,
    #[serde(default)]
    #[param(inline)]
    format: Format,
}

/// Readings or intervals, as CSV or Parquet
#[utoipa::path(get, path = "/export", params(Devices, Times, Shape), responses((status = OK, content(("text/csv"), ("application/vnd.apache.parquet")))))]
async fn export(
    State(console): Shared,
    Asked(devices): Asked<Devices>,
    Asked(times): Asked<Times>,
    Asked(shape): Asked<Shape>,
) -> Result<Response, Failure> {
    let (range, every) =
        (times.or_all()?, shape.every.as_deref().map(when::length).transpose().map_err(Failure::wrong)?);
    let (turn, (auditor, devices)) = (turn().await?, devices.survey(&console).await?);
    let export = Export::plan(
        auditor,
        Wanted { devices, range, every, values: shape.value.into_iter().collect(), format: shape.format },
    )
    .await?;
    let (writer, reader) = tokio::io::duplex(PIPE_BYTES);
    let writing =
        AbortOnDropHandle::new(tokio::spawn(
            async move { (export.write(SyncIoBridge::new(writer), |_| ()).await, turn).0 },
        ));
    let ending = stream::once(async { writing.await?.map(|_| Default::default()).map_err(io::Error::other) });
    let body = Body::from_stream(ReaderStream::with_capacity(reader, PIPE_BYTES).chain(ending));
    Ok(match shape.format {
        Format::Csv => file(CSV, "readings.csv", body),
        Format::Parquet => file("application/vnd.apache.parquet", "readings.parquet", body),
    })
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Form {
    #[default]
    Json,
    Csv,
    Html,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Month {
    /// `2026-03`, or `2026` for a year. Without it, last month.
    month: Option<String>,
    /// Whose calendar it is, such as `Europe/Paris`. Without it, UTC.
    timezone: Option<String>,
    #[serde(default)]
    #[param(inline)]
    format: Form,
}

/// A month's data availability, by device and site
#[utoipa::path(get, path = "/report", params(Devices, Month), responses((status = OK, content((Report = "application/json"), ("text/csv"), ("text/html")))))]
async fn report(
    State(console): Shared,
    Asked(devices): Asked<Devices>,
    Asked(Month { month, timezone, format }): Asked<Month>,
) -> Result<Response, Failure> {
    let period = Period::new(month.as_deref(), timezone.as_deref(), Timestamp::now())?;
    let (_turn, (auditor, devices)) = (turn().await?, devices.survey(&console).await?);
    let (report, mut csv) = (Report::make(&auditor, devices, period).await?, vec![]);
    Ok(match format {
        Form::Json => Json(report).into_response(),
        Form::Csv => report.write_csv(&mut csv).map(|()| file(CSV, "data-availability.csv", csv))?,
        Form::Html => file("text/html; charset=utf-8", "data-availability.html", report.page()),
    })
}

/// A consistent copy of standalone's store, to be kept as `gapless.db` in a directory of its own. For operators
#[utoipa::path(post, path = "/backup", responses((status = OK, content(("application/vnd.sqlite3")))))]
async fn backup(State(console): Shared, caller: Caller) -> Result<Response, Failure> {
    let by = caller.as_a(Role::Operator)?;
    let store = console.file.clone().ok_or_else(|| {
        Failure::wrong("ScyllaDB has its own backups: take a snapshot with nodetool or Scylla Manager")
    })?;
    let (_turn, space) = (turn().await?, store.space().await?);
    if space.free_bytes < 2 * space.used_bytes {
        return Err(Failure::wrong(
            "the copy is made beside the store, whose disk is too full; use `gapless backup` with another disk",
        ));
    }
    Action::begin(&*console.store, &by, "backup", "downloaded the whole store".into()).await?;
    // Once its directory is gone, the copy lasts only as long as it is open.
    let scratch = tempfile::Builder::new().prefix("backup-").tempdir_in(store.directory())?;
    let copy = tokio::fs::File::open(store.back_up(scratch.path()).await?).await?;
    Ok(file("application/vnd.sqlite3", "gapless.db", Body::from_stream(ReaderStream::with_capacity(copy, PIPE_BYTES))))
}
