//! `[security.kafka]` as librdkafka's properties, and what a broker's refusal looks like.

use gapless_security::{Mechanism, Secrets, tls::Connector};
use gapless_service::logs::Throttle;
use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::{KafkaError, RDKafkaErrorCode},
};
use tracing::warn;

use crate::{Error, PATIENCE};

/// With no secrets it sets nothing, which leaves other schemes to `[kafka.properties]`.
pub(crate) fn apply(secrets: &Secrets, hosts: &str, config: &mut ClientConfig) -> std::io::Result<()> {
    let (tls, login) = (secrets.use_tls_with(hosts)?, secrets.login()?);
    match (tls, &login) {
        (false, None) => return Ok(()),
        (false, Some(_)) => config.set("security.protocol", "SASL_PLAINTEXT"),
        (true, None) => config.set("security.protocol", "SSL"),
        (true, Some(_)) => config.set("security.protocol", "SASL_SSL"),
    };
    if tls {
        // It names a wrong file more clearly than OpenSSL does.
        Connector::new(secrets)?;
        for (name, path) in [("ca", &secrets.ca), ("certificate", &secrets.certificate), ("key", &secrets.key)] {
            config.extend(path.iter().map(|path| (format!("ssl.{name}.location"), path.display().to_string())));
        }
    }
    if let Some(login) = login {
        let mechanism = match secrets.mechanism.unwrap_or_default() {
            Mechanism::Plain => "PLAIN",
            Mechanism::Scram256 => "SCRAM-SHA-256",
            Mechanism::Scram512 => "SCRAM-SHA-512",
        };
        config.set("sasl.mechanisms", mechanism).set("sasl.username", login.username);
        config.set("sasl.password", login.password.unwrap_or_default());
    }
    Ok(())
}

/// Logs a refused password or certificate, which would otherwise look like any other outage.
pub(crate) fn report(error: &KafkaError, reason: &str) {
    static REFUSALS: Throttle = Throttle::new();
    let is_refusal =
        matches!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL));
    if is_refusal && REFUSALS.allows() {
        warn!(cause = reason, "cannot connect to Kafka; check [security.kafka], and when the certificates expire");
    }
}

#[derive(Default)]
struct FirstFault(Mutex<Option<String>>);

impl ClientContext for FirstFault {
    fn error(&self, _: KafkaError, reason: &str) {
        self.0.lock().get_or_insert_with(|| reason.into());
    }
}

impl ConsumerContext for FirstFault {}

/// Why no broker answers. A request only times out, whether the cause is a password, a certificate or the network:
/// librdkafka tells the cause to a client that polls. It blocks.
pub(crate) fn diagnose(config: &ClientConfig) -> Result<Option<String>, Error> {
    let client: BaseConsumer<_> = config.create_with_context(FirstFault::default())?;
    client.poll(PATIENCE);
    Ok(client.context().0.lock().take())
}
