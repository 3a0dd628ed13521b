//! A real edge, with its sockets and its spool. It has no centre: commands enter where the executor hands them over.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    time::Instant,
};

use anyhow::Context as _;
use gapless_commands::{Call, CommandId, Priority};
use gapless_decode::Decoder;
use gapless_edge::{
    Edge, Now,
    sources::{Context, frames},
};
use gapless_frames::{Deframer, FRAME_BYTES_MAX, Found, tlv::tag};
use gapless_hub::simulation::Pipe;
use gapless_model::Timestamp;
use gapless_tests::{Backend, PATIENCE, Pipeline, Process, Radio, binary, free_port, until};
use tokio::task::JoinSet;

use super::{
    link::{self, Figures},
    load::{self, Talker},
};
use crate::report::Run;

const CONNECTIONS: usize = 50;
const WINDOW: usize = 256;

pub(super) async fn commands(count: usize, plain: bool) -> anyhow::Result<Figures> {
    let (place, port, silent) = (Pipeline::new(Backend::Standalone), free_port(), TcpListener::bind("127.0.0.1:0")?);
    let broker = format!("mqtt://{}", silent.local_addr()?).parse().map_err(anyhow::Error::msg)?;
    let edge = Edge::start(gapless_edge::Settings::new("site", place.path("spool"), broker)).await?;
    let table =
        format!("udp = {port}\ncommands = ['*']\nbytes_per_second = {}\nplain = {plain}", link::BYTES_PER_SECOND);
    let table: frames::Settings = toml::from_str(&table)?;
    let context =
        Context { handle: edge.handle(), decoder: Arc::new(Decoder::new(&[], None)?), stop: Default::default() };
    let (handler, source) =
        (table.handler().context("no handler")?, tokio::spawn(table.start(&place.path(""), context)?));
    let pipe = |seed| Pipe::new(link::LOSS, link::DELAY_MS, seed);
    let mut radio = Radio::new(link::node(), port, pipe(1), pipe(2)).await;
    radio.run_until(|radio| radio.node.is_connected()).await;

    let offering = tokio::spawn(async move {
        let (mut due, mut running) = (Instant::now(), JoinSet::new());
        for (n, (pause, device, arguments)) in (0..).zip(link::offers(count, 1)) {
            due += pause;
            tokio::time::sleep_until(due.into()).await;
            let (job, device, name) =
                ((CommandId(Timestamp(n)), 0), device.parse().expect("a name"), link::WORDS[0].into());
            let call = Call {
                job,
                device,
                name,
                arguments,
                priority: Priority::L2,
                deadline: Now::read().uptime + link::LIVES,
            };
            let handler = handler.clone();
            running.spawn(async move { (handler.execute(&call).await, due.elapsed()) });
        }
        running.join_all().await
    });
    radio.run_until(|_| offering.is_finished()).await;
    source.abort();
    edge.stop().await;
    Ok(Figures::of(offering.await?, &radio.board))
}

/// What the figure in memory leaves out.
pub(super) async fn readings(count: usize) -> anyhow::Result<()> {
    println!(
        "The same devices as the units of {CONNECTIONS} nodes, over TCP to a real edge that acknowledges after fsync"
    );
    let (place, port, silent) = (Pipeline::new(Backend::Standalone), free_port(), TcpListener::bind("127.0.0.1:0")?);
    place.write("frames.key", load::KEY);
    let own = format!("id = 'site'\nbroker = 'mqtt://{}'\nspool.path = 'spool'", silent.local_addr()?);
    place.write("edge.toml", &format!("{own}\nframes = {{ tcp = {port}, key_file = 'frames.key' }}"));
    let mut command = binary("gapless-edge");
    command.args(["run", "--config"]).arg(place.path("edge.toml"));
    let (edge, mut nodes) = (Process::serve(command), vec![]);
    for node in 0..CONNECTIONS {
        let mut stream = until("the edge listens", async || TcpStream::connect(("127.0.0.1", port)).ok()).await;
        stream.set_nodelay(true).and_then(|()| stream.set_read_timeout(Some(PATIENCE)))?;
        let talker = Talker::connect(&format!("mast-{node}"), |frame| {
            let mut answer = [0; FRAME_BYTES_MAX];
            let length = stream.write_all(frame).and_then(|()| stream.read(&mut answer)).expect("the edge answers");
            answer[..length].into()
        });
        nodes.push((stream, talker, Deframer::default(), 0));
    }
    let units: Vec<_> = (0..load::NODES / CONNECTIONS).map(|unit| unit.to_string()).collect();
    let (started, rounds, mut bytes) = (Instant::now(), count.div_ceil(CONNECTIONS * WINDOW), [0; FRAME_BYTES_MAX]);
    for round in 0..=rounds {
        for (stream, talker, deframer, acknowledged) in &mut nodes {
            while *acknowledged < round * WINDOW {
                let length = stream.read(&mut bytes)?;
                anyhow::ensure!(length > 0, "the edge closed a connection");
                deframer.feed(&bytes[..length], 0, |found| {
                    if let Found::Frame(ack) = found {
                        *acknowledged += load::number(ack, tag::BITS).count_ones() as usize;
                    }
                });
            }
            let (mut frames, now) = (vec![], Timestamp::now());
            for n in (round * WINDOW..(round + 1) * WINDOW).filter(|_| round < rounds) {
                frames.extend(talker.status(&units[n % units.len()], n, now, &mut bytes));
            }
            stream.write_all(&frames)?;
        }
    }
    let sent = rounds * CONNECTIONS * WINDOW;
    Run::of("gapless-edge", sent as f64 / started.elapsed().as_secs_f64(), sent, &[&edge]);
    Ok(())
}
