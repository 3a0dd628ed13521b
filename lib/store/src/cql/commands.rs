//! Commands in the CQL store. The log has a partition for each day.

use std::{ops::Range, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use gapless_model::{Digest, Timestamp};

use super::{CqlStore, REQUESTS_MAX};
use crate::{CommandLog, Logged, Result};

const DAY: Duration = Duration::from_secs(24 * 3600);
const DAYS_AT_ONCE: usize = 8;

#[async_trait]
impl CommandLog for CqlStore {
    async fn append_entry(&self, Logged { stamp, open_until, entry }: Logged) -> Result<()> {
        let insert = "INSERT INTO $.command_log (day_ns, stamp_ns, open_until_ns, entry) VALUES (?, ?, ?, ?)";
        self.cql.execute(insert, (stamp.floor(DAY).0, stamp.0, open_until.0, entry)).await
    }

    async fn entries(&self, stamps: Range<Timestamp>, open_after: Timestamp) -> Result<Vec<Logged>> {
        let select = "SELECT stamp_ns, open_until_ns, entry FROM $.command_log \
                      WHERE day_ns = ? AND stamp_ns >= ? AND stamp_ns < ? AND open_until_ns > ? ALLOW FILTERING";
        let of_day = |day| self.cql.select(select, (day, stamps.start.0, stamps.end.0, open_after.0));
        stream::iter(days(&stamps)).flat_map(of_day).map_ok(logged).try_collect().await
    }

    async fn newest_entries(&self, stamps: Range<Timestamp>, limit: usize) -> Result<Vec<Logged>> {
        let select = "SELECT stamp_ns, open_until_ns, entry FROM $.command_log \
                      WHERE day_ns = ? AND stamp_ns >= ? AND stamp_ns < ? ORDER BY stamp_ns DESC LIMIT ?";
        let of_day = |day| {
            let rows = self.cql.select(select, (day, stamps.start.0, stamps.end.0, limit.max(1) as i32));
            rows.map_ok(logged).try_collect::<Vec<_>>()
        };
        let pages = stream::iter(days(&stamps).into_iter().rev()).map(of_day).buffered(DAYS_AT_ONCE);
        pages.map_ok(|page| stream::iter(page).map(Ok)).try_flatten().take(limit).try_collect().await
    }

    async fn write_steps(&self, steps: Vec<(Timestamp, Vec<u8>)>) -> Result<()> {
        let insert = "INSERT INTO $.command_steps (command, digest, steps) VALUES (?, ?, ?)";
        let rows = stream::iter(steps).map(|(command, steps)| Ok((command.0, Digest::of(&steps).0.to_vec(), steps)));
        rows.try_for_each_concurrent(REQUESTS_MAX, |row| self.cql.execute(insert, row)).await
    }

    async fn steps(&self, command: Timestamp) -> Result<Vec<Vec<u8>>> {
        let rows = self.cql.select("SELECT steps FROM $.command_steps WHERE command = ?", (command.0,));
        rows.map_ok(|(steps,)| steps).try_collect().await
    }

    /// Each writes and then reads at a quorum, so of any two at least one sees the other.
    async fn claim(&self, command: Timestamp, target: u32, claimant: i64) -> Result<bool> {
        let insert = "INSERT INTO $.command_claims (command, target, claimant) VALUES (?, ?, ?)";
        self.cql.execute(insert, (command.0, i64::from(target), claimant)).await?;
        let select = "SELECT claimant FROM $.command_claims WHERE command = ? AND target = ?";
        let claimants: Vec<_> = self.cql.select::<(i64,)>(select, (command.0, i64::from(target))).try_collect().await?;
        Ok(claimants == [(claimant,)])
    }

    async fn plain_mode(&self) -> Result<bool> {
        let mut rows = self.cql.select("SELECT value FROM $.settings WHERE name = 'plain_commands'", ());
        Ok(rows.try_next().await? == Some((1_i64,)))
    }

    async fn set_plain_mode(&self, plain: bool) -> Result<()> {
        let insert = "INSERT INTO $.settings (name, value) VALUES ('plain_commands', ?)";
        self.cql.execute(insert, (i64::from(plain),)).await
    }
}

fn days(stamps: &Range<Timestamp>) -> Vec<i64> {
    (stamps.start.floor(DAY).0..stamps.end.0).step_by(DAY.as_nanos() as usize).collect()
}

fn logged((stamp, open_until, entry): (i64, i64, Vec<u8>)) -> Logged {
    Logged { stamp: Timestamp(stamp), open_until: Timestamp(open_until), entry }
}
