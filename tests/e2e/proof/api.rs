//! The API's answers, its description, and who may call it.

use gapless_tests::{Api, Backend, Pipeline, Process, free_port, publish};
use serde_json::{Value, json};

use super::{after, line};
use crate::on_both_backends;

on_both_backends!(readings_are_paged_downsampled_and_exported);

const SECRETS: [&str; 2] = ["read-0123456789abcdef", "operate-0123456789abcdef"];

async fn readings_are_paged_downsampled_and_exported(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    let processes = pipeline.start(&[]).await;
    let (_console, api) = pipeline.console(&processes).await;
    let lines = (0..10)
        .map(|minute| line("a", after(60 * minute), minute as f64))
        .chain([line("a", after(240), 54.0), "{".into()]);
    let big = format!(r#"{{"collected_at":"{}","values":{{"n":18446744073709551615}}}}"#, after(0));
    publish(&pipeline.url(), lines.map(|line| ("gapless/readings/a", line)).chain([("gapless/readings/big", big)]))
        .await;
    api.until("/hours?device=a&from=2026-03-01&to=2026-03-02", "the conflict", |answer| {
        answer["hours"][0]["conflicts"] == 1
    })
    .await;

    let first = api.get("/readings?device=a&limit=5");
    let rest = api.get(&format!("/readings?device=a&limit=5&after={}", first["next"].as_str().unwrap()));
    let values = |page: &Value| {
        page["readings"].as_array().unwrap().iter().map(|r| r["values"]["v"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(
        (values(&first), values(&rest), &rest["next"]),
        (vec![0, 1, 2, 3, 4, 54], vec![5, 6, 7, 8, 9], &Value::Null)
    );
    assert_eq!(first["readings"][4]["conflicts"], json!(["v"]));
    let series = api.get(&format!("/series?device=a&from={}&to={}&points=3", after(0), after(900)));
    let lines = &series["values"]["v"];
    assert_eq!(
        [&lines["min"], &lines["max"], &lines["count"]],
        [&json!([0.0, 5.0, null]), &json!([54.0, 9.0, null]), &json!([5, 5, 0])]
    );
    assert!((lines["mean"][0].as_f64().unwrap() - 12.0).abs() < 1e-9, "the later of the two in conflict counts, once");
    assert_eq!(api.call("/export?device=a", None).1, pipeline.run(&["query", "a", "--csv"]).stdout);
    api.until("/latest?device=big", "the exact integer", |latest| latest["values"]["n"] == u64::MAX).await;

    let description = api.get("/openapi.json");
    let item =
        api.until("/quarantine", "an item", |answer| answer["items"][0].is_object()).await["items"][0]["id"].clone();
    let routes = description["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, route)| route["get"].is_object() && !path.ends_with("/export"));
    let mut checked = 0;
    for (path, route) in routes {
        let path = path
            .trim_start_matches("/api/v1")
            .replace("quarantine/{id}", &format!("quarantine/{}", item.as_str().unwrap()));
        let takes_device =
            route["get"]["parameters"].as_array().is_some_and(|all| all.iter().any(|one| one["name"] == "device"));
        let (status, body) =
            api.call(&format!("{}{}", path.replace(['{', '}'], ""), if takes_device { "?device=a" } else { "" }), None);
        let response = &route["get"]["responses"][if status == 200 { "200" } else { "default" }];
        assert_fits(
            &serde_json::from_str(&body).unwrap(),
            &response["content"]["application/json"]["schema"],
            &description,
            &path,
        );
        checked += usize::from(status == 200);
    }
    assert!(checked >= 17, "{checked} routes answered");
    for (path, status, words) in [
        ("/readings", 400, "device"),
        ("/series?device=a&from=yesterday", 400, "write a time"),
        ("/device?device=x", 404, "no readings"),
        ("/devices?limit=0", 400, "limit"),
    ] {
        let answer = api.call(path, None);
        assert!(answer.0 == status && answer.1.contains(words), "{path}: {answer:?}");
    }
}

/// Each property that a schema requires is there, at any depth, and of the stated type.
fn assert_fits(value: &Value, schema: &Value, description: &Value, place: &str) {
    if let Some(name) = schema["$ref"].as_str() {
        return assert_fits(
            value,
            description.pointer(&name[1..]).unwrap_or_else(|| panic!("{name} is not described")),
            description,
            place,
        );
    }
    let found = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if schema["type"].to_string().contains("integer") && !number.is_f64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    assert!(
        schema["type"].is_null() || schema["type"].to_string().contains(found),
        "{place}: {value} is no {}",
        schema["type"]
    );
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    list("allOf").for_each(|part| assert_fits(value, part, description, place));
    list("required")
        .filter(|_| value.is_object())
        .for_each(|name| assert!(value.get(name.as_str().unwrap()).is_some(), "{place} lacks {name}"));
    value.as_array().into_iter().flatten().for_each(|item| assert_fits(item, &schema["items"], description, place));
    for (name, member) in value.as_object().into_iter().flatten() {
        assert_fits(member, &schema["properties"][name], description, &format!("{place}.{name}"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_token_only_this_machine_and_its_own_page_get_in() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let standalone = pipeline.intake(&[]).await;
    let (api, discard) = (Api::of(&standalone), || Some(json!({"all": true})));
    assert_eq!(api.with("origin", &api.url).call("/quarantine/discard", discard()).0, 200);
    for (name, value) in [
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
        ("host", "rebound.example"),
        ("x-forwarded-for", "192.0.2.1"),
    ] {
        let statuses = [
            api.with(name, value).call("/overview", None).0,
            api.with(name, value).call("/quarantine/discard", discard()).0,
        ];
        assert_eq!(statuses, [403; 2], "{name}: {value}");
    }
    assert_eq!(api.with("content-type", "text/plain").call("/quarantine/discard", discard()).0, 400);
    assert_eq!(api.get("/actions")["actions"].as_array().unwrap().len(), 1);
    drop(standalone);

    let port = free_port();
    let exposed =
        pipeline.command(&["standalone", "--mqtt", &pipeline.port.to_string(), "--http", &format!("0.0.0.0:{port}")]);
    let exposed = Process::start(exposed, port).ready().await;
    assert_eq!((Api::of(&exposed).call("/overview", None).0, exposed.get("/metrics").unwrap().0), (401, 200));
}

#[tokio::test(flavor = "multi_thread")]
async fn tokens_have_roles_and_changes_are_recorded_under_their_names() {
    let pipeline = Pipeline::new(Backend::Standalone);
    pipeline.write("secret", &format!("{}\n", SECRETS[1]));
    let reader = format!("{{ name = 'wall', role = 'reader', secret = '{}' }}", SECRETS[0]);
    pipeline.configure(&format!(
        "console.token = [{reader}, {{ name = 'night shift', role = 'operator', secret_file = 'secret' }}]"
    ));
    let standalone = pipeline.intake(&[]).await;
    publish(&pipeline.url(), [("gapless/readings/a", "{")]).await;
    let api = Api::of(&standalone);
    let bearing = |secret| api.with("authorization", &format!("Bearer {secret}"));
    let description = api.get("/openapi.json");
    for (path, route) in description["paths"].as_object().unwrap() {
        let (path, body) =
            (path.trim_start_matches("/api/v1").replace(['{', '}'], ""), route["post"].is_object().then(|| json!({})));
        assert_eq!(
            [api.call(&path, body.clone()).0, bearing("wrong-0123456789abcdef").call(&path, body.clone()).0],
            [401; 2],
            "{path}"
        );
        // A body that a route cannot read may be refused first.
        assert!(body.is_none() || [400, 403].contains(&bearing(SECRETS[0]).call(&path, body).0), "{path}");
    }
    assert_eq!(bearing(SECRETS[0]).call("/quarantine/discard", Some(json!({"all": true}))).0, 403);

    let mut discard = pipeline.command(&["quarantine", "discard", "--all", "--url", &api.url]);
    assert!(gapless_tests::run(&mut discard, "").exited(2).stderr.contains("GAPLESS_TOKEN"));
    gapless_tests::run(discard.env("GAPLESS_TOKEN", SECRETS[1]), "").exited(0);
    pipeline.run(&["quarantine", "replay"]).exited(0);
    let actions = bearing(SECRETS[0]).get("/actions")["actions"].clone();
    assert!(actions[0]["by"].as_str().unwrap().ends_with("(command line)"));
    assert_eq!([&actions[1]["by"], &actions[1]["detail"]], ["night shift", "all items: discarded 1 items"]);
    assert!(SECRETS.iter().all(|secret| !standalone.log().contains(secret)));
}
