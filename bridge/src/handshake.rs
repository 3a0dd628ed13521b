//! A connection until it has said who it is. Until then it holds little memory, and not for long.

use std::{
    io,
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
use gapless_security::Certificate;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::{Instant, sleep_until},
};

use crate::{
    access::{Gate, Principal},
    session::{Fault, broken},
};

/// While others wait for its place, a handshake gets only this long.
const WHEN_CROWDED: Duration = Duration::from_secs(3);
const CROWD_INTERVAL: Duration = Duration::from_millis(250);

/// Any byte stream.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

/// A stream once it is secured, with the certificate that its client showed.
pub(crate) type Secured<S> = io::Result<(S, Option<Certificate>)>;

/// A client that may come in, and has yet to be told.
pub(crate) struct Admitted<S> {
    pub(crate) connection: Connection<S>,
    pub(crate) connect: Box<packets::Connect>,
    /// `None` where the listener is open.
    pub(crate) principal: Option<Arc<Principal>>,
}

/// `None` for one that only hangs up, as a load balancer's check does.
pub(crate) async fn admit<S: Stream>(
    securing: impl Future<Output = Secured<S>>,
    gate: &Gate,
    crowded: &AtomicBool,
) -> Result<Option<Admitted<S>>, Fault> {
    let out_of_time = async {
        let deadline = Instant::now() + gate.settings.handshake();
        sleep_until(deadline.min(Instant::now() + WHEN_CROWDED)).await;
        while Instant::now() < deadline && !crowded.load(Relaxed) {
            sleep_until(deadline.min(Instant::now() + CROWD_INTERVAL)).await;
        }
    };
    tokio::select! {
        biased;
        greeted = greet(securing, gate) => match greeted {
            Err(Fault::Mqtt(Error::Closed)) => Ok(None),
            greeted => greeted.map(Some),
        },
        () = out_of_time => {
            Gate::count_refusal("handshake");
            Err(broken("no CONNECT came in time"))
        }
    }
}

async fn greet<S: Stream>(securing: impl Future<Output = Secured<S>>, gate: &Gate) -> Result<Admitted<S>, Fault> {
    let (stream, certificate) = securing.await.map_err(Error::from)?;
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
pub(crate) async fn refuse(mut connection: Connection<impl Stream>, reason_code: ConnectAckReason) {
    connection.queue(Packet::ConnectAck(Box::new(packets::ConnectAck { reason_code, ..Default::default() }))).ok();
    connection.close().await;
}
