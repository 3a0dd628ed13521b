//! The archive and the Debian package, made from the binaries under test and run outside the checkout.

use std::{path::Path, process::Command};

use gapless_tests::{Load, Process, binary, free_port, root, run, skipped, until};

fn pack(script: &str, out: &Path) -> String {
    let binaries = Path::new(binary("gapless").get_program()).parent().unwrap().to_owned();
    run(Command::new(root().join("packaging").join(script)).arg(binaries).arg(out), "").exited(0).stdout.trim().into()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes a while"]
async fn packaged_edge_feeds_the_archived_centre() {
    if Command::new("dpkg-deb").arg("--version").output().is_err() {
        return skipped("the packages, since dpkg-deb is not on the PATH");
    }
    let place = tempfile::tempdir().unwrap();
    let command = |line: &str| {
        let mut command = Command::new("bash");
        command.args(["-ec", line]).current_dir(place.path()).env_clear().env("PATH", "/usr/bin:/bin");
        command
    };
    let shell = |line: &str| run(&mut command(line), "").exited(0).stdout;
    let (archive, package) = (pack("archive.sh", place.path()), pack("deb.sh", place.path()));
    shell(&format!(
        "sha256sum --check *.sha256; tar -xf {archive} --strip-components 1; dpkg-deb --extract {package} ."
    ));
    shell("grep ExecStart=/usr/bin/gapless-edge lib/systemd/system/*.service");
    for (program, start, whole) in [("gapless", "doc", "doctor\n"), ("gapless-edge", "sta", "status\n")] {
        let typed = format!("COMP_WORDS=({program} {start}); COMP_CWORD=1; read -ra words < <(complete -p {program})");
        let complete = format!("${{words[-2]}} {program} {start} {program}; echo ${{COMPREPLY[*]}}");
        assert_eq!(shell(&format!("source completions/{program}.bash; {typed}; {complete}")), whole);
    }

    let (mqtt, http, load) = (free_port(), free_port(), Load { devices: 1, readings: 20 });
    let centre = command(&format!("exec bin/gapless standalone --data store --mqtt {mqtt} --http {http}"));
    let centre = Process::start(centre, http).ready().await;
    assert!(centre.get("/").is_some_and(|(status, page)| status == 200 && page.contains("<html")));
    let lines: Vec<u8> = load.messages().flat_map(|(_, line)| [&line[..], b"\n"].concat()).collect();
    std::fs::write(place.path().join("readings"), lines).unwrap();
    let flags = format!("--id north --spool spool --broker mqtt://127.0.0.1:{mqtt} --http {}", free_port());
    let edge = format!("exec usr/bin/gapless-edge run --config etc/gapless/edge.toml {flags} --stdin <readings");
    let _edge = Process::start(command(&edge), 0);
    let stored = || shell("bin/gapless query wt-00 --data store --json").lines().count();
    until("the readings are stored", async || (stored() == load.readings).then_some(())).await;
}
