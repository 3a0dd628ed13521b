//! What the audit knows besides the summaries: what has arrived, and what gateways say they have sent.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use gapless_decode::Entry;
use gapless_model::{DeviceId, GatewayId, Timestamp};
use gapless_store::{Changes, Corrections, Cursor, GatewayState, Mark, Result, Retraction, Store, unseal};
use itertools::Itertools;

use crate::{
    gaps::{Arrivals, Evidence, Route, Told, Verdict, is_backlogged, is_silent},
    summary::{Dirty, Timing},
};

/// A longer topic is not searched for devices' names.
const TOPIC_LEVELS_MAX: usize = 12;

/// The store has all that reached the centre by this time. A consumer group that has been given up holds nothing back.
pub(crate) fn complete_to(marks: &[Mark]) -> Option<Timestamp> {
    marks.iter().map(|mark| (&mark.group, mark.complete_to)).into_grouping_map().min().into_values().max()
}

#[derive(Default)]
pub(crate) struct Knowledge {
    pub(crate) as_of: Option<Timestamp>,
    pub(crate) devices: BTreeSet<DeviceId>,
    pub(crate) gateways: BTreeMap<GatewayId, GatewayState>,
    pub(crate) arrivals: HashMap<DeviceId, Arrivals>,
    pub(crate) corrections: Corrections,
    told: HashMap<DeviceId, BTreeMap<GatewayId, Told>>,
}

/// The gateways' and the operators' latest words. Details are there for those that have spoken since they were last read.
pub(crate) struct Heard(Vec<(GatewayState, BTreeMap<DeviceId, Told>)>, Corrections);

impl Heard {
    pub(crate) async fn read(store: &dyn Store, known: &BTreeMap<GatewayId, Timestamp>) -> Result<Self> {
        let mut heard = vec![];
        for state in store.gateways().await? {
            let mut told = BTreeMap::<_, Told>::new();
            if known.get(&state.gateway) != Some(&state.received_at) {
                for (stream, at) in store.streams(&state.gateway).await? {
                    told.entry(stream.device.clone()).or_default().streams.push((stream, at));
                }
                for loss in store.losses(&state.gateway).await? {
                    loss.device
                        .clone()
                        .into_iter()
                        .for_each(|device| told.entry(device).or_default().losses.push(loss.clone()));
                }
            }
            heard.push((state, told));
        }
        Ok(Self(heard, store.corrections().await?))
    }
}

impl Knowledge {
    pub(crate) async fn load(store: &dyn Store) -> Result<Self> {
        let arrivals = store.arrivals().await?.into_iter().map(|(device, body)| Ok((device, unseal(&body)?)));
        let arrivals: HashMap<_, _> = arrivals.collect::<Result<_>>()?;
        let devices = store.devices().await?.into_iter().chain(arrivals.keys().cloned()).collect();
        Ok(Self { devices, arrivals, ..Self::default() })
    }

    pub(crate) fn heard_at(&self) -> BTreeMap<GatewayId, Timestamp> {
        self.gateways.iter().map(|(name, state)| (name.clone(), state.received_at)).collect()
    }

    /// Takes in all but the changes' hours. Returns the devices whose arrivals have changed.
    pub(crate) fn add_arrivals(&mut self, changes: &Changes) -> BTreeSet<DeviceId> {
        let mut changed = BTreeSet::new();
        for (device, _) in changes.hours.keys() {
            if !self.devices.contains(device) {
                self.devices.insert(device.clone());
            }
        }
        for ((device, gateway, epoch), arrived) in &changes.numbered {
            self.arrivals.entry(device.clone()).or_default().add_numbers(gateway.clone(), *epoch, arrived.clone());
            changed.insert(device.clone());
        }
        self.devices.extend(changed.iter().cloned());
        for ((topic, _), times) in &changes.refusals {
            if let Some(device) = self.named_in(topic) {
                self.arrivals.entry(device.clone()).or_default().add_refusal(*times);
                changed.insert(device);
            }
        }
        changed
    }

    /// The known device with the longest name that is some of the topic's levels in a row.
    fn named_in(&self, topic: &str) -> Option<DeviceId> {
        let levels = topic.split('/').take(TOPIC_LEVELS_MAX).collect_vec();
        let runs = (1..=levels.len()).rev().flat_map(|length| levels.windows(length).rev());
        runs.filter_map(|run| run.join("/").parse().ok()).find(|device| self.devices.contains(device))
    }

    /// Returns the devices whose verdicts this may change.
    pub(crate) fn add_heard(
        &mut self,
        Heard(heard, corrections): Heard,
        as_of: Option<Timestamp>,
    ) -> BTreeSet<DeviceId> {
        let (mut changed, mut turned) = (BTreeSet::new(), BTreeSet::new());
        let standing = |state: &GatewayState, as_of| (is_silent(state, as_of), is_backlogged(state), state.retired_at);
        for (state, told) in heard {
            for (device, told) in told {
                let known = self.told.entry(device.clone()).or_default().entry(state.gateway.clone()).or_default();
                if *known != told {
                    *known = told;
                    changed.insert(device);
                }
            }
            if self.gateways.get(&state.gateway).map(|old| standing(old, self.as_of)) != Some(standing(&state, as_of)) {
                turned.insert(state.gateway.clone());
            }
            self.gateways.insert(state.gateway.clone(), state);
        }
        self.devices.extend(changed.iter().cloned());
        if !turned.is_empty() {
            let behind =
                self.devices.iter().filter(|device| self.gateways_of(device).any(|name| turned.contains(name)));
            changed.extend(behind.cloned());
        }
        let corrected = corrections.retractions.iter().filter(|(device, all)| self.corrections.of(device) != *all);
        changed.extend(corrected.map(|(device, _)| device.clone()));
        (self.as_of, self.corrections) = (as_of, corrections);
        changed
    }

    /// It may name one twice. An import is no gateway, since it sends no heartbeats.
    fn gateways_of(&self, device: &DeviceId) -> impl Iterator<Item = &GatewayId> {
        let told = self.told.get(device).into_iter().flat_map(BTreeMap::keys);
        let arrived = self.arrivals.get(device).into_iter().flat_map(Arrivals::gateways);
        told.chain(arrived).filter(|name| self.gateways.contains_key(*name))
    }

    /// The device's present name is the last of `names`.
    pub(crate) fn weigh(
        &self,
        names: &[DeviceId],
        hours: &[Timing],
        reaches_present: bool,
        entry: Option<&Entry>,
        retractions: &[Retraction],
        kept_from: Timestamp,
    ) -> Verdict {
        let (no_word, none_arrived) = (Told::default(), Arrivals::default());
        let routes = names.iter().flat_map(|name| self.gateways_of(name).unique().map(move |gateway| (name, gateway)));
        let routes = routes.map(|(name, gateway)| Route {
            name,
            gateway: &self.gateways[gateway],
            told: self.told.get(name).and_then(|told| told.get(gateway)).unwrap_or(&no_word),
            arrivals: self.arrivals.get(name).unwrap_or(&none_arrived),
        });
        let routes = routes.sorted_by_key(|route| route.gateway.received_at).collect();
        let (device, arrivals) =
            (&names[names.len() - 1], names.iter().filter_map(|name| self.arrivals.get(name)).collect());
        Evidence { device, hours, reaches_present, entry, retractions, arrivals, routes, as_of: self.as_of, kept_from }
            .weigh()
    }
}

/// The changes' hours, by device.
pub(crate) fn dirty_hours(changes: &Changes) -> BTreeMap<DeviceId, Dirty> {
    let mut dirty = BTreeMap::<_, Dirty>::new();
    for ((device, hour), times) in &changes.hours {
        dirty.entry(device.clone()).or_default().insert(*hour, *times);
    }
    dirty
}

/// Adds the changes past the cursor, and says whether that was all of them or they reached the limit.
pub(crate) async fn read_changes(
    store: &dyn Store,
    cursor: &mut Cursor,
    changes: &mut Changes,
    entries_max: usize,
) -> Result<bool> {
    while changes.len() < entries_max {
        let (more, is_all) = store.changes(cursor).await?;
        changes.merge(more);
        if is_all {
            return Ok(true);
        }
    }
    Ok(false)
}
