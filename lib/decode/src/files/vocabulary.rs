//! The words by which columns and cells are known. Each list is in lower case, with spaces between.

const TIME: &str = "time timestamp datetime date ts epoch unixtime tstamp stamp utc gmt zeit zeitstempel zeitpunkt \
    uhrzeit datum heure horodatage fecha hora tijd tid время дата 时间 日期 日時 時刻";
/// Words that may stand beside a time's name without making it some other time.
const TIME_QUALIFIERS: &str = "local unix iso s ms us ns and of at t collected measured measurement sample reading";
const DEVICES: &str = "device dev deviceid deveui gerät geraet appareil dispositivo";
const EQUIPMENT: &str = "turbine wtg station asset machine logger meter node equipment host hostname inverter pump \
    motor vehicle well gateway plc entity anlage";
const PLACES: &str = "sensor site location source plant room serial sn mac";
const IDENTIFIERS: &str = "id name no nr number code key serial sn";
const VALUE_NAMES: &str =
    "tag tagname name metric variable parameter measurement signal point channel key field sensor";
const VALUES: &str = "value val reading wert valeur valor";
const QUALITIES: &str = "quality status";
const ROW_NUMBERS: &str = "no nr row index idx line unnamed";
const UNITS: &str = "% ° °c °f ℃ ℉ c f k degc degf deg v mv kv a ma w kw mw wh kwh mwh va kva var kvar hz khz rpm pa hpa \
    kpa mpa bar mbar psi m mm cm km µm ft in m/s km/h mph m/s² g kg t l ml m3 m³ l/s l/min m3/h m³/h s ms min h n nm \
    ppm ppb db lux w/m2 w/m² %rh - ts rn unit units text string float double int integer";
const NO_VALUE: &str = "na n/a n.a. #n/a #na #nv <na> null none nil nat missing - -- --- – — ? . \\n";
const SPREADSHEET_ERRORS: &str = "#div/0! #value! #ref! #num! #name? #null! #wert! #zahl! #bezug!";
const FOOTERS: &str = "total totals subtotal grand sum summe gesamt average avg mean median min minimum max maximum \
    count rows records end generated exported printed";

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry.eq_ignore_ascii_case(word))
}

/// A name's words in lower case: `Wind_turbine_name` and `windTurbineName` give the same three.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower_case = false;
    for letter in name.chars() {
        if after_lower_case && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
        after_lower_case = letter.is_lowercase();
    }
    spaced.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).map(String::from).collect()
}

/// Whether a name has one of the words in `list`.
pub(super) fn mentions(name: &str, list: &str) -> bool {
    words(name).iter().any(|word| listed(list, word))
}

fn is_only(name: &str, list: &str) -> bool {
    let words = words(name);
    !words.is_empty() && words.iter().all(|word| listed(list, word))
}

/// How surely a name is that of the rows' time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TimeName {
    No,
    /// `start_time`, `created_at`
    InPart,
    /// `timestamp`, `Date Time, GMT-08:00`
    Wholly,
}

pub(super) fn time_name(name: &str) -> TimeName {
    let words = words(name);
    let is_time = |word: &String| listed(TIME, word);
    let says_time = words.iter().any(is_time) || words == ["t"] || words.last().is_some_and(|word| word == "at");
    match words.iter().all(|word| is_time(word) || listed(TIME_QUALIFIERS, word)) {
        _ if !says_time => TimeName::No,
        true => TimeName::Wholly,
        false => TimeName::InPart,
    }
}

/// Whether a column beside a date is named as its time of day. A lone `T` there is a temperature.
pub(super) fn is_time_of_day(name: &str) -> bool {
    (time_name(name) == TimeName::Wholly && words(name) != ["t"])
        || is_only(name, "hour hr hhmm")
        || words(name) == ["time", "of", "day"]
}

/// What a name says its column identifies, the likeliest device last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum DeviceName {
    /// Just `id` or `name`.
    Anything,
    Place,
    Equipment,
    Device,
}

/// Also tells whether the name ends as an identifier's does, as `pump_id` does and `pump` does not.
pub(super) fn device_name(name: &str) -> Option<(DeviceName, bool)> {
    let words = words(name);
    let subject = words.iter().rposition(|word| !listed(IDENTIFIERS, word));
    let kind = match subject.map(|at| words[at].as_str()) {
        // `Sensor 1` and `Pump 2` are one of several values.
        _ if name.ends_with(|c: char| c.is_ascii_digit()) => return None,
        Some(word) if listed(DEVICES, word) => DeviceName::Device,
        Some(word) if listed(EQUIPMENT, word) || (word == "unit" && words.len() > 1) => DeviceName::Equipment,
        Some(word) if listed(PLACES, word) => DeviceName::Place,
        None if mentions(name, PLACES) => DeviceName::Place,
        None if mentions(name, "id name") => DeviceName::Anything,
        _ => return None,
    };
    let is_identifier = words.last().is_some_and(|word| listed(IDENTIFIERS, word));
    (subject.is_none() || is_identifier || !mentions(name, "unit")).then_some((kind, is_identifier))
}

pub(super) fn names_values(name: &str) -> bool {
    is_only(name, &format!("{VALUE_NAMES} id")) && mentions(name, VALUE_NAMES)
}

pub(super) fn is_value(name: &str) -> bool {
    is_only(name, VALUES)
}

pub(super) fn is_quality(name: &str) -> bool {
    is_only(name, QUALITIES)
}

pub(super) fn may_number_rows(name: &str) -> bool {
    matches!(name, "" | "#" | "№") || is_only(name, ROW_NUMBERS)
}

pub(super) fn is_unit(cell: &str) -> bool {
    listed(UNITS, cell) || cell.starts_with(['[', '('])
}

pub(super) fn means_no_value(cell: &str) -> bool {
    listed(NO_VALUE, cell)
}

/// A formula's error, or the hashes of a number too wide for its cell.
pub(super) fn is_spreadsheet_error(cell: &str) -> bool {
    cell.starts_with("###") || listed(SPREADSHEET_ERRORS, cell)
}

pub(super) fn opens_footer(cell: &str) -> bool {
    words(cell).first().is_some_and(|word| listed(FOOTERS, word))
}

pub(super) fn boolean(cell: &str) -> Option<bool> {
    [(true, "true wahr vrai"), (false, "false falsch faux")].iter().find(|(_, list)| listed(list, cell)).map(|p| p.0)
}
