//! A database in memory that behaves as a CQL one may.
//! - A write replaces the row with its key, and a batch is not atomic: each device's rows land in order, up to some point.
//! - A write that fails may have landed, or may yet. One that lands late loses to any that was begun after it.

use std::{collections::BTreeMap, sync::Arc};

use gapless_model::{DeviceId, EventId, GatewayId, QuarantineId, Quarantined, Reading, Report, Timestamp};
use gapless_store::{KeyRun, Layout, Logged, Progress, Result, StoreError, StoreSettings, Window};
use gapless_wire::Loss;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{
    clock::{self, Outage},
    process::Process,
};
use crate::{
    faults::{Fault, up_to},
    model::Model,
};

/// What ingest writes, which is what a backup holds.
#[derive(Clone, Default)]
pub(crate) struct Tables {
    pub(crate) readings: BTreeMap<(DeviceId, Timestamp, EventId), Reading>,
    pub(crate) quarantine: BTreeMap<QuarantineId, Quarantined>,
    pub(super) keys: BTreeMap<Window, Vec<KeyRun>>,
    /// By the partition's place, with when its write was begun.
    pub(crate) offsets: BTreeMap<usize, (Timestamp, Progress)>,
    pub(crate) heartbeats: BTreeMap<GatewayId, Report>,
    pub(crate) losses: BTreeMap<(GatewayId, i64, u64), Loss>,
}

/// What the console and the dispatchers write. It is never lost.
#[derive(Default)]
pub(super) struct Ledgers {
    pub(super) entries: BTreeMap<Timestamp, Logged>,
    pub(super) steps: BTreeMap<Timestamp, Vec<Vec<u8>>>,
    pub(super) claims: BTreeMap<(Timestamp, u32), i64>,
    pub(super) journals: BTreeMap<(String, Timestamp), String>,
}

pub(crate) struct Database {
    pub(crate) outage: Outage,
    pub(crate) tables: Mutex<Tables>,
    pub(super) ledgers: Mutex<Ledgers>,
    pub(super) layout: Layout,
    pub(super) model: Arc<Model>,
    restores: Mutex<u32>,
}

/// How much of a write lands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Whole,
    Part,
}

/// One process's way to the database.
#[derive(Clone)]
pub(crate) struct Client {
    pub(super) database: Arc<Database>,
    process: Process,
}

impl Database {
    pub(crate) fn new(model: Arc<Model>) -> Arc<Self> {
        let (outage, tables, ledgers, restores) = Default::default();
        let layout = StoreSettings::default().layout(3600).unwrap();
        Arc::new(Self { outage, tables, ledgers, layout, model, restores })
    }

    pub(crate) fn client(self: &Arc<Self>, process: &Process) -> Arc<Client> {
        Arc::new(Client { database: self.clone(), process: process.clone() })
    }

    pub(crate) fn restore(&self, backup: Tables) {
        *self.restores.lock() += 1;
        let mut tables = self.tables.lock();
        let gone = tables.readings.iter().filter(|(key, _)| !backup.readings.contains_key(key));
        gone.for_each(|(_, row)| self.model.handle_row_lost(row));
        *tables = backup;
    }

    /// Loses some of the rows that gateways sent. Their keys stay.
    pub(crate) fn lose_rows(&self) {
        let mut tables = self.tables.lock();
        for (_, row) in tables.readings.extract_if(.., |_, row| row.origin.is_some() && fastrand::u8(..8) == 0) {
            self.model.handle_row_lost(&row);
        }
    }
}

impl Extent {
    pub(super) fn takes_one(self) -> bool {
        self == Self::Whole || fastrand::u8(..3) > 0
    }
}

impl Client {
    pub(super) async fn read<T>(&self, read: impl FnOnce(&Database) -> T) -> Result<T> {
        self.reach().await?;
        let found = read(&self.database);
        travel().await;
        Ok(found)
    }

    pub(super) async fn change(&self, write: impl FnOnce(&Database, Extent) + Send + 'static) -> Result<()> {
        self.reach().await?;
        let unknown = || Err(StoreError::Unavailable("the write timed out".into()));
        if Fault::StoreWriteUnknown.strikes(8) {
            write(&self.database, Extent::Part);
            return unknown();
        }
        if Fault::StoreWriteLandsLate.strikes(12) {
            let (database, restores) = (self.database.clone(), *self.database.restores.lock());
            tokio::spawn(async move {
                sleep(up_to(4000)).await;
                if *database.restores.lock() == restores {
                    write(&database, Extent::Whole);
                }
            });
            return unknown();
        }
        write(&self.database, Extent::Whole);
        travel().await;
        Ok(())
    }

    pub(super) async fn reach(&self) -> Result<()> {
        travel().await;
        // The console's code spawns tasks of its own, which outlive its process. Here they stop.
        if self.process.is_dead() {
            std::future::pending::<()>().await;
        }
        if self.database.outage.is_on() { Err(StoreError::Unavailable("no node answers".into())) } else { Ok(()) }
    }
}

async fn travel() {
    clock::travel(Fault::StoreSlow.strikes(30)).await;
}
