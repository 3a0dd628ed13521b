//! A plain MQTT device. It publishes at QoS 1, forgets a message on its PUBACK, and sends the rest again when it
//! reconnects. It runs every command that reaches it, so only the centre keeps one from running twice.

use std::{collections::BTreeMap, num::NonZeroU16, sync::Arc, time::Duration};

use gapless_mqtt::{Packet, Publish};
use gapless_wire::topic::Channel;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::MissedTickBehavior};

use crate::{
    journal::{self, Event},
    model::Model,
    plant::{METER, METER_SOURCE, name},
    world::{
        clock::Outage,
        network::{Heard, Line, Network},
    },
};

const WINDOW: usize = 8;
const HEARTBEAT_EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Meter {
    pub(crate) cut: Outage,
    /// Tells it that there are new samples.
    pub(crate) bell: Notify,
    pub(crate) acknowledged: Mutex<usize>,
}

impl Meter {
    pub(crate) async fn run(self: Arc<Self>, network: Arc<Network>, model: Arc<Model>) {
        let mut line = Line::new(network, name(METER), self.cut.clone(), false);
        let (mut unacknowledged, mut position, mut is_up) = (BTreeMap::<NonZeroU16, (usize, Publish)>::new(), 0, false);
        let mut heartbeats = tokio::time::interval(HEARTBEAT_EVERY);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            for (index, sample) in
                model.feed(METER_SOURCE, position, usize::from(is_up) * (WINDOW - unacknowledged.len()))
            {
                position += 1;
                let id = NonZeroU16::new(position as u16).unwrap();
                let publish = gapless_mqtt::publish("gapless/readings".into(), sample.payload(index).into(), Some(id));
                line.send(Packet::Publish(publish.clone().into()));
                unacknowledged.insert(id, (index, Publish { dup: true, ..publish }));
            }
            let heard = tokio::select! {
                biased;
                heard = line.next() => heard,
                () = self.bell.notified() => continue,
                _ = heartbeats.tick(), if is_up => {
                    line.send(reply("{}".into()));
                    continue;
                }
            };
            match heard {
                Heard::Up => {
                    is_up = true;
                    heartbeats.reset_immediately();
                    for (index, publish) in unacknowledged.values() {
                        journal::note(Event::PlainMessageResent, index);
                        line.send(Packet::Publish(publish.clone().into()));
                    }
                }
                Heard::Down => is_up = false,
                Heard::Packet(Packet::PublishAck(ack)) => {
                    model.handle_puback(unacknowledged.remove(&ack.packet_id).expect("a PUBACK is owed").0);
                    *self.acknowledged.lock() += 1;
                }
                Heard::Packet(Packet::Publish(publish)) => line.send(obey(&publish.payload, &model)),
                Heard::Packet(_) => {}
            }
        }
    }
}

/// Runs a command, or answers a ping.
fn obey(payload: &[u8], model: &Model) -> Packet {
    let message: serde_json::Value = serde_json::from_slice(payload).unwrap();
    let Some(id) = message["id"].as_str() else { return reply("{}".into()) };
    journal::note(Event::PlainCommandRan, id);
    model.handle_run((id.parse().unwrap(), 0));
    reply(format!(r#"{{"id":"{id}","state":"executed"}}"#))
}

fn reply(json: String) -> Packet {
    Packet::Publish(gapless_mqtt::publish(Channel::Reply.of(&name(METER)).into(), json.into(), None).into())
}
