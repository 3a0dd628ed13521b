-- Commands. Times are nanoseconds since 1970 in UTC, and a command's id is the stamp of the entry that issued it.
CREATE TABLE command_log (stamp INTEGER PRIMARY KEY, open_until INTEGER NOT NULL, entry BLOB NOT NULL) STRICT;

CREATE TABLE command_steps (command INTEGER NOT NULL, steps BLOB NOT NULL) STRICT;
CREATE INDEX command_steps_by_command ON command_steps (command);

CREATE TABLE command_claims (
    command INTEGER NOT NULL,
    target INTEGER NOT NULL,
    claimant INTEGER NOT NULL,
    PRIMARY KEY (command, target)
) STRICT, WITHOUT ROWID;
