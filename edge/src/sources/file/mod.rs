//! A logger's file, as it grows and rotates.
//! Rows are stored in one transaction with the place that they reach, so a crash neither loses nor repeats any.

mod family;
mod stream;
mod tail;
#[cfg(test)]
mod tests;

use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use gapless_decode::files::FileOptions;
use gapless_model::{Batch, SinkError, Timestamp};
use gapless_service::health;
use serde::Deserialize;

use self::{
    family::Family,
    tail::{Piece, Tail},
};
use super::{
    Context, enrol, refused,
    settings::{period, second},
};
use crate::Handle;

/// A `[[file]]` table.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The file, or files by a name with `*`. Its place is saved under this path as it is written.
    pub path: PathBuf,
    #[serde(default = "second", deserialize_with = "period")]
    interval: Duration,
    device: Option<String>,
    device_column: Option<String>,
    time_column: Option<String>,
    time_format: Option<String>,
    timezone: Option<String>,
    decimal: Option<String>,
    encoding: Option<String>,
}

impl Settings {
    /// Checks the table, and gives the source to run. A relative path is taken from `directory`.
    pub fn start(self, directory: &Path, context: Context) -> io::Result<impl Future<Output = ()> + use<>> {
        let Self { path, interval, device, device_column, time_column, time_format, timezone, decimal, encoding } =
            self;
        let (name, handle) = (format!("file {}", path.display()), context.handle);
        let wrong = |cause: &dyn ToString| io::Error::other(format!("{name}: {}", as_keys(&cause.to_string())));
        let options = FileOptions { device, device_column, time_column, time_format, timezone, decimal, encoding };
        options.check().map_err(|error| wrong(&error))?;
        let family = Family::new(&directory.join(path)).map_err(|cause| wrong(&cause))?;
        let header =
            String::from_utf8(handle.position(&format!("{name} header")).unwrap_or_default()).unwrap_or_default();
        let saved = (0..)
            .map_while(|slot| Some((slot, postcard::from_bytes(&handle.position(&format!("{name} {slot}"))?).ok()?)));
        let (tail, part) = (Tail::new(family, options, header, saved.collect()), enrol(name));
        Ok(async move {
            context.stop.run_until_cancelled(follow(tail, interval, part, &handle)).await;
        })
    }
}

async fn follow(mut tail: Tail, interval: Duration, part: &'static str, handle: &Handle) {
    loop {
        let mut fault;
        (tail, fault) = off_thread(tail, |tail| tail.look(Instant::now()).err()).await;
        loop {
            let piece;
            (tail, piece) = off_thread(tail, |tail| tail.next(Timestamp::now(), Instant::now())).await;
            let Some(piece) = piece else { break };
            fault = store(piece, part, handle).await.err().map(|error| error.0).or(fault);
        }
        match tail.faults().next().or(fault.as_deref()) {
            Some(fault) => health::fails(part, as_keys(fault)),
            None => health::works(part),
        }
        tokio::time::sleep(interval).await;
    }
}

/// A network share can hang, and must not take a thread of the runtime with it.
async fn off_thread<T: Send + 'static>(mut tail: Tail, step: fn(&mut Tail) -> T) -> (Tail, T) {
    let step = move || {
        let outcome = step(&mut tail);
        (tail, outcome)
    };
    tokio::task::spawn_blocking(step).await.expect("the step does not panic")
}

async fn store(
    Piece { file, rows, slot, bookmark, header }: Piece,
    name: &str,
    handle: &Handle,
) -> Result<(), SinkError> {
    if let Some(header) = header {
        handle.submit_at(Batch::default(), &format!("{name} header"), header.into()).await.await?;
    }
    let (mut batch, now) = (Batch::default(), Timestamp::now());
    for (row, text) in rows {
        match row.reading {
            Ok(reading) => batch.readings.push(reading),
            Err(refusal) => batch.refused.push(refused(&format!("file:{file}:{}", row.line), &text, refusal, now)),
        }
    }
    let bookmark = postcard::to_stdvec(&bookmark).expect("a bookmark is plain numbers");
    handle.submit_at(batch, &format!("{name} {slot}"), bookmark).await.await
}

/// The reader's errors name the flags of `gapless decode`, which here are keys.
fn as_keys(error: &str) -> String {
    let flags = ["device-column", "device", "time-column", "time-format", "timezone", "decimal", "encoding"];
    flags
        .iter()
        .fold(error.into(), |error, flag| error.replace(&format!("--{flag}"), &format!("`{}`", flag.replace('-', "_"))))
}
