//! One export: its columns are settled from the summaries, and then its rows stream from the store to the file.
//! Reading and writing run side by side, with a few pages between them, so memory does not grow with the range.

use std::{collections::BTreeMap, io::Write, ops::Range, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use gapless_audit::{Auditor, CheckedBy, Contents, Grid};
use gapless_model::{DeviceId, Reading, Timestamp};
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Error,
    csv::CsvSheet,
    intervals::{IntervalLayout, Intervals},
    parquet::ParquetSheet,
    raw::{RawLayout, is_chosen},
    sheet::Sheet,
};

const DEVICES_PLANNED_AT_ONCE: usize = 16;
/// So many devices are read ahead of the one that is being written, each by so many pages.
const DEVICES_AHEAD: usize = 8;
const PAGES_AHEAD: usize = 4;
/// A spreadsheet has 16,384 columns.
const COLUMNS_MAX: usize = 50_000;
const DAY: Duration = Duration::from_secs(24 * 3600);
const INTERVAL_MIN: Duration = Duration::from_millis(1);
const INTERVALS_A_DEVICE_MAX: usize = 1_000_000_000;

/// A file's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Text with commas.
    #[default]
    Csv,
    /// Typed and compressed.
    Parquet,
}

/// What to export.
#[derive(Clone)]
pub struct Wanted {
    /// By their present names.
    pub devices: Vec<DeviceId>,
    /// The readings' times.
    pub range: Range<Timestamp>,
    /// The length of the intervals. With none, each reading is a row.
    pub every: Option<Duration>,
    /// Only values whose names fit one of these, if there are any.
    pub values: Vec<String>,
    /// The file's format.
    pub format: Format,
}

/// How far an export has got.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// Rows written.
    pub rows: u64,
    /// From 0 to 1.
    pub share: f64,
}

enum Layout {
    Raw(RawLayout),
    Intervals(IntervalLayout, Duration),
}

enum Rows {
    Readings(Vec<Reading>),
    Intervals(Intervals),
}

/// A device that has something in the range.
#[derive(Clone)]
struct Part {
    device: DeviceId,
    range: Range<Timestamp>,
    names: usize,
}

/// An export whose columns are known.
pub struct Export {
    auditor: Arc<Auditor>,
    parts: Vec<Part>,
    layout: Layout,
    format: Format,
}

impl Export {
    /// Finds whatever is wrong with the request before a byte is written.
    pub async fn plan(
        auditor: Arc<Auditor>,
        Wanted { devices, mut range, every, values, format }: Wanted,
    ) -> Result<Self, Error> {
        if every.is_some_and(|every| every < INTERVAL_MIN || every > 366 * DAY) {
            return Err(Error::Wrong("an interval is from 1ms to a year, such as 10m".into()));
        }
        if every.is_some_and(|every| every > 28 * DAY && every.as_secs() % DAY.as_secs() != 0) {
            return Err(Error::Wrong(
                "months and years differ in length: use 30d, or `gapless report` for a calendar month".into(),
            ));
        }
        if let Some(every) = every {
            range = range.start.floor(every)..Timestamp(range.end.0.saturating_sub(1)).floor(every).plus(every);
        }
        let look = async |device: DeviceId| {
            let contents = auditor.history(&device).await?.contents(&range, every.is_none()).await?;
            Ok::<_, Error>((device, contents))
        };
        let mut found = stream::iter(devices).map(look).buffered(DEVICES_PLANNED_AT_ONCE);
        let (mut all, mut parts, mut types) = (Contents::default(), vec![], BTreeMap::new());
        while let Some((device, mut contents)) = found.try_next().await? {
            let Some(times) = contents.times else { continue };
            types.extend(auditor.entry(&device).iter().flat_map(|entry| entry.types.clone()));
            parts.push(Part { device, range: times.from..Timestamp(times.to.0 + 1), names: contents.names.len() });
            contents.names.retain(|name, _| is_chosen(&values, name));
            all.merge(contents);
            if all.names.len() * if every.is_some() { 5 } else { 1 } > COLUMNS_MAX {
                return Err(Error::Wrong(format!(
                    "that takes over {COLUMNS_MAX} columns; choose fewer devices or values"
                )));
            }
        }
        drop(found);
        if let Some(unused) = values.iter().find(|&pattern| {
            !parts.is_empty() && !all.names.keys().any(|name| is_chosen(std::slice::from_ref(pattern), name))
        }) {
            return Err(Error::Wrong(format!("no value of those devices in that range fits {unused:?}")));
        }
        let layout = match every {
            Some(every) if parts.iter().any(|part| Grid::of(&part.range, every).columns > INTERVALS_A_DEVICE_MAX) => {
                return Err(Error::Wrong("that is over a billion intervals for one device; choose longer ones".into()));
            }
            Some(every) => Layout::Intervals(IntervalLayout::new(&all), every),
            None => {
                Layout::Raw(RawLayout::new(&all, &values, format == Format::Parquet, |name| types.get(name).copied()))
            }
        };
        Ok(Self { auditor, parts, layout, format })
    }

    /// Writes the file on a thread of its own, and tells of its progress from there.
    pub async fn write(
        self,
        out: impl Write + Send + 'static,
        mut tell: impl FnMut(Progress) + Send + 'static,
    ) -> Result<Progress, Error> {
        let Self { auditor, parts, layout, format } = self;
        let every = if let Layout::Intervals(_, every) = layout { Some(every) } else { None };
        let (count, (readers, mut reading)) = (parts.len(), mpsc::channel(DEVICES_AHEAD));
        let _starter = AbortOnDropHandle::new(tokio::spawn(async move {
            for part in parts {
                let (Ok(turn), (sender, rows)) = (readers.reserve().await, mpsc::channel(PAGES_AHEAD)) else { return };
                turn.send((
                    part.clone(),
                    rows,
                    AbortOnDropHandle::new(tokio::spawn(read(auditor.clone(), part, every, sender))),
                ));
            }
        }));
        let writing = tokio::task::spawn_blocking(move || {
            let (Layout::Raw(RawLayout { columns, .. }) | Layout::Intervals(IntervalLayout { columns, .. }, _)) =
                &layout;
            let mut sheet: Box<dyn Sheet> = match format {
                Format::Csv => Box::new(CsvSheet::new(columns, out)?),
                Format::Parquet => Box::new(ParquetSheet::new(columns, out)?),
            };
            let mut progress = Progress::default();
            for done in 0..count {
                let (Part { device, range, .. }, mut pages, _reader) = reading.blocking_recv().ok_or_else(given_up)?;
                // Only a `None` that was sent is the end, so a reader that died cuts no file short.
                while let Some(rows) = pages.blocking_recv().ok_or_else(given_up)?? {
                    let (written, reached) = match (&layout, &rows) {
                        (Layout::Raw(layout), Rows::Readings(page)) => {
                            layout.write(&mut *sheet, &device, page)?;
                            (page.len(), page.last().map_or(range.start, Reading::collected_at))
                        }
                        (Layout::Intervals(layout, _), Rows::Intervals(intervals)) => {
                            layout.write(&mut *sheet, &device, intervals)?;
                            (intervals.grid.columns, intervals.grid.from)
                        }
                        _ => unreachable!("the layout decides what is read"),
                    };
                    let part = reached.since(range.start).div_duration_f64(range.end.since(range.start));
                    progress =
                        Progress { rows: progress.rows + written as u64, share: (done as f64 + part) / count as f64 };
                    tell(progress);
                }
            }
            sheet.finish()?;
            Ok(progress)
        });
        writing.await.map_err(std::io::Error::other)?
    }
}

fn given_up() -> std::io::Error {
    std::io::Error::other("the export was given up")
}

async fn read(
    auditor: Arc<Auditor>,
    part: Part,
    every: Option<Duration>,
    out: mpsc::Sender<Result<Option<Rows>, Error>>,
) {
    let send = async |rows| out.send(Ok(Some(rows))).await.map_err(|_| given_up());
    let reading = async {
        let Some(every) = every else {
            let mut pages = auditor.readings(&part.device, part.range);
            while let Some(page) = pages.try_next().await? {
                send(Rows::Readings(page)).await?;
            }
            return Ok(None);
        };
        let (whole, history) = (Grid::of(&part.range, every), auditor.history(&part.device).await?);
        let (finding, at_once) = (history.examine(&whole.range()).await?, IntervalLayout::at_once(part.names));
        let is_checked = finding.describe(&[]).checked_by != CheckedBy::Nothing;
        for first in (0..whole.columns).step_by(at_once) {
            let grid = Grid { from: whole.start(first), step: every, columns: at_once.min(whole.columns - first) };
            let series = history.series(grid).await?;
            let mut counts = finding.cells(&grid);
            counts.iter_mut().zip(&series.readings).for_each(|(count, readings)| count.stored = *readings);
            send(Rows::Intervals(Intervals { grid, counts, series, is_checked })).await?;
        }
        Ok(None)
    };
    out.send(reading.await).await.ok();
}
