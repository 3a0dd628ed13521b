//! Posts each alert as it fires and as it resolves, in order. Its URL may be a secret, so no message shows it.

use std::{str::FromStr, time::Duration};

use backon::{BlockingRetryable, ExponentialBuilder};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tracing::warn;
use ureq::http::Uri;

use super::alerts::Change;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Pauses double from a second to a minute, so this is about a quarter of an hour.
const TRIES: usize = 20;
/// Past this many, further ones are dropped and counted.
const WAITING_MAX: usize = 10_000;

/// Where alerts are posted.
#[derive(Clone, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Webhook(Uri);

impl FromStr for Webhook {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let uri = text.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        uri.map(Self).ok_or_else(|| "a webhook is written as https://HOST/PATH".into())
    }
}

impl TryFrom<String> for Webhook {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

pub(super) struct Posts(mpsc::Sender<Value>);

impl Webhook {
    pub(super) fn start(self) -> Posts {
        let (posts, mut waiting) = mpsc::channel::<Value>(WAITING_MAX);
        metrics::counter!("gapless_webhook_failures_total").increment(0);
        std::thread::spawn(move || {
            let agent =
                ureq::Agent::config_builder().timeout_global(Some(TIMEOUT)).max_redirects(0).build().new_agent();
            while let Some(body) = waiting.blocking_recv() {
                let post = || match agent.post(self.0.clone()).send_json(&body) {
                    Ok(response) if !response.status().is_success() => {
                        Err(ureq::Error::StatusCode(response.status().as_u16()))
                    }
                    outcome => outcome.map(drop),
                };
                let may_pass = |error: &_| !matches!(error, ureq::Error::StatusCode(300..=407 | 409..=428 | 430..=499));
                let tries = post.retry(ExponentialBuilder::new().with_max_times(TRIES)).sleep(std::thread::sleep);
                if let Err(error) = tries.when(may_pass).notify(|error, _| failed(error)).call() {
                    failed(&error);
                }
            }
        });
        Posts(posts)
    }
}

impl Posts {
    pub(super) fn send(&self, change: &Change) {
        let mut body = json!(change);
        // Chat services show this field. They read these three characters as mark-up, and a device chose its own name.
        let text = format!(
            "[{}] {}",
            body["status"].as_str().unwrap_or_default(),
            body["summary"].as_str().unwrap_or_default()
        );
        body["text"] = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").into();
        if self.0.try_send(body).is_err() {
            failed(&"too many alerts wait for it");
        }
    }
}

fn failed(cause: &dyn std::fmt::Display) {
    static FAILURES: gapless_service::logs::Throttle = gapless_service::logs::Throttle::new();
    metrics::counter!("gapless_webhook_failures_total").increment(1);
    if FAILURES.allows() {
        warn!(%cause, "cannot post an alert to the webhook");
    }
}
