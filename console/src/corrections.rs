//! Deleting a stretch of readings and retiring a gateway, as an operator asks for them and with who did it on record.

use gapless_audit::corrections::{self, Deletion};
use gapless_decode::Register;
use gapless_model::{DeviceId, GatewayId, Timestamp};
use gapless_store::{Retraction, Store};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, actions::Action, when};

const REASON_BYTES_MAX: usize = 2000;

/// What to delete.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    /// The device. Readings under its earlier names go too.
    #[schema(value_type = String)]
    pub device: DeviceId,
    /// From this time on.
    #[serde(deserialize_with = "when::required")]
    #[schema(value_type = String)]
    pub from: Timestamp,
    /// Up to this time, which is left out.
    #[serde(deserialize_with = "when::required")]
    #[schema(value_type = String)]
    pub to: Timestamp,
    /// Why.
    pub reason: String,
    /// Count, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
}

/// What a deletion did.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Deleted {
    /// Nothing was changed.
    pub dry_run: bool,
    /// How many readings there were. Those of one time count once.
    pub readings: u64,
    /// The first one's time.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub first: Option<Timestamp>,
    /// The last one's time.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last: Option<Timestamp>,
}

impl std::fmt::Display for Deleted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} readings", if self.dry_run { "would delete" } else { "deleted" }, self.readings)?;
        self.first.zip(self.last).map_or(Ok(()), |(first, last)| write!(f, ", from {first} to {last}"))
    }
}

impl Delete {
    /// Does it.
    pub async fn run(&self, store: &dyn Store, register: Option<&Register>, by: &str) -> Result<Deleted, Error> {
        let Self { device, from, to, reason, dry_run } = self;
        let (range, names) =
            (when::range(Some(*from), Some(*to)).map_err(Error::Wrong)?, gapless_audit::names(register, device));
        if range.is_empty() {
            return Err(Error::Wrong("the end is left out, so that range holds nothing".into()));
        }
        if reason.trim().is_empty() || reason.len() > REASON_BYTES_MAX {
            return Err(Error::Wrong(format!(
                "give a reason of up to {REASON_BYTES_MAX} bytes, for those who read the data later"
            )));
        }
        let (mut deletions, corrections) = (vec![], store.corrections().await?);
        for name in &names {
            let deletion = Deletion::plan(store, name, range.clone(), reason, by).await?;
            if let Some(hour) = deletion.cuts_expired_hour {
                return Err(Error::Wrong(format!(
                    "only a summary is left of the hour from {hour}, so delete all of that hour or none"
                )));
            }
            deletions.push(deletion);
        }
        let is_known = deletions.iter().any(Deletion::changes_anything) || !corrections.of(device).is_empty();
        if !is_known && gapless_audit::latest(store, &names).await?.is_none() {
            return Err(Error::NotFound(format!(
                "{device} has no readings; `gapless devices` lists the devices that do"
            )));
        }
        let found = || deletions.iter().map(|deletion| &deletion.retraction);
        let times = || found().filter_map(Retraction::deleted);
        let (first, last) = (times().map(|times| times.from).min(), times().map(|times| times.to).max());
        let deleted =
            Deleted { dry_run: *dry_run, readings: found().map(|retraction| retraction.readings).sum(), first, last };
        if !dry_run {
            let action = Action::begin(store, by, "delete", format!("{device} from {from} to {to} ({reason})")).await?;
            for deletion in deletions {
                deletion.carry_out(store).await?;
            }
            action.end(store, &format!("deleted {} readings", deleted.readings)).await?;
        }
        Ok(deleted)
    }
}

/// Which gateway to retire.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Retire {
    /// Its name.
    #[schema(value_type = String)]
    pub gateway: GatewayId,
    /// Why.
    #[serde(default)]
    pub reason: Option<String>,
    /// Count, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
}

/// A retired gateway's last equation: `collected` is the sum of the rest, as of its last heartbeat.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Retired {
    /// Nothing was changed.
    pub dry_run: bool,
    /// Accepted from sources.
    pub collected: u64,
    /// The centre had stored them.
    pub acknowledged: u64,
    /// The centre had refused them.
    pub quarantined: u64,
    /// Dropped or thinned by its policy.
    pub dropped: u64,
    /// Lost to damage, or never sent.
    pub lost: u64,
}

impl std::fmt::Display for Retired {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { dry_run, collected, acknowledged, quarantined, dropped, lost } = self;
        let verb = if *dry_run { "would retire it with" } else { "retired with" };
        write!(
            f,
            "{verb} collected {collected} = acknowledged {acknowledged} + quarantined {quarantined} + dropped {dropped} + lost {lost}"
        )
    }
}

impl Retire {
    /// Does it.
    pub async fn run(&self, store: &dyn Store, by: &str) -> Result<Retired, Error> {
        let Self { gateway, reason, dry_run } = self;
        let (state, is_silent) =
            corrections::gateway(store, gateway).await?.ok_or_else(|| Error::no_gateway(gateway))?;
        if !is_silent {
            return Err(Error::Wrong(format!(
                "{gateway} has yet to miss a heartbeat; stop it, and retire it once it is offline"
            )));
        }
        let counts = state.heartbeat.counts;
        let (collected, acknowledged, lost) =
            (counts.collected, counts.acknowledged, counts.lost.saturating_add(counts.waiting));
        let retired = Retired {
            dry_run: *dry_run,
            collected,
            acknowledged,
            quarantined: counts.dead,
            dropped: counts.dropped,
            lost,
        };
        if !dry_run && state.retired_at.is_none() {
            let reason =
                reason.as_ref().map(|reason| format!(" ({})", &reason[..reason.floor_char_boundary(REASON_BYTES_MAX)]));
            let action =
                Action::begin(store, by, "gateway retire", format!("{gateway}{}", reason.unwrap_or_default())).await?;
            corrections::retire(store, &state, by).await?;
            action.end(store, &retired.to_string()).await?;
        }
        Ok(retired)
    }
}
