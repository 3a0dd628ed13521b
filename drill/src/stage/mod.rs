//! What a scenario runs on: its processes and sources, and the log of its steps.

mod centre;
mod gateway;
mod process;
mod site;
mod source;

use std::{io, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::bail;
use gapless_model::Timestamp;
use gapless_mqtt::BrokerUrl;
use parking_lot::Mutex;
use tokio::{
    net::TcpSocket,
    time::{Instant, sleep},
};

pub(crate) use self::{
    centre::{Centre, Layout, Server},
    gateway::Gateway,
    process::Process,
    site::Site,
    source::Source,
};
use crate::{Cluster, Equation, Plan, Step, Usage, record::Record, tally::Tally};

const POLL: Duration = Duration::from_millis(100);

/// A scenario needs what is not here.
#[derive(Debug, thiserror::Error)]
#[error("it needs {0}")]
pub(crate) struct Needs(pub(crate) &'static str);

/// What a scenario has come to so far.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) steps: Vec<Step>,
    pub(crate) equation: Option<Equation>,
    pub(crate) findings: Vec<String>,
    pub(crate) usage: Vec<Usage>,
}

pub(crate) struct Stage<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) scenario: &'static str,
    pub(crate) notes: Mutex<Notes>,
}

impl Stage<'_> {
    /// Scenarios share a keyspace, so their gateways and devices have their names in front.
    pub(crate) fn name(&self, part: &str) -> String {
        format!("{}-{part}", self.scenario)
    }

    pub(crate) fn path(&self, part: &str) -> PathBuf {
        self.plan.directory.join(self.scenario).join(part)
    }

    pub(crate) fn cluster(&self) -> Result<&dyn Cluster, Needs> {
        self.plan.cluster.as_deref().ok_or(Needs("--kafka and --scylla"))
    }

    pub(crate) fn note(&self, what: impl Into<String>) {
        let step = Step { at: Timestamp::now(), what: what.into() };
        (self.plan.watcher)(&step);
        self.notes.lock().steps.push(step);
    }

    /// Whether it comes true in time.
    pub(crate) async fn comes(&self, mut is_true: impl AsyncFnMut() -> bool) -> bool {
        let deadline = Instant::now() + self.plan.patience;
        while !is_true().await {
            if Instant::now() > deadline {
                return false;
            }
            sleep(POLL).await;
        }
        true
    }

    /// A fault that was never seen to act proves nothing, so the scenario fails unless this comes true.
    pub(crate) async fn see(&self, what: &str, is_true: impl AsyncFnMut() -> bool) -> anyhow::Result<()> {
        if !self.comes(is_true).await {
            bail!("within {} it was not seen that {what}", humantime::format_duration(self.plan.patience));
        }
        self.note(format!("seen: {what}"));
        Ok(())
    }

    /// Compares the store with the records until they agree or stop drawing nearer. Kafka may hold the last readings for
    /// a moment. A gateway that still holds some has already had its time.
    pub(crate) async fn compare(&self, centre: &Centre, records: &[Record], is_damaged: bool) -> anyhow::Result<()> {
        let (mut stored, mut deadline) = (0, Instant::now() + self.plan.patience);
        loop {
            let (store, mut tally) = (centre.store(self)?, Tally::default());
            for record in records {
                tally.add(&*store, record).await?;
            }
            if tally.equation.stored > std::mem::replace(&mut stored, tally.equation.stored) {
                deadline = Instant::now() + self.plan.patience;
            }
            let findings = tally.findings(is_damaged);
            if findings.is_empty() || tally.equation.waiting > 0 || Instant::now() > deadline {
                let equation = Equation { duplicates_received: centre.duplicates().await, ..tally.equation };
                let mut notes = self.notes.lock();
                notes.equation = Some(equation);
                notes.findings.extend(findings);
                return centre.processes().try_for_each(Process::check);
            }
            sleep(5 * POLL).await;
        }
    }
}

/// A free port of loopback. On Linux, a process can listen on it while this keeps the kernel from giving it to another.
pub(crate) fn free_port() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    socket.set_reuseaddr(true)?;
    Ok(socket)
}

pub(crate) fn broker_url(address: SocketAddr) -> anyhow::Result<BrokerUrl> {
    format!("mqtt://{address}").parse().map_err(anyhow::Error::msg)
}
