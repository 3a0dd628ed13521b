//! Takes each downlink message to the connection on which its gateway was last heard.
//! - Offering never waits. A connection that does not keep up loses its own messages and delays nobody else's.
//! - A message for a gateway that is not here is another bridge's, or will be asked for again.
//! - A message that names a bridge must not arrive twice, so that bridge alone passes it on, and only once.

use std::{future::pending, sync::Arc};

use gapless_model::{Digest, Downlink, Downward, GatewayId};
use gapless_mqtt::Publish;
use gapless_service::{Budget, Share};
use gapless_wire::topic;
use metrics::counter;
use moka::{policy::EvictionPolicy, sync::Cache};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Past this, the gateway that has been quiet longest is forgotten until it speaks again.
const ROUTES_MAX: u64 = 200_000;
/// A connection takes no more downlink while this much is unsent, so that the excess meets its outlet's limit.
pub(crate) const UNSENT_BYTES_MAX: usize = 256 << 10;
const PREFIX: &str = "gapless/downlink/";

#[derive(Clone)]
struct Route {
    queue: UnboundedSender<(Downward, Share)>,
    budget: Budget,
}

/// The downlink's end at one bridge. Clones share their routes.
#[derive(Clone)]
pub struct Switchboard {
    /// This bridge's, drawn at its start.
    pub(crate) name: Arc<str>,
    routes: Cache<GatewayId, Route>,
    /// Kafka repeats a record whose acknowledgement was lost.
    passed: Cache<Digest, ()>,
}

impl Default for Switchboard {
    fn default() -> Self {
        Self {
            name: format!("{:016x}", fastrand::u64(..)).into(),
            routes: Cache::builder().eviction_policy(EvictionPolicy::lru()).max_capacity(ROUTES_MAX).build(),
            passed: Cache::builder().eviction_policy(EvictionPolicy::lru()).max_capacity(ROUTES_MAX).build(),
        }
    }
}

impl Downlink for Switchboard {
    fn offer(&self, mut message: Downward) {
        if let (topic, Some(bridge)) = topic::split_via(&message.topic) {
            if *bridge != *self.name || !self.passed.entry(Digest::of(&message.payload)).or_insert(()).is_fresh() {
                return;
            }
            message.topic = topic.into();
        }
        let gateway = message.topic.strip_prefix(PREFIX).and_then(|rest| rest.split('/').next()?.parse().ok());
        let Some(Route { queue, budget }) = gateway.and_then(|gateway: GatewayId| self.routes.get(&gateway)) else {
            return;
        };
        match budget.try_take(size_of::<Downward>() + message.topic.len() + message.payload.len()) {
            Some(share) => drop(queue.send((message, share))),
            None => counter!("gapless_downlink_dropped_total", "at" => "bridge").increment(1),
        }
    }
}

/// One connection's downlink. It costs nothing until a gateway is heard on it.
pub(crate) struct Outlet {
    bytes_max: u32,
    open: Option<(Route, UnboundedReceiver<(Downward, Share)>)>,
}

impl Outlet {
    pub(crate) fn new(bytes_max: u32) -> Self {
        Self { bytes_max, open: None }
    }

    /// From now on the gateway's messages come here.
    pub(crate) fn claim(&mut self, switchboard: &Switchboard, gateway: &GatewayId) {
        let (route, _) = self.open.get_or_insert_with(|| {
            let (queue, queued) = unbounded_channel();
            (Route { queue, budget: Budget::new(self.bytes_max) }, queued)
        });
        if !switchboard.routes.get(gateway).is_some_and(|known| known.queue.same_channel(&route.queue)) {
            switchboard.routes.insert(gateway.clone(), route.clone());
        }
    }

    /// The next message, at QoS 0. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Publish {
        let Some((_, queued)) = &mut self.open else { return pending().await };
        let (Downward { topic, payload }, _) = queued.recv().await.expect("the outlet holds a sender itself");
        counter!("gapless_downlink_messages_total").increment(1);
        gapless_mqtt::publish(topic.into(), payload.into(), None)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn offer(switchboard: &Switchboard, gateway: &str, byte: u8) {
        switchboard.offer(Downward { topic: format!("{PREFIX}{gateway}/receipt"), payload: vec![byte; 1000] });
    }

    fn waiting(outlet: &mut Outlet) -> Vec<u8> {
        std::iter::from_fn(|| Some(outlet.next().now_or_never()?.payload[0])).collect()
    }

    #[test]
    fn message_goes_only_to_where_its_gateway_was_last_heard() {
        let (switchboard, gateway) = (Switchboard::default(), "north".parse().unwrap());
        let [mut old, mut new] = [Outlet::new(1 << 20), Outlet::new(1 << 20)];
        old.claim(&switchboard, &gateway);
        offer(&switchboard, "north", 1);
        new.claim(&switchboard, &gateway);
        offer(&switchboard, "north", 2);
        offer(&switchboard, "northeast", 3);
        assert_eq!((waiting(&mut old), waiting(&mut new)), (vec![1], vec![2]));
    }

    #[test]
    fn message_that_names_a_bridge_passes_only_that_one_and_only_once() {
        let (bridges, mut outlet) = ([Switchboard::default(), Switchboard::default()], Outlet::new(1 << 20));
        let topic = topic::via(&format!("{PREFIX}lamp/command"), &bridges[1].name);
        for bridge in bridges.iter().chain(&bridges) {
            outlet.claim(bridge, &"lamp".parse().unwrap());
            bridge.offer(Downward { topic: topic.clone(), payload: vec![1] });
        }
        assert_eq!(waiting(&mut outlet), [1]);
    }

    #[test]
    fn stuck_connection_holds_only_its_limit_and_delays_no_other() {
        let switchboard = Switchboard::default();
        let [mut stuck, mut other] = [Outlet::new(3500), Outlet::new(3500)];
        stuck.claim(&switchboard, &"stuck".parse().unwrap());
        other.claim(&switchboard, &"other".parse().unwrap());
        (0..100).for_each(|byte| offer(&switchboard, "stuck", byte));
        offer(&switchboard, "other", 200);
        assert_eq!((waiting(&mut stuck), waiting(&mut other)), (vec![0, 1, 2], vec![200]));
        offer(&switchboard, "stuck", 101);
        assert_eq!(waiting(&mut stuck), [101]);
    }
}
