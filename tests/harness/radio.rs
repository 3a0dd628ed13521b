//! A real node behind a UDP socket, on a link that loses and delays in real time.

use std::time::{Duration, Instant};

use gapless_frames::node::{Node, Settings};
use gapless_hub::simulation::{Board, Pipe};
use tokio::net::UdpSocket;

/// The node, its host, and its way to an edge on this machine.
pub struct Radio {
    /// The node.
    pub node: Box<Node<'static, 16, 4096>>,
    /// Its host, which has the way up.
    pub board: Board,
    down: Pipe,
    socket: UdpSocket,
    started: Instant,
}

impl Radio {
    /// For an edge on this port.
    pub async fn new(settings: Settings<'static>, port: u16, up: Pipe, down: Pipe) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.expect("a free port");
        socket.connect(("127.0.0.1", port)).await.expect("loopback");
        let node = Box::new(Node::new(settings, fastrand::u64(..)).expect("the settings are sound"));
        Self { node, board: Board::new(up), down, socket, started: Instant::now() }
    }

    /// Carries frames until the test passes.
    pub async fn run_until(&mut self, mut is_done: impl FnMut(&Self) -> bool) {
        let mut datagram = [0; 2048];
        while !is_done(self) {
            let now = self.started.elapsed();
            self.board.now = now;
            while let Some(frame) = self.down.pop(now) {
                self.node.receive_datagram(&frame, &mut self.board);
            }
            let node_at = Duration::from_millis(self.node.poll(&mut self.board));
            while let Some(frame) = self.board.up.pop(now) {
                self.socket.send(&frame).await.ok();
            }
            let pause = node_at.min(self.down.next_at()).min(self.board.up.next_at()).saturating_sub(now);
            let heard = tokio::time::timeout(pause.min(Duration::from_millis(100)), self.socket.recv(&mut datagram));
            if let Ok(Ok(length)) = heard.await {
                self.down.push(&datagram[..length], self.started.elapsed());
            }
        }
    }
}
