//! A real SQLite store that is filled through the real ingest, at times of the test's choosing.

use std::{sync::Arc, time::Duration};

use gapless_audit::{Auditor, Cause, Gap, Kind};
use gapless_consumer::{DedupSettings, Ingest, Memory};
use gapless_decode::Register;
use gapless_model::{Batch, Field, Reading, Timestamp, Value};
use gapless_store::{Mark, Store, Trust, sqlite::SqliteStore};

pub(crate) const NOON: Timestamp = Timestamp(1_772_366_400_000_000_000);

pub(crate) fn at(seconds: f64) -> Timestamp {
    Timestamp(NOON.0 + (seconds * 1e6).round() as i64 * 1000)
}

/// It arrives a month late, as history does.
pub(crate) fn reading(seconds: f64) -> Reading {
    let (fields, received_at) =
        (vec![Field::good("v", Value::Number(seconds))], at(seconds).plus(Duration::from_secs(30 * 86_400)));
    Reading::new("d".parse().unwrap(), at(seconds), fields, None, received_at).unwrap()
}

pub(crate) struct Rig {
    pub(crate) store: Arc<dyn Store>,
    ingest: Ingest,
    register: Option<Arc<Register>>,
    directory: tempfile::TempDir,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let store: Arc<dyn Store> = Arc::new(SqliteStore::create(directory.path(), &Default::default()).unwrap());
        let memory = Memory::new(DedupSettings { bloom: false, ..Default::default() }).unwrap();
        Self { ingest: Ingest::new(store.clone(), memory, &[]), store, register: None, directory }
    }

    pub(crate) fn register(&mut self, interval: &str) {
        let path = self.directory.path().join("register.toml");
        std::fs::write(&path, format!("[[device]]\nid = 'd'\ninterval = '{interval}'")).unwrap();
        self.register = Some(Arc::new(Register::load(path).unwrap()));
    }

    pub(crate) async fn write(&mut self, batch: Batch) {
        self.ingest.write(batch, Trust::Memory, at(1e6)).await;
    }

    pub(crate) async fn write_readings(&mut self, readings: impl IntoIterator<Item = Reading>) {
        self.write(Batch { readings: readings.into_iter().collect(), ..Batch::default() }).await;
    }

    /// The gaps when the store is complete up to this second.
    pub(crate) async fn gaps(&self, second: f64) -> Vec<Gap> {
        let mark = Mark { group: "g".into(), topic: "t".into(), partition: 0, next_offset: 0, complete_to: at(second) };
        self.store.write_mark(&mark).await.unwrap();
        let survey = Auditor::survey(self.store.clone(), self.register.clone()).await.unwrap();
        let finding = survey.examine(&"d".parse().unwrap(), &(Timestamp::MIN..Timestamp::MAX)).await.unwrap();
        finding.gaps(&(Timestamp::MIN..Timestamp::MAX)).cloned().collect()
    }

    pub(crate) async fn causes(&self, second: f64) -> Vec<(Kind, u64, Cause)> {
        self.gaps(second).await.iter().map(|gap| (gap.kind, gap.missing, gap.cause)).collect()
    }
}
