//! Carries out `write`, whose arguments name a device's values.
//! - Only a value under `writable` is written, and only within its limits. All are checked before any is written.
//! - A request is never repeated: with no answer, the outcome is unknown.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use compact_str::CompactString;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio_modbus::{Request, client::Client};

use super::{
    Poller, Settings,
    point::{Point, Table},
};
use crate::commands::{Call, Handler, Outcome, is_late};

/// What a value may be set to.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Bounds {
    min: Option<f64>,
    max: Option<f64>,
}

struct Writer {
    /// Many devices take few connections, so writes go one at a time.
    poller: Mutex<Poller>,
    device: gapless_model::DeviceId,
    points: BTreeMap<CompactString, (Point, Bounds)>,
}

impl Settings {
    /// The handler of its `writable` values, if it has any.
    pub fn handler(&self) -> std::io::Result<Option<Arc<dyn Handler>>> {
        let wrong =
            |cause: String| std::io::Error::other(format!("modbus {} at {}: {cause}", self.device, self.address));
        let point = |(name, bounds): (&CompactString, &Bounds)| match self.values.get(name) {
            Some(point) if point.is_writable() => {
                Ok((name.clone(), (point.inheriting(self.word_order, self.byte_order), *bounds)))
            }
            _ => Err(wrong(format!(
                "`writable.{name}` must name one of `values` that is a coil or whole holding registers"
            ))),
        };
        let points: BTreeMap<_, _> = self.writable.iter().map(point).collect::<Result<_, _>>()?;
        let (poller, device) = (Mutex::new(Poller::new(self.clone()).map_err(wrong)?), self.device.clone());
        Ok((!points.is_empty()).then(|| Arc::new(Writer { poller, device, points }) as _))
    }
}

impl Writer {
    fn requests(&self, arguments: &str) -> Result<Vec<(String, Request<'static>)>, String> {
        let arguments: BTreeMap<String, Value> = serde_json::from_str(arguments).map_err(|error| error.to_string())?;
        if arguments.is_empty() {
            return Err("the arguments name no value to write".into());
        }
        let request = |(name, value): (String, Value)| {
            let (point, Bounds { min, max }) = self.points.get(&name[..]).ok_or(format!("`{name}` is not writable"))?;
            let (min, max) = (min.unwrap_or(f64::NEG_INFINITY), max.unwrap_or(f64::INFINITY));
            let request = match (point.table, &value) {
                (Table::Coil, Value::Bool(on)) => Ok(Request::WriteSingleCoil(point.address, *on)),
                (Table::Coil, _) => Err("it takes true or false".into()),
                (_, Value::Number(number)) if number.as_f64().is_some_and(|number| (min..=max).contains(&number)) => {
                    point.words(number).map_err(String::from).map(|words| match words[..] {
                        [word] => Request::WriteSingleRegister(point.address, word),
                        _ => Request::WriteMultipleRegisters(point.address, Cow::Owned(words)),
                    })
                }
                _ => Err(format!("it takes a number from {min} to {max}")),
            };
            request.map_err(|why| format!("`{name}` cannot be {value}: {why}")).map(|request| (name, request))
        };
        arguments.into_iter().map(request).collect()
    }
}

#[async_trait::async_trait]
impl Handler for Writer {
    fn takes(&self, call: &Call) -> bool {
        call.name == "write" && call.device == self.device
    }

    async fn execute(&self, call: &Call) -> Outcome {
        let requests = match self.requests(&call.arguments) {
            Ok(requests) => requests,
            Err(cause) => return Outcome::Failed(cause),
        };
        let poller = self.poller.lock().await;
        let mut link = match poller.connect().await {
            Ok(link) => link,
            Err(cause) => return Outcome::Failed(format!("nothing was written: {cause}")),
        };
        for (written, (name, request)) in requests.into_iter().enumerate() {
            let before = format!("with {written} of the values written");
            match is_late(call) {
                true if written == 0 => return Outcome::Expired,
                true => return Outcome::Failed(format!("its time ran out {before}")),
                false => {}
            }
            match poller.in_time(link.call(request)).await {
                Ok(Ok(_)) => {}
                Ok(Err(code)) => return Outcome::Failed(format!("`{name}` is refused, {before}: {code}")),
                Err(cause) => return Outcome::Unknown(format!("`{name}`, {before}: {cause}")),
            }
        }
        Outcome::Executed(String::new())
    }
}
