//! Decides which alerts fire. It does no I/O.
//! - There is at most one of a kind for each gateway, and one for all the devices that have none.
//! - A gateway that is offline has that one alert, whatever its devices lack, and its backlog raises no other while
//!   it shrinks.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use gapless_model::{DeviceId, GatewayId, Timestamp};
use gapless_store::GatewayState;
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Totals,
    stages::{CONVERGE_WITHIN, Trend},
};

/// A condition must last this long to fire, which is time for gateways to find a centre that has restarted.
const HOLD: Duration = Duration::from_secs(15);
/// With fewer days than this left on its disk, standalone warns.
pub const DISK_DAYS_MIN: f64 = 14.0;
/// An alert whose devices keep changing is posted no more often than this.
const CHANGES_APART: Duration = Duration::from_secs(60);
const LISTED_MAX: usize = 100;
const DEAD_COMMAND_ALARMS_FOR: Duration = Duration::from_secs(3600);
const NAMED_MAX: usize = 3;

/// What an alert is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    /// A device is silent, or its readings were lost, dropped or refused within the hour.
    Gap,
    /// A device's last whole hour is under the threshold.
    LowCompleteness,
    /// A gateway has missed its heartbeats.
    GatewaySilent,
    /// A gateway's or Kafka's backlog is no smaller than five minutes ago.
    BacklogNotConverging,
    /// A backlog shrinks, but its oldest record stays.
    OldestAgeRising,
    /// A spool's policy acts, or soon will.
    SpoolFilling,
    /// Reconciliation found that the store lacked readings which it had acknowledged.
    Mismatch,
    /// Standalone's disk will be full within two weeks.
    DiskFilling,
    /// Within the hour, a command was sent and never answered.
    DeadCommand,
}

impl AlertKind {
    pub(super) const ALL: [Self; 9] = [
        Self::Gap,
        Self::LowCompleteness,
        Self::GatewaySilent,
        Self::BacklogNotConverging,
        Self::OldestAgeRising,
        Self::SpoolFilling,
        Self::Mismatch,
        Self::DiskFilling,
        Self::DeadCommand,
    ];
}

/// Something that an operator should look at.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Alert {
    /// Its kind.
    pub alert: AlertKind,
    /// Its gateway. With none, it is about Kafka or about devices that have no gateway.
    #[schema(value_type = Option<String>)]
    pub gateway: Option<GatewayId>,
    /// When its condition began.
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    /// How many devices it concerns.
    pub devices: usize,
    /// In words.
    pub summary: String,
    /// The devices, in order, if it is about some of them.
    #[serde(skip)]
    members: Arc<[DeviceId]>,
}

#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Change {
    /// `firing`, `changed` or `resolved`.
    status: &'static str,
    #[serde(flatten)]
    alert: Alert,
    /// The first of the devices that have joined it since it was last posted, and of those that have left.
    opened: Vec<DeviceId>,
    closed: Vec<DeviceId>,
}

pub(super) struct Signs<'a> {
    pub(super) totals: &'a Totals,
    pub(super) gateways: &'a [(GatewayState, bool)],
    pub(super) spools: &'a BTreeMap<GatewayId, Trend>,
    pub(super) kafka: &'a Trend,
    pub(super) mismatches: Vec<(GatewayId, String)>,
    pub(super) disk_days_left: Option<f64>,
}

impl Signs<'_> {
    /// The conditions that hold now.
    pub(super) fn alerts(&self, now: Timestamp) -> Vec<Alert> {
        let mut alerts = vec![];
        let mut raise = |alert, gateway: Option<&GatewayId>, members: Option<&[DeviceId]>, summary| {
            let devices =
                members.map(<[_]>::len).or_else(|| self.totals.of_gateway.get(gateway?).copied()).unwrap_or(0);
            alerts.push(Alert {
                alert,
                gateway: gateway.cloned(),
                since: now,
                devices,
                summary,
                members: members.unwrap_or_default().into(),
            });
        };
        if let Some(days) = self.disk_days_left.filter(|days| *days < DISK_DAYS_MIN) {
            raise(AlertKind::DiskFilling, None, None, format!("The store's disk will be full in {days:.1} days"));
        }
        let (retired, serving): (Vec<_>, Vec<_>) =
            self.gateways.iter().partition(|(state, _)| state.retired_at.is_some());
        for (GatewayState { gateway, received_at, heartbeat, .. }, is_online) in serving {
            if !is_online {
                let summary =
                    format!("{gateway} has not been heard since {}", received_at.floor(Duration::from_secs(1)));
                raise(AlertKind::GatewaySilent, Some(gateway), None, summary);
                continue;
            }
            if heartbeat.figures.filling {
                let left = heartbeat.figures.seconds_to_full.map(|left| format!(", with {} left", words(left)));
                raise(
                    AlertKind::SpoolFilling,
                    Some(gateway),
                    None,
                    format!("{gateway}'s spool is filling{}", left.unwrap_or_default()),
                );
            }
            if let Some((alert, summary)) = self.spools.get(gateway).and_then(|trend| stuck(trend, gateway.as_str())) {
                raise(alert, Some(gateway), None, summary);
            }
        }
        stuck(self.kafka, "Kafka").into_iter().for_each(|(alert, summary)| raise(alert, None, None, summary));
        for (gateway, summary) in
            self.mismatches.iter().filter(|(name, _)| retired.iter().all(|(state, _)| state.gateway != *name))
        {
            raise(AlertKind::Mismatch, Some(gateway), None, summary.clone());
        }
        let is_offline =
            |name: &GatewayId| self.gateways.iter().any(|(state, is_online)| state.gateway == *name && !is_online);
        for (alert, groups, what) in [
            (AlertKind::Gap, &self.totals.alarming, "Readings are missing from"),
            (AlertKind::LowCompleteness, &self.totals.thin, "The last hour is incomplete for"),
        ] {
            for (gateway, devices) in groups.iter().filter(|(gateway, _)| !gateway.as_ref().is_some_and(is_offline)) {
                raise(alert, gateway.as_ref(), Some(devices), format!("{what} {}", named(devices)));
            }
        }
        alerts
    }
}

/// The alert for the dispatchers' newest entry in their journal, while that is recent.
pub(super) fn dead_command(entry: &str, now: Timestamp) -> Option<Alert> {
    let (at, summary) = entry.split_once(' ')?;
    let alert = Alert {
        alert: AlertKind::DeadCommand,
        gateway: None,
        since: now,
        devices: 0,
        members: Default::default(),
        summary: summary.into(),
    };
    (now.since(at.parse().ok()?) < DEAD_COMMAND_ALARMS_FOR).then_some(alert)
}

fn stuck(trend: &Trend, place: &str) -> Option<(AlertKind, String)> {
    let (then, now) = trend.overdue()?;
    let (depth, period, oldest) = (now.depth, words(CONVERGE_WITHIN.as_secs()), words(now.oldest.as_secs()));
    if now.depth >= then.depth {
        Some((AlertKind::BacklogNotConverging, format!("{depth} records wait at {place}, no fewer than {period} ago")))
    } else {
        let summary = format!("The backlog at {place} is shrinking, but its oldest record has waited {oldest}");
        // Any slow drain gets older at first. Only one whose oldest record does not move ages as fast as the clock.
        let is_stuck = now.oldest.saturating_sub(then.oldest) >= now.at.since(then.at).mul_f64(0.95);
        is_stuck.then_some((AlertKind::OldestAgeRising, summary))
    }
}

fn words(seconds: u64) -> impl std::fmt::Display {
    humantime::format_duration(Duration::from_secs(seconds))
}

fn named(devices: &[DeviceId]) -> String {
    let more = devices.len().checked_sub(NAMED_MAX).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    format!("{}{}", devices.iter().take(NAMED_MAX).format(", "), more.unwrap_or_default())
}

/// When an alert was last posted, and with which devices.
type Posted = (Timestamp, Arc<[DeviceId]>);

/// The conditions that hold.
#[derive(Default)]
pub(super) struct Alerts(BTreeMap<(AlertKind, Option<GatewayId>), (Alert, Option<Posted>)>);

impl Alerts {
    pub(super) fn handle(&mut self, conditions: Vec<Alert>, now: Timestamp) -> Vec<Change> {
        let (mut earlier, mut changes) = (std::mem::take(&mut self.0), vec![]);
        for mut alert in conditions {
            let key = (alert.alert, alert.gateway.clone());
            let (since, mut posted) = earlier.remove(&key).map_or((now, None), |(old, posted)| (old.since, posted));
            alert.since = since;
            let change = match &posted {
                None => (now.since(since) >= HOLD).then(|| Change::new("firing", &alert, &[], &alert.members)),
                Some((at, told)) => (now.since(*at) >= CHANGES_APART && *told != alert.members)
                    .then(|| Change::new("changed", &alert, told, &alert.members)),
            };
            posted = change.as_ref().map(|_| (now, alert.members.clone())).or(posted);
            changes.extend(change);
            self.0.insert(key, (alert, posted));
        }
        changes.extend(
            earlier.into_values().filter_map(|(alert, posted)| Some(Change::new("resolved", &alert, &posted?.1, &[]))),
        );
        changes
    }

    pub(super) fn firing(&self) -> Vec<Alert> {
        self.0.values().filter(|(_, posted)| posted.is_some()).map(|(alert, _)| alert.clone()).collect()
    }
}

impl Change {
    fn new(status: &'static str, alert: &Alert, before: &[DeviceId], after: &[DeviceId]) -> Self {
        let only_in = |a: &[DeviceId], b: &[_]| {
            a.iter().filter(|device| b.binary_search(*device).is_err()).take(LISTED_MAX).cloned().collect()
        };
        Self { status, alert: alert.clone(), opened: only_in(after, before), closed: only_in(before, after) }
    }
}

#[cfg(test)]
mod tests {
    use gapless_wire::Heartbeat;

    use super::{super::stages::Sample, *};

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_millis(1000 * seconds)
    }

    fn kinds(totals: &Totals, is_online: bool, filling: bool, samples: &[(i64, u64, u64)]) -> Vec<AlertKind> {
        let (counts, mut figures, streams, losses, version): (_, gapless_wire::Figures, _, _, _) = Default::default();
        figures.filling = filling;
        let (epoch, uptime_ms, next_within_seconds, wants_time) = Default::default();
        let heartbeat = Heartbeat {
            epoch,
            uptime_ms,
            sent_at: at(0),
            next_within_seconds,
            wants_time,
            version,
            counts,
            figures,
            streams,
            losses,
        };
        let (gateway, mut trend): (GatewayId, _) = ("north".parse().unwrap(), Trend::default());
        for (seconds, depth, oldest) in samples {
            trend.add(Sample { at: at(*seconds), depth: *depth, oldest: Duration::from_secs(*oldest) });
        }
        let gateways =
            &[(GatewayState { gateway: gateway.clone(), received_at: at(0), heartbeat, retired_at: None }, is_online)];
        let signs = Signs {
            totals,
            gateways,
            spools: &[(gateway, trend)].into(),
            kafka: &Trend::default(),
            mismatches: vec![],
            disk_days_left: None,
        };
        signs.alerts(at(0)).iter().map(|alert| alert.alert).collect()
    }

    #[test]
    fn offline_gateway_is_one_alert_whatever_its_devices_lack() {
        let group =
            BTreeMap::from([(Some("north".parse().unwrap()), vec!["a".parse().unwrap(), "b".parse().unwrap()])]);
        let totals = Totals { alarming: group.clone(), thin: group, ..Totals::default() };
        assert_eq!(kinds(&totals, false, true, &[(0, 5, 20), (300, 9, 320)]), [AlertKind::GatewaySilent]);
        assert_eq!(
            kinds(&totals, true, true, &[]),
            [AlertKind::SpoolFilling, AlertKind::Gap, AlertKind::LowCompleteness]
        );
    }

    #[test]
    fn backlog_alerts_only_when_it_has_had_its_time_and_is_stuck() {
        let of = |samples: &[_]| kinds(&Totals::default(), true, false, samples);
        assert_eq!(of(&[(0, 100, 20), (300, 100, 60)]), [AlertKind::BacklogNotConverging]);
        assert_eq!(of(&[(0, 100, 20), (300, 1, 320)]), [AlertKind::OldestAgeRising]);
        assert_eq!(of(&[(0, 100, 500), (300, 60, 600)]), []);
        assert_eq!(of(&[(0, 100, 20), (299, 900, 319)]), []);
        assert_eq!(of(&[(0, 100, 20), (150, 3, 0), (300, 900, 30)]), []);
    }

    #[test]
    fn alert_is_posted_after_its_hold_when_its_devices_change_and_when_it_ends() {
        let condition = |names: &str| {
            let members = names.chars().map(|name| name.to_string().parse().unwrap()).collect();
            Alert { alert: AlertKind::Gap, gateway: None, since: at(0), devices: 1, summary: String::new(), members }
        };
        let mut alerts = Alerts::default();
        let steps = [
            (0, "a"),
            (5, ""),
            (10, "a"),
            (24, "a"),
            (25, "a"),
            (40, "ab"),
            (85, "ab"),
            (200, "ab"),
            (201, ""),
            (202, ""),
        ];
        let told = steps.map(|(seconds, names)| {
            let changes =
                alerts.handle((!names.is_empty()).then(|| condition(names)).into_iter().collect(), at(seconds));
            changes
                .iter()
                .map(|c| format!("{} +{} -{}", c.status, c.opened.iter().join(""), c.closed.iter().join("")))
                .join("")
        });
        assert_eq!(told, ["", "", "", "", "firing +a -", "", "changed +b -", "", "resolved + -ab", ""]);
    }
}
