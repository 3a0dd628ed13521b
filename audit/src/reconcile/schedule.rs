//! When one gateway is next reconciled. It does no I/O.

use std::{ops::Range, time::Duration};

use gapless_model::Timestamp;
use gapless_store::HOUR;

use super::{Outcome, Report, Trigger};
use crate::{AuditSettings, gaps::Wanted};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// A gap that stays is asked for again after this long, and then after twice as long each time, up to a day.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(20);
/// A gateway that did not answer is left alone for this long, or until its next regular turn.
const RETRY_AFTER: Duration = Duration::from_secs(300);
/// Even a loss that was healed says that something is wrong with the store, so it alerts for this long.
const HEALED_ALERTS_FOR: Duration = HOUR;
const EVERYTHING: Range<Timestamp> = Timestamp::MIN..Timestamp::MAX;

pub(super) struct Plan {
    /// When it was first known, or last had a report of that kind.
    recent_at: Timestamp,
    swept_at: Timestamp,
    has_been_swept: bool,
    /// A store that has lost some readings may have lost others.
    owes_sweep: bool,
    unreachable_at: Option<Timestamp>,
    asked: Option<(Vec<Wanted>, Timestamp, Duration)>,
    /// The last report that found something missing: its words, and until when it alerts.
    mismatch: Option<(String, Timestamp)>,
}

impl Plan {
    pub(super) fn new(now: Timestamp) -> Self {
        let (has_been_swept, owes_sweep, unreachable_at, asked, mismatch) = Default::default();
        Self { recent_at: now, swept_at: now, has_been_swept, owes_sweep, unreachable_at, asked, mismatch }
    }

    pub(super) fn handle_report(&mut self, report: &Report) {
        let Report { trigger, outcome, started_at, missing, healed, gateway, .. } = report;
        let (ended_at, is_sweep) = (
            report.finished_at.unwrap_or(*started_at),
            *trigger != Trigger::Gap && report.from.or(report.to).is_none(),
        );
        self.unreachable_at = (*outcome == Outcome::Unreachable).then_some(ended_at);
        let has_ended = matches!(outcome, Outcome::Matched | Outcome::Healed | Outcome::Mismatch);
        let is_sweep = is_sweep && has_ended;
        if is_sweep {
            (self.swept_at, self.has_been_swept) = (*started_at, true);
        }
        if is_sweep || (has_ended && *trigger == Trigger::Recent) {
            self.recent_at = *started_at;
        }
        self.owes_sweep = !is_sweep && (self.owes_sweep || *healed > 0 || (*missing > 0 && !has_ended));
        let words = format!(
            "The store lacked {missing} readings from {gateway} that it had acknowledged; {healed} were healed"
        );
        match missing {
            _ if missing > healed => self.mismatch = Some((words, ended_at.plus(DAY))),
            1.. => self.mismatch = Some((words, ended_at.plus(HEALED_ALERTS_FOR))),
            _ if is_sweep => {
                self.mismatch.iter_mut().for_each(|(_, until)| *until = ended_at.plus(HEALED_ALERTS_FOR).min(*until))
            }
            _ => {}
        }
    }

    pub(super) fn mismatch(&self, now: Timestamp) -> Option<String> {
        self.mismatch.clone().filter(|(_, until)| now < *until).map(|(words, _)| words)
    }

    /// What is to be started now. A backlog has the link first, until a run is a whole period late.
    pub(super) fn due(
        &mut self,
        wanted: &[Wanted],
        is_backlogged: bool,
        settings: &AuditSettings,
        now: Timestamp,
    ) -> Option<(Trigger, Range<Timestamp>)> {
        if self.is_time_to_ask_for(wanted, now) {
            return Some((Trigger::Gap, EVERYTHING));
        }
        let rest = RETRY_AFTER.min(settings.reconcile_every).min(settings.sweep_every);
        let can_wait = now.since(self.recent_at) < settings.reconcile_every.saturating_mul(2);
        if (is_backlogged && can_wait) || self.unreachable_at.is_some_and(|at| now.since(at) < rest) {
            None
        } else if self.owes_sweep || self.is_time_to_sweep(settings, now) {
            Some((Trigger::Weekly, EVERYTHING))
        } else {
            // Each reading is looked at twice, so that a backlog or a slow clock hides none.
            let times = self.recent_at.minus(settings.reconcile_every.max(HOUR))..Timestamp::MAX;
            (now.since(self.recent_at) >= settings.reconcile_every).then_some((Trigger::Recent, times))
        }
    }

    fn is_time_to_ask_for(&mut self, wanted: &[Wanted], now: Timestamp) -> bool {
        let pause = match &self.asked {
            _ if wanted.is_empty() => return false,
            Some((_, at, _)) if now.since(*at) < ASK_AGAIN_AFTER => return false,
            Some((same, at, pause)) if same == wanted && now.since(*at) < *pause => return false,
            Some((same, _, pause)) if same == wanted => (*pause * 2).min(DAY),
            _ => ASK_AGAIN_AFTER,
        };
        self.asked = Some((wanted.into(), now, pause));
        true
    }

    /// A gateway that is never there at the quiet hour is swept at any hour, once it is a whole period late.
    fn is_time_to_sweep(&self, &AuditSettings { sweep_every, quiet_hour, .. }: &AuditSettings, now: Timestamp) -> bool {
        let (age, hour) = (now.since(self.swept_at), now.since(now.floor(DAY)).as_secs() / HOUR.as_secs());
        if sweep_every < DAY {
            return age >= sweep_every;
        }
        let is_near = !self.has_been_swept || age >= sweep_every - DAY / 2;
        (is_near && hour == u64::from(quiet_hour)) || age >= sweep_every.saturating_mul(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp(1_772_366_400_000_000_000);

    /// The minute of each run over so many days, when each comes out so.
    fn runs(days: u32, wanted: &[Wanted], outcome: Outcome) -> Vec<(u32, Trigger)> {
        let mut plan = Plan::new(START);
        let run = |minute| {
            let now = START.plus(Duration::from_secs(60) * minute);
            let (trigger, times) = plan.due(wanted, false, &AuditSettings::default(), now)?;
            let report = Report::new(&"north".parse().unwrap(), trigger, &times, None);
            plan.handle_report(&Report { started_at: now, outcome, ..report });
            Some((minute, trigger))
        };
        (0..days * 24 * 60).filter_map(run).collect()
    }

    fn minutes(runs: &[(u32, Trigger)], wanted: Trigger) -> Vec<u32> {
        runs.iter().filter(|(_, trigger)| *trigger == wanted).map(|(minute, _)| *minute).collect()
    }

    #[test]
    fn recent_readings_are_compared_hourly_and_all_weekly_at_the_quiet_hour() {
        let runs = runs(15, &[], Outcome::Matched);
        assert_eq!(minutes(&runs, Trigger::Weekly), [0, 7, 14].map(|day| (day * 24 + 15) * 60));
        assert!(runs.windows(2).all(|pair| pair[1].0 - pair[0].0 == 60));
    }

    #[test]
    fn gap_that_cannot_be_filled_is_asked_for_ever_less_often() {
        let numbers = gapless_wire::Numbers { device: "d".parse().unwrap(), epoch: 1, range: 0..5 };
        let wanted = [Wanted { gateway: "north".parse().unwrap(), numbers, times: gapless_store::Between::at(START) }];
        let asked = minutes(&runs(7, &wanted, Outcome::Mismatch), Trigger::Gap);
        assert_eq!((asked[0], asked.len(), asked[asked.len() - 1] - asked[asked.len() - 2]), (0, 19, 24 * 60));
    }
}
