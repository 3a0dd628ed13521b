-- Times are nanoseconds since 1970 in UTC.
CREATE TABLE settings (name TEXT PRIMARY KEY, value INTEGER NOT NULL) STRICT;

CREATE TABLE devices (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE) STRICT;

CREATE TABLE readings (
    device INTEGER NOT NULL,
    collected_at INTEGER NOT NULL,
    event_id BLOB NOT NULL,
    received_at INTEGER NOT NULL,
    -- A JSON object. NaN and the infinities are {"number": "NaN"} and so on, to tell them from text.
    reading_values TEXT NOT NULL,
    quality TEXT,
    time_source TEXT,
    possible_repeat INTEGER,
    message_id TEXT,
    gateway TEXT,
    epoch INTEGER,
    sequence_no INTEGER,
    PRIMARY KEY (device, collected_at, event_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE event_keys (
    device INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    run BLOB NOT NULL,
    oldest INTEGER NOT NULL,
    event_ids BLOB NOT NULL,
    PRIMARY KEY (device, bucket, run)
) STRICT;

CREATE TABLE offsets (
    consumer_group TEXT NOT NULL,
    topic TEXT NOT NULL,
    kafka_partition INTEGER NOT NULL,
    next_offset INTEGER NOT NULL,
    newest_key INTEGER NOT NULL,
    PRIMARY KEY (consumer_group, topic, kafka_partition)
) STRICT;

CREATE TABLE quarantine (
    id BLOB PRIMARY KEY,
    status TEXT,
    topic TEXT NOT NULL,
    arrived_at INTEGER NOT NULL,
    nonce INTEGER NOT NULL,
    reason TEXT NOT NULL,
    cause TEXT NOT NULL,
    action TEXT NOT NULL,
    device TEXT,
    gateway TEXT,
    epoch INTEGER,
    sequence_no INTEGER,
    stored_at INTEGER NOT NULL,
    payload BLOB NOT NULL
) STRICT;

CREATE INDEX quarantine_by_age ON quarantine (stored_at);

-- Each gateway's latest heartbeat, as it was sent.
CREATE TABLE gateways (gateway TEXT PRIMARY KEY, received_at INTEGER NOT NULL, heartbeat BLOB NOT NULL) STRICT;

-- The sequence numbers that gateways say they have given out.
CREATE TABLE streams (
    gateway TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    device TEXT NOT NULL,
    first_no INTEGER NOT NULL,
    newest_no INTEGER NOT NULL,
    heard_at INTEGER NOT NULL,
    PRIMARY KEY (gateway, epoch, device)
) STRICT, WITHOUT ROWID;

-- What gateways say will never arrive.
CREATE TABLE losses (
    gateway TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    device TEXT,
    first_no INTEGER,
    end_no INTEGER,
    from_time INTEGER NOT NULL,
    to_time INTEGER NOT NULL,
    readings INTEGER NOT NULL,
    PRIMARY KEY (gateway, epoch, id)
) STRICT, WITHOUT ROWID;

-- What ingest has written and the audit has yet to take in.
CREATE TABLE changes (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL) STRICT;

CREATE TABLE marks (
    consumer_group TEXT NOT NULL,
    topic TEXT NOT NULL,
    kafka_partition INTEGER NOT NULL,
    next_offset INTEGER NOT NULL,
    complete_to INTEGER NOT NULL,
    PRIMARY KEY (consumer_group, topic, kafka_partition)
) STRICT;

CREATE TABLE hours (
    device INTEGER NOT NULL,
    hour INTEGER NOT NULL,
    timing BLOB NOT NULL,
    PRIMARY KEY (device, hour)
) STRICT, WITHOUT ROWID;

-- Apart from the timings, which are small and are read far more often.
CREATE TABLE hour_values (
    device INTEGER NOT NULL,
    hour INTEGER NOT NULL,
    value_summary BLOB NOT NULL,
    PRIMARY KEY (device, hour)
) STRICT;

CREATE TABLE arrivals (device TEXT PRIMARY KEY, body BLOB NOT NULL) STRICT;

-- Reconciliation reports and operators' actions, as JSON.
CREATE TABLE journal (name TEXT NOT NULL, at INTEGER NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (name, at)) STRICT;

-- Deleted stretches and retired gateways, as JSON.
CREATE TABLE corrections (at INTEGER NOT NULL, subject TEXT NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (at, subject)) STRICT;
