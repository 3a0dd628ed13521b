use gapless_frames::{
    FRAME_BYTES_MAX, Key, Refusal,
    tlv::{Writer, integer, tag},
};
use gapless_hub::Notice;

use super::*;

fn write(head: Head, payload: &[u8], key: &Key) -> Vec<u8> {
    head.write(payload, key, &mut [0; FRAME_BYTES_MAX]).into()
}

#[test]
fn node_with_no_key_or_another_nodes_is_refused_and_told_why() {
    for key in [Key::NONE, node_key(&KEY.parse().unwrap(), "pump-8")] {
        let (hub, node) = settings();
        let mut world = <World>::new(hub, node::Settings { key, ..node }, 0.0, 10..=10, 1);
        world.run(SECOND / 2);
        assert_eq!((world.node.is_connected(), world.node.refusal()), (false, Some(Refusal::Key)));
        assert_eq!(world.hub.take_notices(), [Notice::Refused(NAME.into(), Refusal::Key)]);
    }
}

#[test]
fn hello_in_the_other_byte_order_is_refused() {
    let mut world = lossy(1.0, 1);
    let items = Writer::<32>::of([integer(tag::ORDER, 0x0403_0201), (tag::NAME, Value::Text(NAME))]).unwrap();
    let now = world.now();
    world.hub.handle_datagram(0, &write(Head::new(Kind::Hello, 1, 0), items.bytes(), &settings().1.key), now);
    assert_eq!(world.hub.take_notices(), [Notice::Refused(NAME.into(), Refusal::ByteOrder)]);
}

#[test]
fn frames_that_are_played_again_or_signed_with_another_key_do_nothing() {
    let mut world = connected(|_| ());
    record_total(&mut world, 1).unwrap();
    world.command(&[NAME.into()], "set_power", "{}", MINUTE * 60);
    world.run(SECOND);
    let (mut up, mut down) = (world.board.up.log.clone(), world.down.log.clone());
    for (log, kind) in [(&mut up, Kind::Status), (&mut down, Kind::Command)] {
        let (head, _) = frames(log, kind).remove(0);
        let items = Writer::<32>::of([integer(2, 99)]).unwrap();
        log.extend(
            [Key::NONE, settings().1.key].map(|key| write(Head { id: head.id + 9, ..head }, items.bytes(), &key)),
        );
    }
    for restart in [|_: &mut World| (), World::restart_node, World::restart_edge] {
        restart(&mut world);
        world.run(MINUTE);
        let (now, hellos) = (world.now(), frames(&world.board.up.log, Kind::Hello).len());
        for frame in up.iter().chain(&down) {
            (0..2).for_each(|route| world.hub.handle_datagram(route, frame, now));
            world.node.receive_datagram(frame, &mut world.board);
        }
        world.run(MINUTE);
        assert_eq!((world.stored.len(), world.board.executed.len()), (1, 1));
        assert!(world.hub.has_session(0) && !world.hub.has_session(1));
        assert_eq!(frames(&world.board.up.log, Kind::Hello).len(), hellos, "the session went on");
    }
}

#[test]
fn whatever_a_node_signs_becomes_a_reading_or_is_quarantined_or_refused() {
    let (mut world, mut random) = (connected(|_| ()), fastrand::Rng::with_seed(1));
    let (hello, (_, welcome)) =
        (frames(&world.board.up.log, Kind::Hello)[0].0.id, frames(&world.down.log, Kind::Welcome).remove(0));
    let nonce =
        gapless_frames::tlv::Items::read(&welcome[29..welcome.len() - 10]).unwrap().integer(tag::NONCE).unwrap();
    let (key, now) = (settings().1.key.session(hello, nonce as u64).up, world.now());
    for _ in 0..20_000 {
        let item = |_| {
            let number = Value::Number(random.i64(..) >> random.u8(..64), random.u8(..10) * random.u8(..2));
            let value =
                [number, number, Value::Delta(random.i8(..)), Value::Text("a\n"), Value::Missing][random.usize(..5)];
            ([random.u8(..6), random.u8(0xE0..=0xF5)][random.usize(..2)], value)
        };
        let mut payload = Writer::<128>::of((0..3).map(item)).unwrap().bytes().to_vec();
        payload.truncate(random.usize(..80));
        let time_ms = [random.u64(..), now.wall.millis() as u64][random.usize(..2)];
        let head = Head::new(Kind::ALL[random.usize(1..11)], random.u64(..) >> random.u8(..64), time_ms);
        let head = Head { index: random.u16(..2), total: random.u16(..3), ..head };
        world.hub.handle_datagram(0, &write(head, &payload, &key), now);
    }
    world.run(MINUTE);
    assert!(
        !world.stored.is_empty() && !world.unreadable.is_empty() && !frames(&world.down.log, Kind::Nack).is_empty()
    );
    assert!(world.stored.iter().all(|reading| reading.device().as_str().split('/').next() == Some(NAME)));
}
