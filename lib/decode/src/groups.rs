//! Joins a message's records into one reading for each device and instant.
//! - Two values with one name are both kept, in separate readings.
//! - A reading with a faulty record is refused whole. Otherwise a replay after a fix would store its other values
//!   a second time, under another id.

use compact_str::CompactString;
use foldhash::HashMap;
use gapless_model::{Field, Message, Refusal, Value};
use smallvec::SmallVec;

use crate::{
    clock::When,
    output::{Identity, Output, Tally},
};

/// Up to this many, looking at each is quicker than hashing.
const SCAN_MAX: usize = 16;

#[derive(Clone, Copy)]
struct Record {
    position: usize,
    fields: usize,
}

struct Group {
    identity: Identity,
    fields: Vec<Field>,
    records: SmallVec<[Record; 4]>,
    spoiled: bool,
}

pub(crate) struct Groups<'o, 'm> {
    output: &'o mut Output<'m>,
    groups: SmallVec<[Group; 1]>,
    /// The groups after the first [`SCAN_MAX`].
    index: Option<HashMap<Identity, usize>>,
    records_seen: usize,
    tally: Tally,
}

impl<'o, 'm> Groups<'o, 'm> {
    /// Runs `add_records`, then sends the readings to `output`. An error refuses the whole message.
    pub(crate) fn gather(
        output: &'o mut Output<'m>,
        add_records: impl FnOnce(&mut Self) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let mut this = Self { output, groups: SmallVec::new(), index: None, records_seen: 0, tally: Tally::default() };
        add_records(&mut this)?;
        this.groups.drain(..).filter(|group| !group.spoiled).try_for_each(|group| group.emit(this.output))
    }

    pub(crate) fn message(&self) -> &'m Message<'m> {
        self.output.message
    }

    /// Passes over a record. It keeps its position, so that a change of conditions moves no other record's id.
    pub(crate) fn skip(&mut self) -> Result<(), Refusal> {
        self.records_seen += 1;
        Ok(())
    }

    /// Notes a record that cannot be read at all.
    pub(crate) fn refuse(&mut self, refusal: Refusal) -> Result<(), Refusal> {
        self.records_seen += 1;
        self.output.fault(refusal)
    }

    /// Adds a record. One with no values needs no device and no time.
    pub(crate) fn add(
        &mut self,
        identity: Result<Identity, Refusal>,
        fields: Result<Vec<Field>, Refusal>,
    ) -> Result<(), Refusal> {
        match (identity, fields) {
            (_, Ok(fields)) if fields.is_empty() => self.skip(),
            (Err(refusal), _) => self.refuse(refusal),
            (Ok(identity), Err(refusal)) => {
                self.group(identity).spoiled = true;
                self.refuse(refusal)
            }
            (Ok(identity), Ok(mut fields)) => {
                let text_bytes =
                    |field: &Field| if let Some(Value::Text(text)) = &field.value { text.len() } else { 0 };
                self.tally.values += fields.len();
                self.tally.bytes += fields.iter().map(|field| field.name.len() + text_bytes(field)).sum::<usize>();
                let record = Record { position: self.records_seen, fields: fields.len() };
                self.records_seen += 1;
                let group = self.group(identity);
                group.records.push(record);
                if group.fields.is_empty() {
                    // Room was reserved for nulls and excluded values too.
                    fields.shrink_to(2 * fields.len() + SCAN_MAX);
                    group.fields = fields;
                } else {
                    group.fields.append(&mut fields);
                }
                self.tally.check()
            }
        }
    }

    fn group(&mut self, identity: Identity) -> &mut Group {
        let scanned = self.groups.iter().take(SCAN_MAX).rposition(|group| group.identity == identity);
        let found = scanned.or_else(|| self.index.as_ref()?.get(&identity).copied()).unwrap_or_else(|| {
            if self.groups.len() >= SCAN_MAX {
                self.index.get_or_insert_default().insert(identity.clone(), self.groups.len());
            }
            self.tally.readings += 1;
            self.tally.bytes += identity.device.as_str().len() + identity.message_id.as_ref().map_or(0, |id| id.len());
            self.groups.push(Group { identity, fields: Vec::new(), records: SmallVec::new(), spoiled: false });
            self.groups.len() - 1
        });
        &mut self.groups[found]
    }
}

impl Group {
    fn emit(self, output: &mut Output<'_>) -> Result<(), Refusal> {
        let Self { identity, fields, records, .. } = self;
        let mut position = records[0].position;
        let is_new = |(at, field): (usize, &Field)| fields[..at].iter().all(|earlier| earlier.name != field.name);
        if records.len() == 1 || (fields.len() <= SCAN_MAX && fields.iter().enumerate().all(is_new)) {
            return output.reading(identity, fields, position);
        }
        // The same value at the same stated time is a repeat. With no time of its own, it is another sample.
        let repeats_join = matches!(identity.time, When::Source(_));
        let mut joined: Vec<Field> = Vec::new();
        let mut places: HashMap<CompactString, usize> = HashMap::default();
        let mut fields = fields.into_iter();
        for record in records {
            let clashes =
                |field: &Field| places.get(&field.name).is_some_and(|&at| !repeats_join || joined[at] != *field);
            if fields.as_slice()[..record.fields].iter().any(clashes) {
                output.reading(identity.clone(), std::mem::take(&mut joined), position)?;
                places = HashMap::default();
                position = record.position;
            }
            for field in fields.by_ref().take(record.fields) {
                if places.get(&field.name).is_none_or(|&at| joined[at] != field) {
                    places.insert(field.name.clone(), joined.len());
                    joined.push(field);
                }
            }
        }
        output.reading(identity, joined, position)
    }
}
