//! The file's size: what expires, the space that is given back, and a copy of it all.

use std::{collections::BTreeMap, fs::File, path::Path, time::Duration};

use gapless_model::{DeviceId, Timestamp};
use rusqlite::{OpenFlags, Params};

use super::{FILE, SqliteStore, blocking, connect};
use crate::{Result, StoreError};

/// Rows and pages go this many to a transaction, so that ingest waits only briefly.
pub(super) const ROWS_A_TRANSACTION: i64 = 10_000;
const PAGES_A_TRANSACTION: i64 = 2048;
/// Less free space than this part of the file is left for new readings to fill.
const SLACK_PART: i64 = 16;
/// Another process that waits for the file gets its turn in this pause.
const BETWEEN_TURNS: Duration = Duration::from_millis(20);

const CHECKPOINT_PATIENCE: Duration = Duration::from_millis(200);

/// How much room the store takes and has.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    /// The file, less its free pages.
    pub used_bytes: u64,
    /// Those pages, and what the disk has left.
    pub free_bytes: u64,
}

impl SqliteStore {
    /// Deletes the keys, the readings and the quarantined items that are past retention. CQL stores do so by themselves.
    pub async fn expire(&self, now: Timestamp) -> Result<()> {
        const DELETES: [&str; 2] = [
            "DELETE FROM event_keys WHERE rowid IN (SELECT k.rowid FROM json_each(?3) d CROSS JOIN event_keys k
             ON k.device = d.value AND k.bucket < ?1 AND k.oldest < ?1 LIMIT ?2)",
            "DELETE FROM readings WHERE (device, collected_at, event_id) IN (SELECT device, collected_at, event_id
             FROM json_each(?3) d CROSS JOIN readings r ON r.device = d.value AND r.collected_at < ?1 LIMIT ?2)",
        ];
        for (kept_from, devices) in self.devices_by_retention(now).await? {
            for delete in DELETES {
                self.delete_in_turns(delete, (kept_from.0, ROWS_A_TRANSACTION, serde_json::json!(devices).to_string()))
                    .await?;
            }
        }
        let Some(retention) = self.layout.quarantine_retention else { return Ok(()) };
        let delete = "DELETE FROM quarantine WHERE rowid IN (SELECT rowid FROM quarantine WHERE stored_at < ? LIMIT ?)";
        self.delete_in_turns(delete, (now.minus(retention).0, ROWS_A_TRANSACTION)).await
    }

    async fn devices_by_retention(&self, now: Timestamp) -> Result<BTreeMap<Timestamp, Vec<i64>>> {
        let layout = self.layout.clone();
        self.read(move |connection| {
            let (mut select, mut devices) =
                (connection.prepare("SELECT id, name FROM devices WHERE ?")?, BTreeMap::<_, Vec<_>>::new());
            let mut rows = select.query([layout.expires_readings()])?;
            while let Some(row) = rows.next()? {
                let device: DeviceId = row.get::<_, String>(1)?.parse()?;
                devices.entry(layout.kept_from(&device, now)).or_default().push(row.get(0)?);
            }
            devices.remove(&Timestamp::MIN);
            Ok(devices)
        })
        .await
    }

    pub(super) async fn delete_in_turns(
        &self,
        delete: &'static str,
        bounds: impl Params + Clone + Send + 'static,
    ) -> Result<()> {
        loop {
            let bounds = bounds.clone();
            if self.transact(move |transaction, _| Ok(transaction.execute(delete, bounds)?)).await?
                < ROWS_A_TRANSACTION as usize
            {
                return Ok(());
            }
            tokio::time::sleep(BETWEEN_TURNS).await;
        }
    }

    /// Shortens the file by its free pages, once they are more than it will soon need.
    pub async fn give_back(&self) -> Result<()> {
        let (pages, free, _) = self.pages_held().await?;
        if free <= pages / SLACK_PART {
            return Ok(());
        }
        for _ in 0..=free / PAGES_A_TRANSACTION {
            self.transact(|transaction, _| {
                Ok(transaction.pragma(None, "incremental_vacuum", PAGES_A_TRANSACTION, |_| Ok(()))?)
            })
            .await?;
            tokio::time::sleep(BETWEEN_TURNS).await;
        }
        // The file itself shrinks only when the log is folded into it.
        // That holds up ingest while it waits for readers, such as a backup, so it soon gives up.
        let connection = connect(&self.path, OpenFlags::empty())?;
        connection.busy_timeout(CHECKPOINT_PATIENCE)?;
        blocking(move || Ok(connection.pragma(None, "wal_checkpoint", "TRUNCATE", |_| Ok(()))?)).await
    }

    /// How much room it takes and has.
    pub async fn space(&self) -> Result<Space> {
        let (pages, free, page_bytes) = self.pages_held().await?;
        let disk = rustix::fs::statvfs(&*self.path).map_err(|error| StoreError::Unavailable(error.to_string()))?;
        let (used_bytes, free_bytes) = (((pages - free) * page_bytes) as u64, (free * page_bytes) as u64);
        Ok(Space { used_bytes, free_bytes: free_bytes + disk.f_bavail * disk.f_frsize })
    }

    async fn pages_held(&self) -> Result<(i64, i64, i64)> {
        let select = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        self.read(move |connection| Ok(connection.query_one(select, [], |row| row.try_into())?)).await
    }

    /// Copies the store as of one moment into a directory that holds none, while it is being written.
    /// The copy has its final name only once it is whole and synced. Returns its file.
    pub async fn back_up(&self, directory: &Path) -> Result<std::path::PathBuf> {
        let (source, directory) = (self.path.clone(), directory.to_owned());
        blocking(move || {
            let cannot = |cause: &dyn std::fmt::Display| {
                StoreError::Unusable(format!("cannot back up to {}: {cause}", directory.display()))
            };
            let (file, unfinished) = (directory.join(FILE), directory.join(format!("{FILE}.unfinished")));
            if file.exists() || directory.join(format!("{FILE}-wal")).exists() {
                return Err(cannot(&"it already holds a store; name a new directory"));
            }
            std::fs::create_dir_all(&directory).map_err(|error| cannot(&error))?;
            std::fs::remove_file(&unfinished).ok();
            let name = std::path::absolute(&unfinished).map_err(|error| cannot(&error))?.display().to_string();
            if let Err(error) = connect(&source, OpenFlags::empty())?.execute("VACUUM INTO ?", [name]) {
                std::fs::remove_file(&unfinished).ok();
                return Err(cannot(&error));
            }
            let sync = |path: &Path| File::open(path)?.sync_all();
            sync(&unfinished)
                .and_then(|()| std::fs::rename(&unfinished, &file))
                .and_then(|()| sync(&directory))
                .map_err(|error| cannot(&error))?;
            Ok(file)
        })
        .await
    }

    /// The directory that it is in.
    pub fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}
