//! Kafka and the schema registry, set up so that no promise breaks.

mod downlink;
mod extents;
mod fetcher;
mod group;
mod lag;
mod partition;
mod records;
mod registry;
mod scratch;
mod security;
mod settings;
mod signals;
mod sink;
mod survey;
mod topics;

use std::time::Duration;

pub use downlink::{KafkaDownlink, follow_downlink};
pub use extents::Extents;
pub use gapless_schemas::Kind;
pub use group::Group;
pub use partition::Partition;
pub use records::{Fetched, Records};
pub use registry::RegistryUrl;
pub use scratch::Scratch;
pub use settings::KafkaSettings;
pub use signals::{follow_signals, write_signals};
pub use sink::KafkaSink;
pub use survey::{Survey, TopicSurvey, survey};
pub use topics::ensure_topics;

/// How long one question to a broker may take.
const PATIENCE: Duration = Duration::from_secs(5);
const KINDS: [Kind; 3] = [Kind::Reading, Kind::Quarantined, Kind::Heartbeat];

/// Why Kafka or the registry did not do as asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It may work later.
    #[error("{0}")]
    Unavailable(String),
    /// It will not work until someone changes a setting or the cluster.
    #[error("{0}")]
    Unusable(String),
}

impl Error {
    /// Whether waiting may help.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }
}

impl From<rdkafka::error::KafkaError> for Error {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        use rdkafka::error::KafkaError::{ClientConfig, ClientCreation};
        match error {
            // Its own message would quote the value, which may be a password.
            ClientConfig(_, cause, key, _) => Self::Unusable(format!("the Kafka property {key} is wrong: {cause}")),
            ClientCreation(cause) => Self::Unusable(format!("the Kafka properties do not fit together: {cause}")),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

/// Runs one of librdkafka's or the registry's calls, all of which block.
async fn blocking<T: Send + 'static, E: Into<Error> + Send + 'static>(
    call: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(call).await.map_err(|error| Error::Unavailable(error.to_string()))?.map_err(Into::into)
}
