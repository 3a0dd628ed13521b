//! A reading's values split by type, as Avro records and CQL rows both hold them.

use compact_str::CompactString;

use crate::{Field, Quality, Reading, Value};

impl Reading {
    /// Its values that are doubles.
    pub fn numbers(&self) -> impl Iterator<Item = (&str, f64)> + Clone {
        self.column(|field| if let Some(Value::Number(number)) = field.value { Some(number) } else { None })
    }

    /// Its integers beyond ±2^53.
    pub fn integers(&self) -> impl Iterator<Item = (&str, i128)> + Clone {
        self.column(|field| if let Some(Value::Integer(integer)) = field.value { Some(integer) } else { None })
    }

    /// Its booleans.
    pub fn booleans(&self) -> impl Iterator<Item = (&str, bool)> + Clone {
        self.column(|field| if let Some(Value::Boolean(boolean)) = field.value { Some(boolean) } else { None })
    }

    /// Its texts.
    pub fn texts(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.column(|field| if let Some(Value::Text(text)) = &field.value { Some(text.as_str()) } else { None })
    }

    /// Its qualities other than good.
    pub fn doubts(&self) -> impl Iterator<Item = (&str, Quality)> + Clone {
        self.column(|field| Some(field.quality).filter(|quality| *quality != Quality::Good))
    }

    fn column<'a, T>(
        &'a self,
        pick: impl Fn(&'a Field) -> Option<T> + Clone,
    ) -> impl Iterator<Item = (&'a str, T)> + Clone {
        self.fields().iter().filter_map(move |field| Some((field.name.as_str(), pick(field)?)))
    }
}

impl Field {
    /// Sets the quality of the named fields, adding a field with no value where there is none of that name.
    pub fn apply_quality(fields: &mut Vec<Self>, qualities: impl IntoIterator<Item = (CompactString, Quality)>) {
        let valued = fields.len();
        for (index, (name, quality)) in qualities.into_iter().enumerate() {
            if index == 0 {
                fields.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            }
            match fields[..valued].binary_search_by(|field| field.name.cmp(&name)) {
                Ok(found) => fields[found].quality = quality,
                Err(_) => fields.push(Self { name, value: None, quality }),
            }
        }
    }
}
