//! A serial port: raw, 8 data bits, no parity, one stop bit and no flow control. One that is away is tried for ever.

use std::{
    io,
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use gapless_service::{health, retry::Pauses};
use rustix::{
    fs::{FlockOperation, Mode, OFlags},
    termios::{self, ControlModes, InputModes, OptionalActions},
};
use serde::Deserialize;
use tokio::{net::unix::pipe, sync::mpsc};

use super::links::{Event, carry};
use crate::sources::enrol;

/// A `[[frames.serial]]` table.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Port {
    path: PathBuf,
    baud: NonZeroU32,
}

impl Port {
    pub(super) fn serve(self, directory: &Path, events: mpsc::Sender<Event>) -> impl Future<Output = ()> + use<> {
        let (path, part) = (directory.join(&self.path), enrol(format!("serial {}", self.path.display())));
        async move {
            let mut pauses = Pauses::default();
            loop {
                let opened_at = Instant::now();
                let error = match open(&path, self.baud) {
                    Ok((reader, writer)) => {
                        health::works(part);
                        carry(reader, writer, Duration::MAX, &events).await
                    }
                    Err(error) => error,
                };
                health::fails(part, error);
                pauses.wait(opened_at.elapsed()).await;
            }
        }
    }
}

fn open(path: &Path, baud: NonZeroU32) -> io::Result<(pipe::Receiver, pipe::Sender)> {
    let port =
        rustix::fs::open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    rustix::fs::flock(&port, FlockOperation::NonBlockingLockExclusive)
        .map_err(|_| io::Error::other("another program, or another table, has it"))?;
    let mut line =
        termios::tcgetattr(&port).map_err(|error| io::Error::other(format!("it is no serial port: {error}")))?;
    line.make_raw();
    line.set_speed(baud.get())?;
    line.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
    line.control_modes -= ControlModes::CSTOPB | ControlModes::CRTSCTS;
    line.input_modes -= InputModes::IXOFF;
    termios::tcsetattr(&port, OptionalActions::Now, &line)?;
    // A pipe's ends are how tokio drives any file that can be polled.
    Ok((pipe::Receiver::from_owned_fd_unchecked(port.try_clone()?)?, pipe::Sender::from_owned_fd_unchecked(port)?))
}
