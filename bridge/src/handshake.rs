//! A connection until it has said who it is. Until then it holds little memory, and not for long.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use gapless_mqtt::{
    Connection, Error, Packet,
    packets::{self, ConnectAckReason},
};
use gapless_security::tls::Stream;
use tokio::{
    net::TcpStream,
    time::{Instant, sleep_until},
};

use crate::{
    access::{Gate, Principal},
    session::{Fault, broken},
};

/// While others wait for its place, a handshake gets only this long.
const WHEN_CROWDED: Duration = Duration::from_secs(3);
const CROWD_INTERVAL: Duration = Duration::from_millis(250);

/// A client that may come in, and has yet to be told.
pub(crate) struct Admitted {
    pub(crate) connection: Connection<Stream>,
    pub(crate) connect: Box<packets::Connect>,
    /// `None` where the listener is open.
    pub(crate) principal: Option<Arc<Principal>>,
}

/// `None` for one that only hangs up, as a load balancer's check does.
pub(crate) async fn admit(stream: TcpStream, gate: &Gate, crowded: &AtomicBool) -> Result<Option<Admitted>, Fault> {
    let out_of_time = async {
        let deadline = Instant::now() + gate.settings.handshake();
        sleep_until(deadline.min(Instant::now() + WHEN_CROWDED)).await;
        while Instant::now() < deadline && !crowded.load(Relaxed) {
            sleep_until(deadline.min(Instant::now() + CROWD_INTERVAL)).await;
        }
    };
    tokio::select! {
        biased;
        greeted = greet(stream, gate) => match greeted {
            Err(Fault::Mqtt(Error::Closed)) => Ok(None),
            greeted => greeted.map(Some),
        },
        () = out_of_time => {
            Gate::count_refusal("handshake");
            Err(broken("no CONNECT came in time"))
        }
    }
}

async fn greet(stream: TcpStream, gate: &Gate) -> Result<Admitted, Fault> {
    let (stream, certificate) = gate.secure(stream).await.map_err(Error::from)?;
    let mut connection = Connection::new(stream, None);
    let Packet::Connect(connect) = connection.receive(Duration::MAX).await? else {
        return Err(broken("the first packet is not CONNECT"));
    };
    if connect.auth_method.is_some() {
        refuse(connection, ConnectAckReason::BadAuthenticationMethod).await;
        return Err(broken("enhanced authentication is not supported"));
    }
    match gate.admit(certificate.as_ref(), connect.username.as_deref().zip(connect.password.as_deref())) {
        Ok(principal) => Ok(Admitted { connection, connect, principal }),
        Err(denied) => {
            refuse(connection, ConnectAckReason::NotAuthorized).await;
            Err(denied.into())
        }
    }
}

/// Answers CONNECT with a refusal, and hangs up.
pub(crate) async fn refuse(mut connection: Connection<Stream>, reason_code: ConnectAckReason) {
    connection.queue(Packet::ConnectAck(Box::new(packets::ConnectAck { reason_code, ..Default::default() }))).ok();
    connection.close().await;
}
