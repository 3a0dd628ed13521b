//! Standard input: a line is one reading in JSON, or an array of them. A bad line goes to the centre's quarantine.
//! While the spool takes nothing, nothing is read, and the pipe makes the writer wait.

use std::io::{self, BufRead, BufReader, Read};

use gapless_decode::Decoded;
use gapless_model::{Arrival, Batch, Durable, Message, PAYLOAD_BYTES_MAX, Sink, SinkError, Timestamp};
use gapless_service::logs::Throttle;
use tokio::sync::mpsc;
use tracing::{error, info, warn};

use super::Context;

const TOPIC: &str = "gapless/readings";
/// One read, and so one batch, is at most this much and the rest of a line.
const READ_BYTES: usize = 64 << 10;
const UNSYNCED_BATCHES_MAX: usize = 256;

/// Takes lines until the input ends or `stop`, and returns once they are on disk.
pub async fn run(input: impl Read + Send + 'static, context: Context) {
    let (batches, mut decoded) = mpsc::channel(1);
    let reader = context.clone();
    // A thread of its own, since a read of standard input cannot be cancelled.
    std::thread::spawn(move || {
        read(input, &reader, &batches).inspect_err(|error| error!(%error, "cannot read standard input"))
    });
    let (unsynced, mut outcomes) = mpsc::channel::<(usize, Durable)>(UNSYNCED_BATCHES_MAX);
    let submit = async {
        while let Some(batch) = tokio::select! {
            batch = decoded.recv() => batch,
            () = context.stop.cancelled() => { decoded.close(); decoded.recv().await }
        } {
            unsynced.send((Batch::len(&batch), context.handle.submit(batch).await)).await.ok();
        }
        drop(unsynced);
    };
    let confirm = async {
        let mut stored = 0;
        while let Some((records, durable)) = outcomes.recv().await {
            match durable.await {
                Ok(()) => stored += records,
                Err(SinkError(cause)) => error!(records, cause, "lines of standard input were not stored"),
            }
        }
        stored
    };
    let ((), records) = tokio::join!(submit, confirm);
    if !context.stop.is_cancelled() {
        info!(records, "standard input has ended, and is on disk");
    }
}

fn read(input: impl Read, context: &Context, batches: &mpsc::Sender<Batch>) -> io::Result<()> {
    static REFUSED: Throttle = Throttle::new();
    let mut input = BufReader::with_capacity(READ_BYTES, input);
    let (mut line, mut decoded, mut random) = (Vec::new(), Decoded::default(), fastrand::Rng::new());
    loop {
        line.clear();
        // One byte over the limit is kept, so that the decoder refuses the line as too large.
        let length = (&mut input).take(PAYLOAD_BYTES_MAX as u64 + 2).read_until(b'\n', &mut line)?;
        if length > PAYLOAD_BYTES_MAX && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
        if !line.trim_ascii().is_empty() {
            let arrival = Arrival { at: Timestamp::now(), nonce: random.i64(..) };
            let payload = line.strip_suffix(b"\n").unwrap_or(&line);
            let message = Message { topic: TOPIC, payload, arrival, redelivered: false, retained: false };
            context.decoder.decode(&message, &mut decoded);
        }
        // The next line may be long in coming, and these must not wait for it.
        if !input.buffer().contains(&b'\n') && !decoded.batch.is_empty() {
            if let Some(item) = decoded.batch.refused.first().filter(|_| REFUSED.allows()) {
                warn!(reason = %item.refusal.reason, cause = item.refusal.cause, "a line is no reading; it goes to quarantine");
            }
            if batches.blocking_send(std::mem::take(&mut decoded.batch)).is_err() {
                return Ok(());
            }
        }
        if length == 0 {
            return Ok(());
        }
    }
}
