//! A payload is a row of items: a tag, a byte with a form and a length, and the value.
//! A number has one spelling, the shortest.

/// Tags under this are places in the node's list of words.
pub const WORDS_MAX: usize = 0xE0;
/// The most decimal places of a number.
pub const PLACES_MAX: u8 = 9;

const DELTA: u8 = 10;
const BOOLEAN: u8 = 11;
const TEXT: u8 = 12;
const MISSING: u8 = 13;
/// In place of a length, this says that two bytes of length follow.
const LONG: u8 = 15;

/// The protocol's own tags.
pub mod tag {
    /// Hello and welcome: the order mark.
    pub const ORDER: u8 = 0xE0;
    /// Hello: the node's name.
    pub const NAME: u8 = 0xE1;
    /// Hello: the next of its words.
    pub const WORD: u8 = 0xE2;
    /// Hello: the longest message that it takes.
    pub const ROOM: u8 = 0xE3;
    /// Hello: how many milliseconds an acknowledgement may wait for others.
    pub const WAIT: u8 = 0xE4;
    /// Hello: the seconds between its heartbeats.
    pub const PERIOD: u8 = 0xE5;
    /// Welcome: new for each.
    pub const NONCE: u8 = 0xE6;
    /// Welcome: new for each start of the edge.
    pub const EDGE: u8 = 0xE7;
    /// Reset: why a hello is refused.
    pub const REASON: u8 = 0xE8;
    /// Heartbeat: names the node's memory of commands.
    pub const MEMORY: u8 = 0xE9;
    /// Heartbeat: the time of day by the node's clock.
    pub const UTC: u8 = 0xEA;
    /// Heartbeat: readings given up as stale since the node started.
    pub const STALE: u8 = 0xEB;
    /// Heartbeat: readings folded since the node started.
    pub const FOLDED: u8 = 0xEC;
    /// Heartbeat: it will not listen until its next.
    pub const ASLEEP: u8 = 0xED;
    /// Status, command and result: a device behind the node.
    pub const UNIT: u8 = 0xEE;
    /// Status: later ones may be deltas from this.
    pub const KEEP: u8 = 0xEF;
    /// Status: how many ids back its deltas' base is.
    pub const BASE: u8 = 0xF0;
    /// Ack: bit n stands for the frame's id plus n.
    pub const BITS: u8 = 0xF1;
    /// Result: the command's serial number.
    pub const SERIAL: u8 = 0xF2;
    /// Result: what became of it.
    pub const STATE: u8 = 0xF3;
    /// Result: the device's own code for a failure.
    pub const CODE: u8 = 0xF4;
    /// Result: the command had come before.
    pub const REPEAT: u8 = 0xF5;
}

/// One value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// The digits, and how many of them are decimal places: 14.2 is `Number(142, 1)`.
    Number(i64, u8),
    /// What is added to the digits of the same word's number in the base.
    Delta(i8),
    /// True or false.
    Boolean(bool),
    /// Text.
    Text(&'a str),
    /// A read that failed.
    Missing,
}

/// A tag and its value.
pub type Item<'a> = (u8, Value<'a>);

/// The payload breaks the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// The item does not fit the buffer, or the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoRoom;

/// A payload that has been checked to its end. It iterates over its items.
#[derive(Clone, Copy, Debug, Default)]
pub struct Items<'a>(&'a [u8]);

impl<'a> Items<'a> {
    /// Checks a payload.
    pub fn read(payload: &'a [u8]) -> Result<Self, Malformed> {
        let mut rest = payload;
        while !rest.is_empty() {
            rest = split(rest).ok_or(Malformed)?.1;
        }
        Ok(Self(payload))
    }

    /// The first value with this tag.
    pub fn get(mut self, tag: u8) -> Option<Value<'a>> {
        self.find(|item| item.0 == tag).map(|item| item.1)
    }

    /// The same, if it is a whole number.
    pub fn integer(self, tag: u8) -> Option<i64> {
        if let Some(Value::Number(number, 0)) = self.get(tag) { Some(number) } else { None }
    }

    /// Every text with this tag.
    pub fn texts(self, tag: u8) -> impl Iterator<Item = &'a str> {
        self.filter_map(move |item| if let Value::Text(text) = item.1 { (item.0 == tag).then_some(text) } else { None })
    }

    /// The items whose tags are words.
    pub fn worded(self) -> impl Iterator<Item = Item<'a>> + Clone {
        self.filter(|item| usize::from(item.0) < WORDS_MAX)
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    fn next(&mut self) -> Option<Item<'a>> {
        let item;
        (item, self.0) = split(self.0)?;
        Some(item)
    }
}

fn split(bytes: &[u8]) -> Option<(Item<'_>, &[u8])> {
    let ([tag, form], rest) = bytes.split_first_chunk()?;
    let (length, rest) = match form & 15 {
        LONG => {
            let (length, rest) = rest.split_first_chunk()?;
            (Some(u16::from_be_bytes(*length)).filter(|length| *length >= LONG.into())?, rest)
        }
        length => (length.into(), rest),
    };
    let (body, rest) = rest.split_at_checked(length.into())?;
    let value = match (form >> 4, body) {
        (places @ 0..=PLACES_MAX, _) => {
            let sign = body.first().map_or(0, |first| i64::from(*first as i8) >> 8);
            let digits = body.iter().fold(sign, |digits, byte| digits << 8 | i64::from(*byte));
            (width(digits) == body.len()).then_some(Value::Number(digits, places))?
        }
        (DELTA, [delta]) => Value::Delta(*delta as i8),
        (BOOLEAN, [] | [1]) => Value::Boolean(!body.is_empty()),
        (TEXT, _) => Value::Text(core::str::from_utf8(body).ok()?),
        (MISSING, []) => Value::Missing,
        _ => return None,
    };
    Some(((*tag, value), rest))
}

/// The fewest bytes that hold a number in two's complement. Zero takes none.
pub(crate) fn width(digits: i64) -> usize {
    if digits == 0 { 0 } else { (72 - (digits ^ (digits >> 63)).leading_zeros() as usize) / 8 }
}

/// Writes a payload of at most `BYTES`.
#[derive(Clone, Copy)]
pub struct Writer<const BYTES: usize> {
    bytes: [u8; BYTES],
    length: usize,
}

impl<const BYTES: usize> Default for Writer<BYTES> {
    fn default() -> Self {
        Self { bytes: [0; BYTES], length: 0 }
    }
}

impl<const BYTES: usize> Writer<BYTES> {
    /// A payload of these items.
    pub fn of<'a>(items: impl IntoIterator<Item = Item<'a>>) -> Result<Self, NoRoom> {
        let mut writer = Self::default();
        items.into_iter().try_for_each(|item| writer.push(item))?;
        Ok(writer)
    }

    /// Adds an item, or nothing.
    pub fn push(&mut self, (tag, value): Item<'_>) -> Result<(), NoRoom> {
        let (form, body): (u8, &[u8]) = match value {
            Value::Number(digits, places @ 0..=PLACES_MAX) => (places, &digits.to_be_bytes()[8 - width(digits)..]),
            Value::Number(..) => return Err(NoRoom),
            Value::Delta(delta) => (DELTA, &[delta as u8]),
            Value::Boolean(is_true) => (BOOLEAN, &[1][..is_true.into()]),
            Value::Text(text) => (TEXT, text.as_bytes()),
            Value::Missing => (MISSING, &[]),
        };
        let [high, low] = u16::try_from(body.len()).map_err(|_| NoRoom)?.to_be_bytes();
        let head: &[u8] =
            if body.len() < LONG.into() { &[tag, form << 4 | low] } else { &[tag, form << 4 | LONG, high, low] };
        let room = self.bytes[self.length..].get_mut(..head.len() + body.len()).ok_or(NoRoom)?;
        room[..head.len()].copy_from_slice(head);
        room[head.len()..].copy_from_slice(body);
        self.length += room.len();
        Ok(())
    }

    /// The payload.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    /// Its items.
    pub fn items(&self) -> Items<'_> {
        Items(self.bytes())
    }
}

/// An item that is a whole number.
pub fn integer(tag: u8, number: i64) -> Item<'static> {
    (tag, Value::Number(number, 0))
}

/// An item that says what it says by being there.
pub fn flag(tag: u8) -> Item<'static> {
    integer(tag, 0)
}
