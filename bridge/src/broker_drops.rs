//! Mosquitto drops messages that it has acknowledged once a subscriber's queue is full, and says so only in `$SYS`.
//! The count is read on a connection of its own, since on the full one it would be dropped too.

use std::time::Duration;

use gapless_mqtt::{Client, ClientOptions, Error, Packet, QoS};
use tracing::{debug, warn};

/// Where Mosquitto gives the count.
pub const TOPIC: &str = "$SYS/broker/publish/messages/dropped";
const PAUSE: Duration = Duration::from_secs(5);

/// Runs until the broker refuses the subscription, or for ever.
pub(crate) async fn watch(main: ClientOptions) {
    let options = ClientOptions { client_id: format!("{}-watch", main.client_id), persistent: false, ..main };
    let mut known = 0;
    loop {
        if let Ok(client) = Client::connect(&options).await {
            let Err(error) = follow(client, &mut known).await;
            debug!(%error, "lost the broker's count of dropped messages");
            if matches!(&error, Error::Refused(what) if what.contains(TOPIC)) {
                return;
            }
        }
        tokio::time::sleep(PAUSE).await;
    }
}

async fn follow(mut client: Client, known: &mut u64) -> Result<std::convert::Infallible, Error> {
    client.subscribe(&[TOPIC.into()], QoS::AtMostOnce)?;
    loop {
        client.exchange(true).await?;
        while let Some(packet) = client.next_packet()? {
            let Packet::Publish(publish) = packet else { continue };
            let Ok(total) = String::from_utf8_lossy(&publish.payload).trim().parse::<u64>() else { continue };
            // A count that has gone down is a broker that has restarted.
            let dropped = total.checked_sub(std::mem::replace(known, total)).unwrap_or(total);
            metrics::counter!("gapless_broker_dropped_messages_total").increment(dropped);
            if dropped > 0 {
                warn!(
                    dropped,
                    total,
                    "the broker has dropped messages, for us or for another client; raise its max_queued_messages"
                );
            }
        }
    }
}
