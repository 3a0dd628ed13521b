//! Commands in the SQLite store.

use std::ops::Range;

use async_trait::async_trait;
use gapless_model::Timestamp;

use super::SqliteStore;
use crate::{COMMANDS_KEPT_FOR, CommandLog, Logged, Result};

const FORGET: [&str; 3] = [
    "DELETE FROM command_log WHERE stamp < ?",
    "DELETE FROM command_steps WHERE command < ?",
    "DELETE FROM command_claims WHERE command < ?",
];

#[async_trait]
impl CommandLog for SqliteStore {
    async fn append_entry(&self, Logged { stamp, open_until, entry }: Logged) -> Result<()> {
        self.transact(move |transaction, _| {
            for delete in FORGET {
                transaction.prepare_cached(delete)?.execute([stamp.minus(COMMANDS_KEPT_FOR).0])?;
            }
            let insert = "INSERT OR IGNORE INTO command_log VALUES (?, ?, ?)";
            transaction.prepare_cached(insert)?.execute((stamp.0, open_until.0, entry))?;
            Ok(())
        })
        .await
    }

    async fn entries(&self, stamps: Range<Timestamp>, open_after: Timestamp) -> Result<Vec<Logged>> {
        let select = "SELECT * FROM command_log WHERE stamp >= ? AND stamp < ? AND open_until > ? ORDER BY stamp";
        self.logged(select, [stamps.start.0, stamps.end.0, open_after.0]).await
    }

    async fn newest_entries(&self, stamps: Range<Timestamp>, limit: usize) -> Result<Vec<Logged>> {
        let select = "SELECT * FROM command_log WHERE stamp >= ? AND stamp < ? ORDER BY stamp DESC LIMIT ?";
        self.logged(select, [stamps.start.0, stamps.end.0, limit as i64]).await
    }

    async fn write_steps(&self, steps: Vec<(Timestamp, Vec<u8>)>) -> Result<()> {
        self.transact(move |transaction, _| {
            let mut insert = transaction.prepare_cached("INSERT INTO command_steps VALUES (?, ?)")?;
            Ok(steps.iter().try_for_each(|(command, steps)| insert.execute((command.0, steps)).map(drop))?)
        })
        .await
    }

    async fn steps(&self, command: Timestamp) -> Result<Vec<Vec<u8>>> {
        self.read(move |connection| {
            let mut select = connection.prepare_cached("SELECT steps FROM command_steps WHERE command = ?")?;
            select.query_and_then([command.0], |row| Ok(row.get(0)?))?.collect()
        })
        .await
    }

    async fn claim(&self, command: Timestamp, target: u32, claimant: i64) -> Result<bool> {
        let claim = "INSERT INTO command_claims VALUES (?1, ?2, ?3)
                     ON CONFLICT DO UPDATE SET claimant = claimant RETURNING claimant = ?3";
        let values = (command.0, target, claimant);
        self.transact(move |transaction, _| Ok(transaction.query_one(claim, values, |row| row.get(0))?)).await
    }

    async fn plain_mode(&self) -> Result<bool> {
        let select = "SELECT EXISTS (SELECT * FROM settings WHERE name = 'plain_commands' AND value = 1)";
        self.read(move |connection| Ok(connection.query_one(select, [], |row| row.get(0))?)).await
    }

    async fn set_plain_mode(&self, plain: bool) -> Result<()> {
        let replace = "INSERT OR REPLACE INTO settings VALUES ('plain_commands', ?)";
        self.transact(move |transaction, _| Ok(transaction.execute(replace, [plain]).map(drop)?)).await
    }
}

impl SqliteStore {
    async fn logged(&self, select: &'static str, values: [i64; 3]) -> Result<Vec<Logged>> {
        self.read(move |connection| {
            let mut select = connection.prepare_cached(select)?;
            let rows = select.query_and_then(values, |row| {
                Ok(Logged { stamp: Timestamp(row.get(0)?), open_until: Timestamp(row.get(1)?), entry: row.get(2)? })
            })?;
            rows.collect()
        })
        .await
    }
}
