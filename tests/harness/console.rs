//! Calls a console's API.

use serde_json::Value;

use crate::{PATIENCE, Process, until};

/// One caller of one console.
pub struct Api {
    /// The console's address, as `--url` takes it.
    pub url: String,
    /// What it sends with each request.
    pub headers: Vec<(&'static str, String)>,
}

impl Api {
    /// For standalone or a console, with no token.
    pub fn of(process: &Process) -> Self {
        Self { url: process.url(), headers: vec![] }
    }

    /// The same, with one more header.
    pub fn with(&self, name: &'static str, value: &str) -> Self {
        Self { url: self.url.clone(), headers: self.headers.iter().cloned().chain([(name, value.into())]).collect() }
    }

    /// The status and the body of a GET or, with a body, of a POST.
    pub fn call(&self, path: &str, body: Option<Value>) -> (u16, String) {
        let request = ureq::http::Request::builder().method(if body.is_some() { "POST" } else { "GET" });
        let mut request = request.uri(format!("{}/api/v1{path}", self.url)).header("content-type", "application/json");
        let headers = request.headers_mut().expect("a request");
        self.headers.iter().for_each(|(name, value)| drop(headers.insert(*name, value.parse().expect("a header"))));
        let settings =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE));
        let request = request.body(body.map(|body| body.to_string()).unwrap_or_default()).expect("a request");
        let mut response = settings.build().new_agent().run(request).expect("the console answers");
        (response.status().as_u16(), response.body_mut().with_config().read_to_string().expect("text"))
    }

    /// A GET that must succeed.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        json(self.call(path, None))
    }

    /// A POST that must succeed.
    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        json(self.call(path, Some(body)))
    }

    /// Waits until an answer is as wanted, and gives it.
    pub async fn until(&self, path: &str, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let answer = async || serde_json::from_str(&self.call(path, None).1).ok().filter(&is_wanted);
        until(&format!("{path} shows {what}"), answer).await
    }
}

#[track_caller]
fn json((status, body): (u16, String)) -> Value {
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).expect("JSON")
}
