//! Reads files of one JSON object on each line: our own readings, or any objects with a time among their keys.

use gapless_model::{Arrival, DeviceId, Field, Message, Reading, Refusal, Timestamp};

use super::{
    FileOptions, Format, Source, Summary,
    clock::Clock,
    error::FileError,
    json_objects::{Leaves, NATIVE_DEVICE, NATIVE_TIME, content, parse_object, sample},
    lines::{Line, Lines},
    repeated_hour::{Draft, remake},
    roles::{Devices, Roles},
    time_columns::TimeColumns,
};
use crate::{
    Decoded,
    formats::native,
    json::{self, Node, Tape},
    output::Output,
    time::{Written, from_iso},
};

pub(super) struct JsonLines {
    names: Vec<String>,
    roles: Roles,
    is_native: bool,
    clock: Clock,
    line: Line,
    tape: Tape,
    joined_time: String,
    decoded: Decoded,
    summary: Summary,
}

impl JsonLines {
    pub(super) fn detect(
        head: &[Line],
        lines: &mut Lines,
        options: &FileOptions,
        now: Timestamp,
    ) -> Result<Self, FileError> {
        let mut clock = Clock::new(options, now)?;
        let (sample, is_native) = sample(head)?;
        let is_native = is_native && options.time_column.is_none() && options.device_column.is_none();
        let wanted = if is_native { Some(NATIVE_TIME) } else { options.time_column.as_deref() };
        let time = TimeColumns::find(&sample, wanted, &mut clock)?;
        clock.take_zone_from(time.columns().map(|column| sample.names[column].as_str()));
        let roles = if is_native {
            let column =
                sample.names.iter().position(|name| name == NATIVE_DEVICE).filter(|_| options.device.is_none());
            Roles { time, devices: Devices::new(column, options, lines.own_name(), sample.line)?, long: None }
        } else {
            Roles::find(&sample, time, options, None, lines.own_name())?
        };
        let summary = Summary { format: Format::JsonLines, ..roles.describe(&sample) };
        let mut reader = Self {
            names: sample.names,
            roles,
            is_native,
            clock,
            line: Line::default(),
            tape: Tape::default(),
            joined_time: String::new(),
            decoded: Decoded::default(),
            summary,
        };
        reader.settle_date_order(&mut Lines::replay(head), true)?;
        if reader.clock.order.is_open() {
            reader.settle_date_order(&mut lines.second_pass()?, false)?;
        }
        reader.clock.order.conclude();
        Ok(reader)
    }

    fn settle_date_order(&mut self, lines: &mut Lines, to_the_end: bool) -> Result<(), FileError> {
        let Self { names, roles, clock, line, tape, joined_time, .. } = self;
        while (to_the_end || clock.order.is_open()) && lines.read(line)? {
            if let Some(Ok(leaves)) = content(line).map(|text| parse_object(line, text, tape).and_then(Leaves::of)) {
                clock.observe(line.number, roles.time.join(|column| leaves.text(&names[column]), joined_time))?;
            }
        }
        Ok(())
    }
}

impl Source for JsonLines {
    fn next(&mut self, lines: &mut Lines) -> Result<Option<Draft>, FileError> {
        let Self { names, roles, is_native, clock, line, tape, joined_time, decoded, summary } = self;
        while lines.read(line)? {
            let Some(text) = content(line) else {
                summary.lines_without_data += u64::from(!line.is_blank());
                continue;
            };
            let now = clock.now;
            let draft = parse_object(line, text, tape).and_then(|object| {
                if *is_native {
                    let member = |key| object.get(key).map_or("", Node::text);
                    return Ok(Draft::new(line.number, clock.read(member(NATIVE_TIME)), |instant| {
                        let device = roles.devices.of(|_| member(NATIVE_DEVICE))?;
                        Ok(native_reading(text, object, device, instant, now, decoded)?)
                    }));
                }
                let leaves = Leaves::of(object)?;
                let time = clock.read(roles.time.join(|column| leaves.text(&names[column]), joined_time));
                Ok(Draft::new(line.number, time, |instant| Ok(flat_reading(&leaves, names, roles, instant, now)?)))
            });
            return draft.unwrap_or_else(|refusal| Ok(Draft::refused(line.number, refusal))).map(Some);
        }
        Ok(None)
    }

    fn line(&self) -> &Line {
        &self.line
    }

    fn set_now(&mut self, now: Timestamp) {
        self.clock.now = now;
    }

    fn summary(&self) -> Summary {
        self.clock.describe(self.summary.clone())
    }
}

fn flat_reading(
    leaves: &Leaves<'_>,
    names: &[String],
    roles: &Roles,
    time: Timestamp,
    now: Timestamp,
) -> Result<Reading, Refusal> {
    let cell = |column: usize| leaves.text(&names[column]);
    let mut fields = Vec::with_capacity(leaves.len());
    for (path, node) in leaves.iter().filter(|(path, _)| roles.columns().all(|column| names[column] != *path)) {
        fields.extend(node.value()?.map(|value| Field::good(path, value)));
    }
    if let Some(long) = &roles.long {
        long.rename(cell(long.name), &mut fields)?;
    }
    Reading::new(roles.devices.of(cell)?, time, fields, None, now)
}

/// Reads a line as the native topic would, but with the device and the time that the file's options gave it.
fn native_reading(
    text: &str,
    object: Node<'_>,
    device: DeviceId,
    time: Timestamp,
    now: Timestamp,
    decoded: &mut Decoded,
) -> Result<Reading, Refusal> {
    let arrival = Arrival { at: now, nonce: 0 };
    let message = Message { topic: "", payload: &[], arrival, redelivered: false, retained: false };
    let mut output = Output::new(&message, None, decoded);
    let written = object.get(NATIVE_TIME).map_or("", Node::text);
    let outcome = if from_iso(written) == Ok(Written::Instant(time)) {
        native::decode(object, device.as_str(), &mut output)
    } else {
        // The topic knows neither a file's zone nor its notation, so it is given the time as a count.
        let (before, rest) = text.split_at(text.find(NATIVE_TIME).unwrap_or(0));
        let counted = format!("{before}{}", rest.replacen(written, &time.0.to_string(), 1));
        json::parse(counted.as_bytes(), &mut Tape::default())
            .and_then(|object| native::decode(object, device.as_str(), &mut output))
    };
    output.finish(outcome);
    match (decoded.batch.readings.pop(), decoded.batch.refused.pop()) {
        (Some(reading), _) if *reading.device() == device => Ok(reading),
        (Some(reading), _) => remake(&reading, device, time),
        (None, refused) => {
            Err(refused.map_or_else(|| Refusal::malformed("the line holds no reading"), |item| item.refusal))
        }
    }
}
