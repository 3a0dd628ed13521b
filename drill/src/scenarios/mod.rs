//! The scenarios. Each brings on a fault under load, sees it act, ends it, and compares the store with the record.

mod clock;
mod disks;
mod links;
mod servers;
mod soak;
mod storm;

use futures::future::LocalBoxFuture;
use gapless_model::Timestamp;

use crate::{
    Plan, Run, Verdict,
    stage::{Needs, Notes, Stage},
};

/// A named fault.
pub struct Scenario {
    /// What the command line calls it.
    pub name: &'static str,
    /// What happens in it.
    pub about: &'static str,
    play: for<'a> fn(&'a Stage<'a>) -> LocalBoxFuture<'a, anyhow::Result<()>>,
}

macro_rules! scenarios {
    ($($name:literal => $play:path, $about:literal;)+) => {
        &[$(Scenario { name: $name, about: $about, play: |stage| Box::pin($play(stage)) }),+]
    };
}

/// In the order in which they run. A broker that is killed stays dead, so that comes late.
pub const SCENARIOS: &[Scenario] = scenarios! {
    "link-cut" => links::cut, "The link is cut, and the gateway is killed while it is";
    "lossy-link" => links::lossy, "A fifth of the messages are lost each way";
    "kill-before-receipt" => links::kill_before_receipt, "The gateway, then the centre, is killed between a send and its receipt";
    "poison-record" => links::poison, "Messages that cannot be stored come among good ones";
    "half-open" => links::half_open, "The link goes silent in the middle of a drain, and neither end is told";
    "dropping-broker" => links::dropping_broker, "A broker on the way drops messages, the last ones too, and forgets its subscriptions";
    "edge-disk-full" => disks::full_at_the_edge, "Something else fills the gateway's disk during an outage";
    "centre-disk-full" => disks::full_under_standalone, "Something else fills standalone's disk";
    "damaged-spool" => disks::damaged_spool, "Bytes in the middle of a backlog are overwritten";
    "clock-jump" => clock::jump, "A gateway boots at 1970, is set right, and jumps two hours ahead";
    "reconnect-storm" => storm::reconnect, "500 gateways with backlogs come back at once";
    "store-outage" => servers::store_outage, "The store is away for longer than the group's poll interval";
    "frozen-consumer" => servers::frozen_consumer, "A consumer freezes, and wakes after its partitions have moved";
    "registry-outage" => servers::registry_outage, "The schema registry is away as the consumer and the bridge restart";
    "kafka-retention" => servers::retention, "Kafka deletes records that no consumer has read";
    "leader-kill" => servers::leader_kill, "The leader among three Kafka brokers is killed under load";
    "soak" => soak::soak, "Random faults for a long time, while memory, descriptors and spools are watched";
};

impl Scenario {
    /// Whether it runs when none is named.
    pub fn is_usual(&self) -> bool {
        self.name != "soak"
    }

    /// Runs it. Its files and logs are removed unless it fails.
    pub async fn run(&self, plan: &Plan) -> Run {
        let (stage, from) = (Stage { plan, scenario: self.name, notes: Default::default() }, Timestamp::now());
        let play = async {
            std::fs::create_dir_all(stage.path(""))?;
            (self.play)(&stage).await
        };
        let (played, directory) = (play.await, stage.path(""));
        let Notes { steps, equation, mut findings, usage } = stage.notes.into_inner();
        let verdict = match &played {
            Err(error) if error.is::<Needs>() => Verdict::NotRun,
            Ok(()) if findings.is_empty() && equation.is_some() => Verdict::Passed,
            _ => Verdict::Failed,
        };
        findings.extend(played.err().map(|error| format!("{error:#}")));
        if verdict != Verdict::Failed {
            std::fs::remove_dir_all(directory).ok();
        }
        Run { scenario: self.name, verdict, from, to: Timestamp::now(), equation, findings, steps, usage }
    }
}
