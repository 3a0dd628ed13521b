-- Only CQL that ScyllaDB and Cassandra both accept. Columns that end in _ns are nanoseconds since 1970 in UTC.
CREATE TABLE IF NOT EXISTS settings (name text PRIMARY KEY, value bigint);

CREATE TABLE IF NOT EXISTS readings (
    device text,
    bucket timestamp,
    collected_at timestamp,
    -- Nanoseconds within the millisecond.
    nanos int,
    event_id blob,
    received_ns bigint,
    numbers frozen<map<text, double>>,
    -- Integers beyond 2^53.
    integers frozen<map<text, varint>>,
    booleans frozen<map<text, boolean>>,
    texts frozen<map<text, text>>,
    quality frozen<map<text, text>>,
    time_source text,
    possible_repeat boolean,
    message_id text,
    gateway text,
    epoch bigint,
    sequence_no bigint,
    PRIMARY KEY ((device, bucket), collected_at, nanos, event_id)
);

CREATE TABLE IF NOT EXISTS buckets (device text, bucket timestamp, PRIMARY KEY (device, bucket));

CREATE TABLE IF NOT EXISTS event_keys (
    device text,
    bucket timestamp,
    run blob,
    oldest_ns bigint,
    event_ids blob,
    PRIMARY KEY ((device, bucket), run)
);

CREATE TABLE IF NOT EXISTS offsets (
    consumer_group text,
    topic text,
    kafka_partition int,
    next_offset bigint,
    newest_key_ns bigint,
    PRIMARY KEY (consumer_group, topic, kafka_partition)
);

CREATE TABLE IF NOT EXISTS quarantine (
    slot timestamp,
    id blob,
    status text,
    topic text,
    arrived_ns bigint,
    nonce bigint,
    reason text,
    cause text,
    action text,
    device text,
    gateway text,
    epoch bigint,
    sequence_no bigint,
    payload blob,
    PRIMARY KEY (slot, id)
);

CREATE TABLE IF NOT EXISTS quarantine_slots (day timestamp, slot timestamp, PRIMARY KEY (day, slot));

-- Each gateway's latest heartbeat: when it was received, and its bytes.
CREATE TABLE IF NOT EXISTS gateways (gateway text PRIMARY KEY, latest tuple<bigint, blob>);

-- The sequence numbers that gateways say they have given out.
CREATE TABLE IF NOT EXISTS streams (
    gateway text,
    epoch bigint,
    device text,
    first_no bigint,
    newest_no bigint,
    -- 2^63 - 1, less the time at which that number was first heard of.
    heard_backwards_ns bigint,
    PRIMARY KEY (gateway, epoch, device)
);

-- What gateways say will never arrive.
CREATE TABLE IF NOT EXISTS losses (
    gateway text,
    epoch bigint,
    id bigint,
    kind text,
    device text,
    first_no bigint,
    end_no bigint,
    from_ns bigint,
    to_ns bigint,
    readings bigint,
    PRIMARY KEY (gateway, epoch, id)
);

-- What ingest has written and the audit has yet to take in.
CREATE TABLE IF NOT EXISTS changes (writer bigint, part bigint, number bigint, body blob, PRIMARY KEY ((writer, part), number));

CREATE TABLE IF NOT EXISTS change_logs (writer bigint PRIMARY KEY, newest bigint, written_ns bigint, consumed bigint);

CREATE TABLE IF NOT EXISTS marks (
    consumer_group text,
    topic text,
    kafka_partition int,
    next_offset bigint,
    complete_to_ns bigint,
    PRIMARY KEY (consumer_group, topic, kafka_partition)
);

CREATE TABLE IF NOT EXISTS hours (device text, hour timestamp, timing blob, value_summary blob, PRIMARY KEY (device, hour));

CREATE TABLE IF NOT EXISTS arrivals (device text PRIMARY KEY, body blob);

-- Reconciliation reports and operators' actions, as JSON.
CREATE TABLE IF NOT EXISTS journal (name text, at_ns bigint, entry text, PRIMARY KEY (name, at_ns))
    WITH CLUSTERING ORDER BY (at_ns DESC);

-- Deleted stretches and retired gateways, as JSON, all on shelf 0.
CREATE TABLE IF NOT EXISTS corrections (shelf int, at_ns bigint, subject text, entry text, PRIMARY KEY (shelf, at_ns, subject));

CREATE TABLE IF NOT EXISTS migrations (version int PRIMARY KEY);

INSERT INTO migrations (version) VALUES (1);
