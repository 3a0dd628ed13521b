//! Commands at a node.
//! The edge has one command of each priority under way for a unit, and their serial numbers rise. So the last of each
//! priority is all that a unit must remember: the same again is answered, and an earlier one is ignored.

use super::{Host, NAME_BYTES_MAX};
use crate::{
    Head, Key, Kind, OVERHEAD_BYTES,
    tlv::{Item, Items, Value, Writer, flag, integer, tag},
};

const RESULT_BYTES_MAX: usize = NAME_BYTES_MAX + 32;

/// Something to do.
#[derive(Clone, Copy, Debug)]
pub struct Command<'a> {
    /// For which device behind the node, or `""` for the node itself.
    pub unit: &'a str,
    /// Its name's place among the words.
    pub word: u8,
    /// From 0 to 3.
    pub priority: u8,
    /// By the uptime. What waits before it acts must look at this again.
    pub deadline_ms: u64,
    items: Items<'a>,
}

impl<'a> Command<'a> {
    /// Each argument, with its name's place among the words.
    pub fn arguments(&self) -> impl Iterator<Item = Item<'a>> + use<'a> {
        self.items.worded().skip(1)
    }
}

/// What a device made of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was done.
    Executed,
    /// It was refused, or did not work. The code is the device's own.
    Failed(u16),
    /// It has begun, and [`Lanes::finish`] will say how it ended.
    Started,
    /// Nothing was done, and it may come again later.
    Busy,
}

/// Where a command stands, as a result says it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// It was not taken.
    #[default]
    Busy,
    /// It runs.
    Started,
    /// It was done.
    Executed,
    /// It was refused, or did not work.
    Failed,
    /// It came after its deadline.
    Expired,
    /// The node has no such unit.
    NoSuchUnit,
}

impl State {
    /// In the order of their numbers.
    pub const ALL: [Self; 6] =
        [Self::Busy, Self::Started, Self::Executed, Self::Failed, Self::Expired, Self::NoSuchUnit];
}

impl From<Outcome> for (State, u16) {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Executed => (State::Executed, 0),
            Outcome::Failed(code) => (State::Failed, code),
            Outcome::Started => (State::Started, 0),
            Outcome::Busy => (State::Busy, 0),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Lane {
    memory: i64,
    serial: i64,
    result: (State, u16),
}

/// One unit's memory of commands.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lanes([Lane; 4]);

impl Lanes {
    /// The command of this priority that was [started](Outcome::Started) has ended, with a failure's code or well.
    /// The edge learns it when it next asks.
    pub fn finish(&mut self, priority: u8, ended: Result<(), u16>) {
        if let Some(lane) = self.0.get_mut(usize::from(priority)).filter(|lane| lane.result.0 == State::Started) {
            lane.result = ended.map_or_else(Outcome::Failed, |()| Outcome::Executed).into();
        }
    }
}

pub(super) fn handle(head: Head, message: &[u8], memory: i64, words: usize, key: &Key, host: &mut impl Host) {
    let items = Items::read(message).unwrap_or_default();
    let Some((word, Value::Number(serial, 0))) = items.worded().next() else { return };
    if items.worded().any(|item| usize::from(item.0) >= words) {
        return;
    }
    for unit in items.texts(tag::UNIT).chain(items.get(tag::UNIT).is_none().then_some("")) {
        let command = Command { unit, word, priority: head.priority.min(3), deadline_ms: head.time_ms, items };
        let Some(((state, code), is_repeat)) = decide(&command, memory, serial, host) else { continue };
        let result = [
            (!unit.is_empty()).then_some((tag::UNIT, Value::Text(unit))),
            Some(integer(tag::SERIAL, serial)),
            Some(integer(tag::STATE, state as i64)),
            (code > 0).then(|| integer(tag::CODE, code.into())),
            is_repeat.then(|| flag(tag::REPEAT)),
        ];
        let Ok(result) = Writer::<RESULT_BYTES_MAX>::of(result.into_iter().flatten()) else { continue };
        let head = Head { priority: head.priority, ..Head::new(Kind::Result, head.id, host.uptime_ms()) };
        host.send(head.write(result.bytes(), key, &mut [0; OVERHEAD_BYTES + RESULT_BYTES_MAX]));
    }
}

/// The result, and whether it is a repeat. `None` for a command that a later one has overtaken.
fn decide(command: &Command<'_>, memory: i64, serial: i64, host: &mut impl Host) -> Option<((State, u16), bool)> {
    let place = usize::from(command.priority);
    let Some(last) = host.lanes(command.unit).map(|lanes| lanes.0[place]) else {
        return Some(((State::NoSuchUnit, 0), false));
    };
    if last.memory == memory && serial <= last.serial {
        return (serial == last.serial).then_some((last.result, true));
    }
    let result = match last.result.0 {
        State::Started => Outcome::Busy.into(),
        _ if host.uptime_ms() >= command.deadline_ms => (State::Expired, 0),
        _ => host.execute(command).into(),
    };
    if result.0 != State::Busy {
        host.lanes(command.unit)?.0[place] = Lane { memory, serial, result };
    }
    Some((result, false))
}
