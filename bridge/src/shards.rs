//! Shares a broker's topics among bridges.
//! - A session belongs to a shard and not to a process, so the broker queues for a shard while it changes hands.
//! - No topic is in two shards, so each message is taken once, and one topic's messages stay in order.
//! - The first shard also takes what gateways send.

use gapless_decode::Decoder;
use gapless_mqtt::{ClientOptions, filter};
use gapless_wire::topic::UPLINK_FILTER;
use itertools::Itertools;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    Onward, broker_drops,
    subscriber::{Subscription, filters, keep},
};

/// A `[[mqtt.shard]]` of the configuration.
#[derive(Clone, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shard {
    /// Ends its client id.
    pub name: String,
    /// Its topic filters.
    pub subscribe: Vec<String>,
}

/// Every shard, checked, and those that this process holds.
pub struct Shards {
    all: Vec<Shard>,
    held: Vec<String>,
}

impl Shards {
    /// With none `held`, it holds them all.
    pub fn new(all: Vec<Shard>, held: Vec<String>, decoder: &Decoder) -> Result<Self, String> {
        let names = || all.iter().map(|shard| &shard.name);
        if let Some(unknown) = held.iter().find(|name| !names().contains(name)) {
            return Err(format!(
                "no [[mqtt.shard]] is named {unknown:?}; the configuration has [{}]",
                names().join(", ")
            ));
        }
        if let Some(twice) = names().duplicates().next() {
            return Err(format!("two shards are named {twice:?}, and would keep taking each other's session"));
        }
        for Shard { name, subscribe } in &all {
            if name.is_empty() || subscribe.is_empty() {
                return Err(format!("the shard {name:?} needs a name, and a topic filter in `subscribe`"));
            }
            filters(subscribe.clone(), decoder)?;
        }
        for (index, one) in all.iter().enumerate() {
            let later = all[index + 1..].iter().flat_map(|other| other.subscribe.iter().map(move |b| (other, b)));
            let overlap = |a: &String, b: &String| filter::disjoint(&[a.clone(), b.clone()]).len() == 1;
            if let Some((a, (other, b))) =
                one.subscribe.iter().cartesian_product(later).find(|(a, (_, b))| overlap(a, b))
            {
                return Err(format!(
                    "{a} in the shard {} overlaps {b} in {}, so a message with no time would be stored twice",
                    one.name, other.name
                ));
            }
        }
        let held = if held.is_empty() { names().cloned().collect() } else { held };
        Ok(Self { all, held })
    }

    /// As [`subscribe`](crate::subscribe), with a session for each shard that is held.
    pub async fn subscribe(self, options: ClientOptions, onward: Onward, stop: CancellationToken) {
        let mut subscriptions = vec![];
        for (index, Shard { name, subscribe: mut filters }) in self.all.into_iter().enumerate() {
            // Every bridge reports every shard, so that one which nobody holds shows.
            let subscribed = metrics::gauge!("gapless_shard_subscribed", "shard" => name.clone());
            subscribed.set(0);
            if self.held.contains(&name) {
                filters.extend((index == 0).then(|| UPLINK_FILTER.into()));
                let options = ClientOptions { client_id: format!("{}-{name}", options.client_id), ..options.clone() };
                subscriptions.push(Subscription { options, filters, subscribed });
            }
        }
        let watch = |first: &Subscription| tokio::spawn(broker_drops::watch(first.options.clone()));
        let _watch = subscriptions.first().map(watch).map(AbortOnDropHandle::new);
        let tasks = subscriptions.into_iter().map(|subscription| keep(subscription, onward.clone(), stop.clone()));
        tasks.collect::<tokio::task::JoinSet<_>>().join_all().await;
    }
}
