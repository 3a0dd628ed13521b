-- Commands, kept for 90 days. A command's id is the stamp of the entry that issued it.
CREATE TABLE IF NOT EXISTS command_log (
    day_ns bigint,
    stamp_ns bigint,
    open_until_ns bigint,
    entry blob,
    PRIMARY KEY (day_ns, stamp_ns)
) WITH default_time_to_live = 7776000;

CREATE TABLE IF NOT EXISTS command_steps (
    command bigint,
    digest blob,
    steps blob,
    PRIMARY KEY (command, digest)
) WITH default_time_to_live = 7776000;

CREATE TABLE IF NOT EXISTS command_claims (
    command bigint,
    target bigint,
    claimant bigint,
    PRIMARY KEY ((command, target), claimant)
) WITH default_time_to_live = 7776000;

INSERT INTO migrations (version) VALUES (2);
