//! The store as one SQLite file.
//! - A write is one transaction, synced before it returns.
//! - After any failure the connection is opened afresh, since a failed `fsync` may have dropped pages.
//! - A reader takes a short transaction for each page, so it never holds up the write-ahead log.

mod audits;
mod commands;
mod corrections;
mod gateways;
mod reads;
mod upkeep;
mod values;
mod writes;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use foldhash::HashMap;
use gapless_model::DeviceId;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

pub use self::upkeep::Space;
use crate::{Layout, Result, StoreError, StoreSettings};

const FILE: &str = "gapless.db";
const MIGRATIONS: [&str; 2] =
    [include_str!("../../migrations/sqlite/1.sql"), include_str!("../../migrations/sqlite/2.sql")];
const BUSY_WAIT: Duration = Duration::from_secs(30);
const DEVICE_IDS_MAX: usize = 1_000_000;

/// A handle on the file; clones share its connections.
#[derive(Clone)]
pub struct SqliteStore {
    path: Arc<Path>,
    layout: Layout,
    writer: Arc<Mutex<Option<Writer>>>,
    reader: Arc<Mutex<Connection>>,
}

struct Writer {
    connection: Connection,
    device_ids: HashMap<DeviceId, i64>,
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) | None => {
                Self::Unusable(format!("SQLite: {error}"))
            }
            Some(_) => Self::Unavailable(format!("SQLite: {error}")),
        }
    }
}

impl SqliteStore {
    /// Opens the store in this directory, and makes or migrates it if need be.
    pub fn create(directory: &Path, settings: &StoreSettings) -> Result<Self> {
        let cannot = |error| StoreError::Unusable(format!("cannot make {}: {error}", directory.display()));
        std::fs::create_dir_all(directory).map_err(cannot)?;
        // SQLite syncs the directory that holds its file, but not that directory's own entry.
        std::fs::File::open(directory.join("..")).and_then(|parent| parent.sync_all()).ok();
        let path = directory.join(FILE);
        let mut connection = connect(&path, OpenFlags::SQLITE_OPEN_CREATE)?;
        // It takes effect only in a new file.
        connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (index, migration) in MIGRATIONS.iter().enumerate().skip(version(&transaction)?) {
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", index as i64 + 1)?;
        }
        transaction
            .execute("INSERT OR IGNORE INTO settings VALUES ('bucket_seconds', ?)", [settings.bucket_seconds()?])?;
        transaction.commit()?;
        Self::with(path, connection, settings)
    }

    /// Whether the directory has a store's file.
    pub fn is_in(directory: &Path) -> bool {
        directory.join(FILE).exists()
    }

    /// Opens a store that exists, which another process may be writing.
    pub fn open(directory: &Path, settings: &StoreSettings) -> Result<Self> {
        let path = directory.join(FILE);
        let missing = || {
            let directory = directory.display();
            StoreError::Unusable(format!(
                "{directory} holds no store; `gapless standalone --data {directory}` makes one"
            ))
        };
        if !path.exists() {
            return Err(missing());
        }
        let connection = connect(&path, OpenFlags::empty())?;
        if version(&connection)? < MIGRATIONS.len() {
            return Err(missing());
        }
        Self::with(path, connection, settings)
    }

    /// A handle that shares the writer, and whose reads wait for no other handle's.
    pub fn with_own_reader(&self) -> Result<Self> {
        Ok(Self { reader: Arc::new(Mutex::new(connect(&self.path, OpenFlags::empty())?)), ..self.clone() })
    }

    fn with(path: PathBuf, connection: Connection, settings: &StoreSettings) -> Result<Self> {
        let bucket =
            connection.query_one("SELECT value FROM settings WHERE name = 'bucket_seconds'", [], |row| row.get(0))?;
        let reader = Arc::new(Mutex::new(connection));
        Ok(Self { path: path.into(), layout: settings.layout(bucket)?, writer: Arc::default(), reader })
    }

    async fn read<T: Send + 'static>(&self, work: impl FnOnce(&Connection) -> Result<T> + Send + 'static) -> Result<T> {
        let reader = self.reader.clone();
        blocking(move || work(&reader.lock())).await
    }

    async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction<'_>, &mut HashMap<DeviceId, i64>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (slot, path) = (self.writer.clone(), self.path.clone());
        blocking(move || {
            let mut slot = slot.lock();
            let mut writer = match slot.take() {
                Some(writer) => writer,
                None => Writer { connection: connect(&path, OpenFlags::empty())?, device_ids: HashMap::default() },
            };
            if writer.device_ids.len() > DEVICE_IDS_MAX {
                writer.device_ids.clear();
            }
            let transaction = writer.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let outcome = work(&transaction, &mut writer.device_ids)?;
            transaction.commit()?;
            *slot = Some(writer);
            Ok(outcome)
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Unavailable(error.to_string()))?
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_WAIT)?;
    // In WAL mode only FULL survives a power cut; `fullfsync` is what makes that true on macOS.
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -65536;
         PRAGMA wal_autocheckpoint = 16384; PRAGMA journal_size_limit = 134217728;",
    )?;
    Ok(connection)
}

fn version(connection: &Connection) -> Result<usize> {
    match connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize {
        version if version > MIGRATIONS.len() => Err(StoreError::from_later_release(version, MIGRATIONS.len())),
        version => Ok(version),
    }
}
