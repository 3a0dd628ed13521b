//! The `credentials` command, and the manual's examples.

use std::{os::unix::fs::MetadataExt, process::Command};

use gapless_tests::{Backend, Gateway, Pipeline, Process, binary, gapless, run};

use super::{Fleet, examples, reading};

#[test]
fn every_change_is_recorded_and_none_is_lost_to_another() {
    let fleet = Fleet::standalone("");
    std::thread::scope(|threads| {
        for n in 0..8 {
            let fleet = &fleet;
            threads.spawn(move || fleet.credentials(&format!("issue pump-{n} --by provisioning --out pump-{n}")));
        }
    });
    fleet.credentials("revoke pump-3 --by on-call");
    let listed = fleet.try_credentials("list --json").exited(0).lines();
    assert!(listed.len() == 8 && listed.iter().all(|entry| entry["issued"]["by"] == "provisioning"));
    let revoked: Vec<_> = listed.iter().filter(|entry| !entry["revoked"].is_null()).collect();
    assert!(matches!(revoked[..], [one] if one["name"] == "pump-3" && one["revoked"]["by"] == "on-call"));
    for secret in ["pump-0/password", "centre/tls.key", "authority/ca.key"] {
        assert_eq!(fleet.pipeline.path(secret).metadata().unwrap().mode() & 0o777, 0o600);
    }

    let before = fleet.read("credentials.toml");
    for (words, cause) in [
        ("issue pump-0", "--replace"),
        ("issue pump-0 --replace --certificate --out pump-0", "another kind of secret"),
        ("issue pump-3 --replace --keep-secret", "no secret in force"),
        ("issue a/b", "cannot name a credential"),
        ("issue north --gateway", "--devices"),
        ("issue north --authority centre", "cannot use the authority"),
        ("revoke pump-3", "no credential in force"),
        ("authority", "has an authority already"),
        ("server example:8883 --out x", "no scheme or port"),
    ] {
        let refused = fleet.try_credentials(words).exited(2).stderr;
        assert!(refused.contains(cause), "{words}: {refused}");
    }
    assert_eq!(fleet.read("credentials.toml"), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn manual_sets_up_a_listener_and_a_gateway() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let [issue, revoke] = &examples("security.md", "sh")[..] else { panic!("two blocks of shell") };
    let [listener, gateway, _] = &examples("security.md", "toml")[..] else { panic!("three configurations") };
    let shell = |script: &str| {
        let script = format!("gapless() {{ '{}' \"$@\"; }}\n{script}", gapless(&[]).get_program().display());
        run(Command::new("/bin/sh").args(["-ec", &script]).current_dir(pipeline.path("")).env_clear(), "").exited(0)
    };
    let local = |text: &str| {
        let port = pipeline.port.to_string();
        text.replace("centre.example", "127.0.0.1").replace("0.0.0.0", "127.0.0.1").replace("8883", &port)
    };
    shell(&local(issue));
    pipeline.configure(&local(listener));
    let _centre = Process::serve(pipeline.command(&["standalone"])).ready().await;
    pipeline.write("edge.toml", &local(gateway));
    let mut agent = binary("gapless-edge");
    agent.args(["run", "--stdin", "--config"]).arg(pipeline.path("edge.toml"));
    let gateway = Gateway::of(agent, pipeline.path("spool"));
    gateway.write([reading("wt-07")]).await;
    gateway.assert_closed(1, 0).await;
    assert!(shell(revoke).stdout.contains("REVOKED"));
    super::until_fault(&gateway.agent, "revoked").await;
}
