use gapless_frames::{
    Key,
    node::{Node, Status},
    tlv::Value,
};
use gapless_hub::{
    Hub, Now,
    simulation::{Board, Pipe, START},
};

use super::*;

#[test]
fn specification_has_the_bytes_of_a_real_session() {
    let (hub, settings) = settings();
    let (mut hub, mut node) = (Hub::new(hub, 0x1122_3344_5566_7788), Node::<4, 256>::new(settings, 1).unwrap());
    let (mut board, mut log) = (Board::new(Pipe::new(0.0, 0..=0, 0)), vec![]);
    let mut settle = |hub: &mut Hub<u8>, node: &mut Node<'_, 4, 256>, at_ms| {
        board.now = Duration::from_millis(at_ms);
        let now = Now { uptime: board.now, wall: START.plus(board.now) };
        for _ in 0..3 {
            node.poll(&mut board);
            for frame in std::mem::take(&mut board.up.log) {
                hub.handle_datagram(0, &frame, now);
                log.push(frame);
            }
            hub.take_intake().map(|intake| hub.handle_stored(intake.receipt, true, now)).unwrap_or_default();
            hub.poll(now, |_, frame| {
                node.receive(frame, &mut board);
                log.push(frame.into());
            });
        }
    };
    settle(&mut hub, &mut node, 0);
    for (at_ms, rpm, total) in [(1000, 142, 5_000_000_000), (2000, 144, 5_000_000_003)] {
        node.record(&Status::new(&[(0, Value::Number(rpm, 1)), (1, Value::Number(total, 0))]), at_ms).unwrap();
        settle(&mut hub, &mut node, at_ms);
        settle(&mut hub, &mut node, at_ms + 5);
    }
    let call = gapless_commands::Call {
        job: (gapless_commands::CommandId(START), 0),
        device: NAME.parse().unwrap(),
        name: "set_power".into(),
        arguments: r#"{"limit_kw":1500.5,"ramp_s":30}"#.into(),
        priority: gapless_commands::Priority::L2,
        deadline: SECOND * 63,
    };
    hub.handle_call(call, Now { uptime: SECOND * 3, wall: START });
    settle(&mut hub, &mut node, 3005);

    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let keys = settings.key.session(frames(&log, Kind::Hello)[0].0.id, (0x1122_3344_5566_7788 >> 1) + 1);
    let keys = [("node key", settings.key), ("up key", keys.up), ("down key", keys.down)];
    let mut lines = keys.map(|(name, Key(key))| format!("{name:10} {}\n", hex(&key))).concat();
    for frame in &log {
        let (name, end) = (format!("{:?}", Kind::ALL[usize::from(frame[2] & 15) - 1]).to_lowercase(), frame.len() - 10);
        let fields = [&frame[..8], &frame[8..16], &frame[16..24], &frame[24..29]].map(hex).join(" ");
        let rest = [&frame[29..end], &frame[end..end + 8], &frame[end + 8..]].map(hex).join(" ");
        lines += &format!("{name:10} {fields}\n{:10} {rest}\n", "");
    }
    assert!(include_str!("../../../docs/frames.md").contains(&format!("```text\n{lines}```")), "\n{lines}");
}
