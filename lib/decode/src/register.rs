//! The device register: which devices are expected, and the types of their values.
//! - A file that cannot be read never replaces the last good one.
//! - Looking a device up takes no lock, and a reload is seen whole or not at all.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hasher},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use arc_swap::ArcSwap;
use compact_str::CompactString;
use foldhash::HashMap;
use gapless_model::{DeviceId, Reading, Reason, Refusal, Timestamp, Value};
use serde::Deserialize;

use crate::{glob, period::Period};

/// The register's file cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the device register {}: {cause}", path.display())]
pub struct RegisterError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong, with its line where it has one.
    pub cause: String,
}

/// The type that a value must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    /// Any number.
    Number,
    /// A whole number.
    Integer,
    /// True or false.
    Boolean,
    /// Text.
    Text,
}

impl ValueType {
    /// What was expected, if `value` is something else.
    fn unmet_by(self, value: &Value) -> Option<&'static str> {
        match (self, value) {
            (Self::Number | Self::Integer, Value::Integer(_))
            | (Self::Number, Value::Number(_))
            | (Self::Boolean, Value::Boolean(_))
            | (Self::Text, Value::Text(_)) => None,
            (Self::Integer, Value::Number(number)) if number.fract() == 0.0 => None,
            (Self::Number, _) => Some("a number"),
            (Self::Integer, _) => Some("a whole number"),
            (Self::Boolean, _) => Some("a boolean"),
            (Self::Text, _) => Some("text"),
        }
    }
}

/// What the register says of a device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// How often it should report.
    pub interval: Option<Duration>,
    /// It reports only when something changes, so no silence of its is a gap.
    pub on_change: bool,
    /// The types of its values. A value that is not listed may have any type.
    pub types: BTreeMap<CompactString, ValueType>,
    /// Where it is.
    pub site: Option<CompactString>,
    /// What it belongs with.
    pub group: Option<CompactString>,
    /// The names that it reported under before.
    pub earlier_names: Vec<DeviceId>,
    /// No reading is due at these times.
    pub out_of_service: Vec<Range<Timestamp>>,
}

/// The devices that are expected, from a file that may change.
#[derive(Debug)]
pub struct Register {
    path: PathBuf,
    contents: ArcSwap<Contents>,
}

impl Register {
    /// Reads the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, RegisterError> {
        let register = Self { path: path.as_ref().into(), contents: ArcSwap::default() };
        register.reload()?;
        Ok(register)
    }

    /// One that no file is behind, from its [`text`](Self::text).
    pub fn from_text(text: &str) -> Result<Self, RegisterError> {
        let path = PathBuf::from("the store's copy of the register");
        let contents = Contents::parse(text).map_err(|cause| RegisterError { path: path.clone(), cause })?;
        Ok(Self { path, contents: ArcSwap::from_pointee(contents) })
    }

    /// As it was last read.
    pub fn text(&self) -> String {
        self.contents.load().text.clone()
    }

    /// Reads the file again, and says whether it had changed. After an error the register is as it was.
    pub fn reload(&self) -> Result<bool, RegisterError> {
        let error = |cause| RegisterError { path: self.path.clone(), cause };
        let bytes = std::fs::read(&self.path).map_err(|cause| error(cause.to_string()))?;
        // The bytes decide, since an edit can leave both the size and the modified time as they were.
        let mut hasher = DefaultHasher::new();
        hasher.write(&bytes);
        let fingerprint = Some(hasher.finish());
        if self.contents.load().fingerprint == fingerprint {
            return Ok(false);
        }
        let contents = text_of(bytes).and_then(|text| Contents::parse(&text)).map_err(error)?;
        self.contents.store(Arc::new(Contents { fingerprint, ..contents }));
        Ok(true)
    }

    /// Refuses a reading from a device that is not listed, or with a value of the wrong type.
    pub fn check(&self, reading: &Reading) -> Result<(), Refusal> {
        let (contents, device) = (self.contents.load(), reading.device());
        let Some(entry) = contents.find(device) else {
            if contents.unlisted == Unlisted::Accept {
                return Ok(());
            }
            let cause = format!("the register does not list {:?}: add it, then replay", device.as_str());
            return Err(Refusal::new(Reason::UNREGISTERED_DEVICE, cause));
        };
        for field in reading.fields() {
            if let (Some(wanted), Some(value)) = (entry.types.get(&field.name), &field.value)
                && let Some(wanted) = wanted.unmet_by(value)
            {
                let (name, quote) = (&field.name, if matches!(value, Value::Text(_)) { "\"" } else { "" });
                let cause =
                    format!("the register says that {name:?} of {device} is {wanted}, not {quote}{value}{quote}");
                return Err(Refusal::new(Reason::WRONG_TYPE, cause));
            }
        }
        Ok(())
    }

    /// A device's entry: the one with its id, or else the first whose pattern it fits.
    pub fn entry(&self, device: &DeviceId) -> Option<Arc<Entry>> {
        self.contents.load().find(device).cloned()
    }

    /// Whether readings of a device that it does not list are accepted.
    pub fn accepts_unlisted(&self) -> bool {
        self.contents.load().unlisted == Unlisted::Accept
    }

    /// Whether any device is in this group, which is in lower case.
    pub fn has_group(&self, group: &str) -> bool {
        let contents = self.contents.load();
        let mut entries = contents.ids.values().chain(contents.patterns.iter().map(|(_, entry)| entry));
        entries.any(|entry| entry.group.as_ref().is_some_and(|own| own.to_lowercase() == group))
    }

    /// The device whose earlier name this is.
    pub fn renamed(&self, name: &DeviceId) -> Option<DeviceId> {
        self.contents.load().renamed.get(name).cloned()
    }

    /// It changes whenever the file's contents do.
    pub fn version(&self) -> Option<u64> {
        self.contents.load().fingerprint
    }

    /// Every device that is listed by id, in order, so that one that has never reported can be missed.
    pub fn devices(&self) -> Vec<(DeviceId, Arc<Entry>)> {
        let contents = self.contents.load();
        let mut devices: Vec<_> =
            contents.ids.clone().into_iter().filter(|(id, _)| !contents.renamed.contains_key(id)).collect();
        devices.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        devices
    }
}

/// Windows editors and shells save UTF-16, or UTF-8 with a byte order mark, which TOML's parser skips.
fn text_of(bytes: Vec<u8>) -> Result<String, String> {
    let text = match bytes.strip_prefix(b"\xff\xfe") {
        Some(wide) => char::decode_utf16(wide.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair)))
            .collect::<Result<_, _>>()
            .ok(),
        None => String::from_utf8(bytes).ok(),
    };
    text.ok_or_else(|| "it is not Unicode text: save it as UTF-8".into())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unlisted {
    #[default]
    Quarantine,
    Accept,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    unlisted: Unlisted,
    #[serde(default)]
    device: Vec<toml::Spanned<Table>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    id: Option<CompactString>,
    ids: Vec<CompactString>,
    pattern: Option<String>,
    interval: Option<String>,
    types: BTreeMap<CompactString, ValueType>,
    site: Option<CompactString>,
    group: Option<CompactString>,
    earlier_names: Vec<DeviceId>,
    out_of_service: Vec<Period>,
}

#[derive(Debug, Default)]
struct Contents {
    fingerprint: Option<u64>,
    text: String,
    unlisted: Unlisted,
    ids: HashMap<DeviceId, Arc<Entry>>,
    patterns: Vec<(String, Arc<Entry>)>,
    renamed: HashMap<DeviceId, DeviceId>,
}

impl Contents {
    fn parse(text: &str) -> Result<Self, String> {
        let file: File = toml::from_str(text).map_err(|error| error.to_string())?;
        // An editor empties a file before it writes it. Taking that at its word would quarantine every reading.
        if file.device.is_empty() && file.unlisted == Unlisted::Quarantine {
            return Err("it lists no device: add a [[device]] table".into());
        }
        let mut contents = Self { text: text.into(), unlisted: file.unlisted, ..Self::default() };
        for table in file.device {
            let start = table.span().start;
            let line = || text.bytes().take(start).filter(|byte| *byte == b'\n').count() + 1;
            contents.add(table.into_inner()).map_err(|cause| format!("the device at line {}: {cause}", line()))?;
        }
        Ok(contents)
    }

    fn add(&mut self, table: Table) -> Result<(), String> {
        let Table { id, ids, pattern, interval, types, site, group, earlier_names, out_of_service } = table;
        if id.is_none() && ids.is_empty() && pattern.is_none() {
            return Err("it needs an `id`, `ids` or a `pattern`".into());
        }
        match &id {
            _ if earlier_names.is_empty() => {}
            Some(id) if ids.is_empty() && pattern.is_none() => {
                let id: DeviceId = id.parse().map_err(|refusal: Refusal| refusal.cause)?;
                self.renamed.extend(earlier_names.iter().map(|name| (name.clone(), id.clone())));
            }
            _ => return Err("`earlier_names` needs a table with one `id`, and no `ids` or `pattern`".into()),
        }
        let out_of_service = out_of_service.into_iter().map(Period::range).collect::<Result<_, _>>()?;
        let on_change = interval.as_ref().is_some_and(|text| text.eq_ignore_ascii_case("on-change"));
        let interval = interval.filter(|_| !on_change).map(|text| {
            let span = text.parse::<jiff::Span>().ok().filter(|span| span.is_positive());
            let duration = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
            duration
                .map(|duration| duration.unsigned_abs())
                .ok_or(format!("{text:?} is not an interval such as \"10s\", or \"on-change\""))
        });
        let entry = Arc::new(Entry {
            interval: interval.transpose()?,
            on_change,
            types,
            site,
            group,
            earlier_names,
            out_of_service,
        });
        for id in id.into_iter().chain(ids).chain(entry.earlier_names.iter().map(|name| name.as_str().into())) {
            if self.ids.insert(id.parse().map_err(|refusal: Refusal| refusal.cause)?, entry.clone()).is_some() {
                return Err(format!("{id:?} is listed twice"));
            }
        }
        self.patterns.extend(pattern.map(|pattern| (pattern, entry)));
        Ok(())
    }

    fn find(&self, device: &DeviceId) -> Option<&Arc<Entry>> {
        let by_pattern = || self.patterns.iter().find(|(pattern, _)| glob::matches(pattern, device.as_str()));
        self.ids.get(device).or_else(|| by_pattern().map(|(_, entry)| entry))
    }
}
