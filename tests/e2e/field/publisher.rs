//! The QoS 1 client of `gapless simulate` and `gapless doctor`. Gateways send at QoS 0, and wait for no PUBACK.

use std::num::NonZeroU16;

use gapless_mqtt::{Connection, Packet, Publish, packets::ConnectAck};
use gapless_tests::{PATIENCE, publisher};
use tokio::{net::TcpStream, task::JoinHandle, time::timeout};

use super::faults::{ScriptedBroker, acknowledgement};

const MESSAGES: u8 = 8;
const WINDOW: u16 = 4;

/// Gives how many were acknowledged. Each message is its own number.
fn send_all(broker: &ScriptedBroker) -> JoinHandle<u64> {
    let url = broker.url.clone();
    tokio::spawn(async move {
        let mut publisher = publisher(&url, WINDOW).await;
        for number in 0..MESSAGES {
            publisher.publish("numbers", vec![number]).await;
        }
        publisher.flush().await;
        publisher.acknowledged()
    })
}

/// Answers pings, and acknowledges the messages that `is_answered` picks, until the client hangs up. Gives all that came.
async fn serve(mut connection: Connection<TcpStream>, is_answered: impl Fn(u8) -> bool) -> Vec<u8> {
    let mut numbers = vec![];
    let serving = async {
        while let Ok(packet) = connection.receive(PATIENCE).await {
            match packet {
                Packet::PingRequest => connection.queue(Packet::PingResponse).unwrap(),
                Packet::Publish(publish) => {
                    numbers.push(publish.payload[0]);
                    if is_answered(publish.payload[0]) {
                        connection.queue(acknowledgement(publish.packet_id.unwrap())).unwrap();
                    }
                }
                other => panic!("{other:?}"),
            }
        }
    };
    timeout(PATIENCE, serving).await.expect("the client finishes or gives the connection up");
    numbers
}

#[tokio::test(flavor = "multi_thread")]
async fn publisher_leaves_a_broker_that_answers_pings_and_withholds_an_acknowledgement() {
    let broker = ScriptedBroker::start().await;
    let sending = send_all(&broker);
    let first = broker.accept(ConnectAck { server_keepalive_sec: Some(1), ..Default::default() }).await;
    serve(first, |number| number != 1).await;
    let resent = serve(broker.accept(ConnectAck::default()).await, |_| true).await;
    assert!(resent.contains(&1), "{resent:?}");
    assert_eq!(sending.await.unwrap(), u64::from(MESSAGES));
}

#[tokio::test(flavor = "multi_thread")]
async fn publisher_resumes_after_acknowledgements_out_of_order_and_a_broker_that_returns_with_a_smaller_window() {
    let broker = ScriptedBroker::start().await;
    let sending = send_all(&broker);
    let (mut first, mut window) = (broker.accept(ConnectAck::default()).await, Vec::<Box<Publish>>::new());
    while window.len() < WINDOW.into() {
        if let Packet::Publish(publish) = first.receive(PATIENCE).await.unwrap() {
            window.push(publish);
        }
    }
    window[1..].iter().rev().for_each(|publish| first.queue(acknowledgement(publish.packet_id.unwrap())).unwrap());
    first.close().await;

    let second = broker.accept(ConnectAck { receive_max: NonZeroU16::MIN, ..Default::default() }).await;
    assert_eq!(serve(second, |_| true).await, [0, 4, 5, 6, 7]);
    assert_eq!(sending.await.unwrap(), u64::from(MESSAGES));
}
