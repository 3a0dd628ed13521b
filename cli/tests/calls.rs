//! Calls that need no running service, and the mistakes that users make in them.

use std::{io::Result, path::Path, process::Command};

/// The exit status, stdout and stderr of a line of shell in which `gapless` is our binary.
fn shell(directory: &Path, line: &str) -> Result<(Option<i32>, String, String)> {
    let script = format!("gapless() {{ '{}' \"$@\"; }}; {line}", env!("CARGO_BIN_EXE_gapless"));
    let output = Command::new("/bin/sh").args(["-c", &script]).current_dir(directory).env_clear().output()?;
    Ok((
        output.status.code(),
        String::from_utf8_lossy(&output.stdout).into(),
        String::from_utf8_lossy(&output.stderr).into(),
    ))
}

#[test]
fn each_mistake_exits_2_and_names_its_cause() -> Result<()> {
    let directory = tempfile::tempdir()?;
    for (name, text) in [
        ("typo.toml", "# A comment\n[store]\nretension = '1d'"),
        ("acks.toml", "[kafka.properties]\nacks = 1"),
        ("one.toml", "[scylla]\nconsistency = 'one'"),
        ("quote.toml", "[scylla]\npassword = hunter2"),
        ("shards.toml", "mqtt.shard = [{ name = 'a', subscribe = ['a/#'] }, { name = 'b', subscribe = ['b/#'] }]"),
        ("overlap.toml", "mqtt.shard = [{ name = 'a', subscribe = ['a/#'] }, { name = 'b', subscribe = ['+/b'] }]"),
        ("twins.toml", "mqtt.shard = [{ name = 'a', subscribe = ['a/#'] }, { name = 'a', subscribe = ['b/#'] }]"),
        ("local.csv", "time,t\n2026-03-01 12:00,1\n"),
    ] {
        std::fs::write(directory.path().join(name), text)?;
    }
    let anywhere = [
        ("gapless devices --config typo.toml", "typo.toml, line 3: unknown field `retension`"),
        ("gapless devices --config none.toml", "cannot read none.toml"),
        ("gapless devices --config quote.toml", "line "),
        ("gapless devices", "--data DIR"),
        ("gapless query a --data nowhere", "nowhere holds no store"),
        ("gapless query a --data d --from 2026-03-02 --to 2026-03-01", "is after the end"),
        ("gapless standalone --data d --broker ws://user:hunter2@127.0.0.1", "ws:// is not supported"),
        ("gapless standalone --data d --broker 127.0.0.1:1 --subscribe 'a#'", "not a topic filter"),
        ("gapless standalone --data d --config shards.toml", "needs --broker"),
        ("gapless standalone --data d --config shards.toml --shard c", "the configuration has [a, b]"),
        ("gapless standalone --data d --config shards.toml --broker 127.0.0.1:1 --subscribe c", "goes in a shard"),
        ("gapless standalone --data d --config overlap.toml", "a/# in the shard a overlaps +/b in b"),
        ("gapless standalone --data d --config twins.toml", "two shards are named"),
        ("gapless decode local.csv", "--timezone"),
        ("gapless decode --topic t --preset thingsboard-device", "device"),
        ("gapless quarantine list --data d --reason bad", "the reasons are malformed"),
        ("gapless simulate --late 5", "from 0 to 1"),
    ];
    let on_a_cluster = [
        ("gapless bridge --kafka 127.0.0.1:1", "give --mqtt ADDR"),
        ("gapless consumer --kafka 127.0.0.1:1 --scylla 127.0.0.1:1 --config acks.toml", "acks must be all"),
        ("gapless devices --config one.toml", "line 2: unknown variant `one`"),
        ("gapless devices --scylla 127.0.0.1:1 --keyspace 'a;b'", "lower-case letters"),
        ("gapless devices --scylla 127.0.0.1:1 --data d", "just one of"),
    ];
    for (line, cause) in anywhere.into_iter().chain(on_a_cluster.into_iter().filter(|_| cfg!(feature = "cluster"))) {
        let (status, _, stderr) = shell(directory.path(), line)?;
        assert!(
            status == Some(2) && stderr.contains(cause) && !stderr.contains("hunter2"),
            "{line}: {status:?} {stderr}"
        );
    }
    Ok(())
}

#[test]
fn flag_beats_variable_beats_file_however_windows_saved_it() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let text = "\u{feff}# Süd\r\ndata = 'from-file'\r\n";
    std::fs::write(directory.path().join("8.toml"), text)?;
    std::fs::write(
        directory.path().join("16.toml"),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    )?;
    for (line, winner) in [
        ("gapless devices --config 8.toml", "from-file"),
        ("export GAPLESS_CONFIG=16.toml; gapless devices", "from-file"),
        ("export GAPLESS_DATA=from-variable; gapless devices --config 8.toml", "from-variable"),
        ("export GAPLESS_DATA=from-variable GAPLESS_SCYLLA=127.0.0.1:1; gapless devices --data from-flag", "from-flag"),
    ] {
        let (.., stderr) = shell(directory.path(), line)?;
        assert!(stderr.contains(&format!("{winner} holds no store")), "{line}: {stderr}");
    }
    Ok(())
}

#[test]
fn decode_prints_readings_and_names_each_refused_row() -> Result<()> {
    let directory = tempfile::tempdir()?;
    std::fs::write(directory.path().join("kiln.csv"), "Zeit;t\n2026-03-01 13:00;1,5\n1970-01-01 01:00;2,5\n")?;
    let (status, stdout, stderr) = shell(directory.path(), "gapless decode kiln.csv --timezone Europe/Berlin")?;
    assert!(
        stdout.starts_with(r#"{"device":"kiln","collected_at":"2026-03-01T12:00:00Z","values":{"t":1.5}"#),
        "{stdout}"
    );
    assert!(status == Some(1) && stderr.contains("kiln.csv, line 3: time_out_of_range"), "{stderr}");

    let line = r#"echo '{"ts":1772366400000,"values":{"t":1}}' |
        gapless decode --topic v1/devices/me/telemetry --preset thingsboard-device --device chiller"#;
    let (status, stdout, _) = shell(directory.path(), line)?;
    assert!(
        status == Some(0) && stdout.starts_with(r#"{"device":"chiller","collected_at":"2026-03-01T12:00:00Z""#),
        "{stdout}"
    );
    Ok(())
}

#[test]
#[cfg(feature = "cluster")]
fn every_key_in_the_manual_is_accepted() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let example = include_str!("../../docs/configuration.md").split("```").nth(1).expect("an example");
    std::fs::write(directory.path().join("all.toml"), example.trim_start_matches("toml").replace("\n# ", "\n"))?;
    let register = "device = [{ id = 'a', group = 'billing' }, { id = 'b', group = 'trial' }]";
    std::fs::write(directory.path().join("devices.toml"), register)?;
    let (status, stdout, stderr) = shell(directory.path(), "echo 1 | gapless decode --topic a --config all.toml")?;
    assert!(status == Some(0) && stdout.contains(r#""values":{"value":1}"#), "{stderr}");
    Ok(())
}
