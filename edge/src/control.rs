//! Lets a command reach the agent that has a spool, through a socket in the spool's folder, or the spool itself if
//! there is no agent. Whoever may enter the folder may ask. A request is one line of JSON, and so is its answer.

use std::{
    fs::File,
    io::{self, ErrorKind, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixListener,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::{Agent, Folder, Handle, Limits, Now, Request, Spool};

const SOCKET: &str = "control.sock";
const SOCKET_PATH_BYTES_MAX: usize = 100;
const REQUEST_BYTES_MAX: u64 = 1024;
const PATIENCE: Duration = Duration::from_secs(10);

type Answer = Result<Vec<String>, String>;

/// Asks about the spool in this folder, and gives the lines of JSON that answer.
pub fn ask(spool: &Path, request: Request) -> io::Result<Vec<String>> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Ok(mut stream) = at_socket(spool, |path| UnixStream::connect(path)) {
            stream.set_read_timeout(Some(PATIENCE))?;
            writeln!(stream, "{}", serde_json::to_string(&request)?)?;
            return serde_json::from_reader::<_, Answer>(io::BufReader::new(stream))?.map_err(io::Error::other);
        }
        match Folder::open(spool) {
            // An agent is starting or stopping.
            Err(error) if error.kind() == ErrorKind::WouldBlock && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(20));
            }
            folder => return ask_stopped(folder?, request),
        }
    }
}

fn ask_stopped(folder: Folder, request: Request) -> io::Result<Vec<String>> {
    let spool = Spool::open(Box::new(folder), Limits::default())?;
    if spool.gateway().is_none() && spool.counts().collected == 0 {
        return Err(io::Error::new(ErrorKind::NotFound, "no agent has run there: give --spool the agent's folder"));
    }
    Agent::stopped(spool, Now::read()).answer(request, Now::read())
}

/// Answers until `stop`. An agent that cannot make its socket, as on a full disk, still runs.
pub(crate) fn serve(spool: &Path, handle: Handle, stop: CancellationToken) {
    let path = spool.join(SOCKET);
    std::fs::remove_file(&path).ok();
    let listener = match at_socket(spool, |path| UnixListener::bind(path)) {
        Ok(listener) => listener,
        Err(error) => {
            return warn!(%error, "cannot make the socket, so `gapless-edge status` will not work in this run");
        }
    };
    tokio::spawn(async move {
        while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, _)) => drop(timeout(PATIENCE, answer(stream, &handle)).await),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
        std::fs::remove_file(path).ok();
    });
}

async fn answer(mut stream: tokio::net::UnixStream, handle: &Handle) -> io::Result<()> {
    let mut line = String::new();
    BufReader::new((&mut stream).take(REQUEST_BYTES_MAX)).read_line(&mut line).await?;
    let answer: Answer = handle.ask(serde_json::from_str(&line)?).await.map_err(|error| error.to_string());
    stream.write_all(&serde_json::to_vec(&answer)?).await
}

/// A socket's path must be short, so a deep folder is reached through a descriptor.
fn at_socket<T>(spool: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = spool.join(SOCKET);
    if path.as_os_str().len() <= SOCKET_PATH_BYTES_MAX {
        return act(&path);
    }
    let folder = File::open(spool)?;
    act(&PathBuf::from(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd())))
}
