//! What Campbell and HOBO loggers put in their headers.

use super::cells::Record;

/// The station's name, if this is the first line of a TOA5 file.
pub(super) fn toa5_station(record: &Record) -> Option<&str> {
    (record.cell(0).eq_ignore_ascii_case("TOA5") && record.len() > 1).then(|| record.cell(1))
}

/// A HOBOware column name such as `Temp, °F (LGR S/N: 10173910, SEN S/N: 10173911, LBL: inlet)`.
struct HoboName<'a> {
    quantity: &'a str,
    logger: &'a str,
    /// The label or else the sensor's serial number.
    sensor: &'a str,
}

impl<'a> HoboName<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let (quantity, details) = name.split_at(name.to_ascii_uppercase().find("LGR S/N")?);
        let details = details.trim_end_matches([')', '）']);
        let mut values = details.split(',').filter_map(|detail| Some(detail.split_once(':')?.1.trim()));
        let logger = values.next()?;
        let quantity = quantity.trim_end_matches([' ', '(', '（']);
        Some(Self { quantity, logger, sensor: values.next_back().unwrap_or(logger) })
    }
}

/// If the names are one HOBO logger's, shortens them and gives its serial number.
pub(super) fn take_hobo_serial(names: &mut [String]) -> Option<String> {
    let originals = names.to_vec();
    let parsed: Vec<_> = originals.iter().map(|name| HoboName::parse(name)).collect();
    let serial = parsed.iter().flatten().next()?.logger;
    if parsed.iter().flatten().any(|name| name.logger != serial) {
        return None;
    }
    for (name, hobo) in names.iter_mut().zip(&parsed) {
        let Some(HoboName { quantity, sensor, .. }) = hobo else { continue };
        let is_shared = parsed.iter().flatten().filter(|other| other.quantity == *quantity).count() > 1;
        *name = if is_shared { format!("{quantity} ({sensor})") } else { (*quantity).into() };
    }
    Some(serial.into())
}
