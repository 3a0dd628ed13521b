//! Frame links: commands over a bad link, what one core decodes, and how short a command is.

mod link;
mod load;
mod real;

use std::{process::Command, time::Duration};

use gapless_commands::plain;
use gapless_frames::{Key, Kind, node};
use gapless_hub::{
    Settings,
    simulation::{START, World},
};

use self::link::Figures;
pub(crate) use self::load::{ARGUMENT as LOAD_ARGUMENT, print as print_load};
use crate::{
    Choice,
    report::{
        Report,
        Target::{AtLeast, AtMost},
    },
};

const AREA: &str = "frames";

pub(crate) async fn run(choice: &Choice, readings: usize, report: &mut Report) -> anyhow::Result<()> {
    let commands = (readings / 100).max(100);
    if choice.takes(AREA, "simulated-link") {
        println!("{commands} commands over a simulated link: {}", link::DESCRIPTION);
        add("simulated", [false, true].map(|plain| link::simulate(commands, plain, 1)), report);
    }
    if choice.takes(AREA, "real-link") {
        println!("{commands} commands from a real edge over UDP, in real time: {}", link::DESCRIPTION);
        add("real sockets", [real::commands(commands, false).await?, real::commands(commands, true).await?], report);
    }
    if choice.takes(AREA, "decoding") {
        decoding(readings, report)?;
        real::readings(readings).await?;
    }
    if choice.takes(AREA, "sizes") {
        sizes(report)?;
    }
    Ok(())
}

fn add(run: &str, [usual, plain]: [Figures; 2], report: &mut Report) {
    println!("  usual mode  {usual}\n  plain mode  {plain}");
    report.add(AREA, &format!("bad link, {run}: commands executed, %"), usual.executed_percent, AtLeast(99.99));
    report.add(AREA, &format!("bad link, {run}: commands executed twice"), usual.twice as f64, AtMost(0.0));
    report.add(AREA, &format!("bad link, {run}: mean time to the result, s"), usual.mean, AtMost(1.0));
    report.add(AREA, &format!("bad link, {run}: p99 time to the result, s"), usual.p99, AtMost(3.0));
}

/// In a process of its own, so that the memory is its alone.
fn decoding(readings: usize, report: &mut Report) -> anyhow::Result<()> {
    println!("Statuses of {} nodes through the hub on one thread, with no sockets and no disk", load::NODES);
    let mut command = Command::new(std::env::current_exe()?);
    let printed = gapless_tests::run(command.args([LOAD_ARGUMENT, &(readings * 3).to_string()]), "").exited(0).stdout;
    let [rate, p99_ms, megabytes] = serde_json::from_str(&printed)?;
    println!(
        "  {rate:.0} frames/s flat out; at 300,000 a second, a p99 of {p99_ms:.2} ms to the ack; {megabytes:.0} MB"
    );
    report.add(AREA, "frames decoded and acknowledged a second, one core, in memory", rate, AtLeast(300_000.0));
    report.add(AREA, "p99 to the ack at 300,000 frames/s, in memory, ms", p99_ms, AtMost(9.0));
    report.add(AREA, "memory with 50,000 nodes, MB", megabytes, AtMost(300.0));
    Ok(())
}

fn sizes(report: &mut Report) -> anyhow::Result<()> {
    let (name, command, arguments) = ("north-field", "set_power", r#"{"limit_kw":1500.5,"ramp_s":30}"#);
    let on_the_link = |devices: &[String]| {
        let mut world = World::<1, 1024>::new(
            Settings::default(),
            node::Settings::new(name, Key::NONE, link::WORDS),
            0.0,
            0..=0,
            1,
        );
        world.run(Duration::from_secs(1));
        world.command(devices, command, arguments, Duration::from_secs(60));
        world.run(Duration::from_secs(10));
        anyhow::ensure!(world.board.executed.len() == devices.len(), "the command was not executed");
        Ok(world.down.log.iter().filter(|frame| frame[2] & 15 == Kind::Command as u8).map(Vec::len).sum::<usize>())
    };
    let (id, device, key) = ("189a1b2c3d4e5f60".into(), &name.parse()?, "k".repeat(32).parse().ok());
    let json =
        plain::Command { id, device, name: command, arguments: serde_json::from_str(arguments)?, expires_at: START };
    let (one, group) = (on_the_link(&[name.into()])?, (0..100).map(|unit| format!("{name}/wt-{unit:03}")));
    println!("A signed command of {} bytes as JSON is a frame of {one}", json.encode(key.as_ref()).len());
    report.add(AREA, "a typical command, bytes", one as f64, AtMost(60.0));
    report.add(
        AREA,
        "the same for 100 devices, bytes",
        on_the_link(&group.collect::<Vec<_>>())? as f64,
        AtMost(1500.0),
    );
    Ok(())
}
