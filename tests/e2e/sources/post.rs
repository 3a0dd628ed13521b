use std::{
    io::{Read, Write},
    net::TcpStream,
};

use gapless_tests::{PATIENCE, free_port};
use serde_json::{Value, json};

use super::Site;

async fn site(more: &str) -> (Site, u16) {
    let port = free_port();
    let mut site = Site::start(&format!("post.listen = {port}\n{more}")).await;
    site.agent.until_ready().await;
    (site, port)
}

fn post(port: u16, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
    let request = ureq::post(format!("http://127.0.0.1:{port}{path}"));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let mut response = request.config().http_status_as_error(false).proxy(None).build().send(body).unwrap();
    (response.status().as_u16(), response.body_mut().read_json().unwrap())
}

fn send(port: u16, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.write_all(request.as_bytes())).unwrap();
    stream
}

fn status(mut stream: TcpStream) -> String {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_answered_survives_a_kill() {
    let (mut site, port) = site("[[mapping]]\ntopic = 'line/{device}'\ntime = 'ts'").await;
    let two = r#"[{"collected_at":1772366400,"values":{"n":1}},{"collected_at":1772366401,"values":{"n":2}}]"#;
    assert_eq!(post(port, "/readings/wt%2007", &[], two), (200, json!({ "readings": 2 })));
    assert_eq!(post(port, "/topics/line/wt%2007", &[], r#"{"ts":1772366402,"n":3}"#), (200, json!({ "readings": 1 })));
    let (code, answer) = post(port, "/readings", &[], r#"[{"device":"wt 07","values":{"n":4}},{"values":{"n":5}}]"#);
    assert_eq!((code, &answer["readings"], &answer["reason"]), (422, &json!(1), &json!("no_device")));
    site.agent.restart();
    let stored = site.pipeline.readings("wt 07", 4).await;
    assert_eq!(stored.iter().map(|reading| &reading["values"]["n"]).collect::<Vec<_>>(), [1, 2, 3, 4]);
    assert_eq!(site.pipeline.lines(&["quarantine", "list"], 1).await[0]["reason"], "no_device");
}

#[tokio::test(flavor = "multi_thread")]
async fn web_pages_and_requests_past_the_limits_store_nothing_and_hold_up_nobody() {
    let (site, port) = site("").await;
    let (path, body) = ("/readings/a", r#"{"values":{"n":1}}"#);
    let head = "POST /readings/a HTTP/1.1\r\nHost: gateway\r\n";
    let _stalled = send(port, &format!("{head}Content-Length: 50\r\n\r\n{{"));
    for header in [("Origin", "https://pages.example"), ("Origin", "null"), ("Sec-Fetch-Site", "cross-site")] {
        assert_eq!(post(port, path, &[header], body).0, 403);
    }
    assert_eq!(post(port, path, &[("Content-Encoding", "gzip")], body).0, 415);
    assert_eq!(post(port, "/other", &[], body).0, 404);
    assert_eq!(status(send(port, "GET /readings HTTP/1.1\r\nHost: gateway\r\n\r\n")), "405");
    assert_eq!(status(send(port, &format!("{head}Content-Length: 9000000000\r\n\r\n"))), "413");
    let chunked = format!("{head}Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{}", 1_000_001, " ".repeat(1_000_001));
    assert_eq!(status(send(port, &chunked)), "413");
    assert_eq!(site.collected(), 0);
    assert_eq!((post(port, path, &[], body).0, site.collected()), (200, 1));
}
