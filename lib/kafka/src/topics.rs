//! Makes the topics, or checks ones that were made beforehand.

use std::sync::Arc;

use rdkafka::{
    admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication},
    client::DefaultClientContext,
    error::RDKafkaErrorCode,
};
use tracing::info;

use crate::{Error, KINDS, KafkaSettings, Kind, PATIENCE, blocking, settings::RECORD_BYTES_MAX};

const REPLICAS: usize = 3;
const QUARANTINE_PARTITIONS_MAX: u16 = 3;
/// Bridges read the downlink from its end, so nobody wants an old record. Only closed segments are deleted.
const SHORT_LIVED: [(&str, &str); 2] = [("retention.ms", "600000"), ("segment.ms", "600000")];

/// A topic, and how to make it.
struct Wanted {
    topic: String,
    partitions: u16,
    settings: &'static [(&'static str, &'static str)],
}

pub(crate) type Admin = AdminClient<DefaultClientContext>;

/// Returns once the topics exist and can keep the promises. Topics that exist need no right to create.
pub async fn ensure_topics(settings: &KafkaSettings) -> Result<(), Error> {
    let admin: Arc<Admin> = Arc::new(settings.client_config()?.create()?);
    let of_kind = |kind| {
        let partitions = match kind {
            Kind::Reading => settings.partitions,
            Kind::Quarantined => settings.partitions.min(QUARANTINE_PARTITIONS_MAX),
            Kind::Heartbeat => 1,
        };
        Wanted { topic: settings.topic_of(kind), partitions, settings: &[] }
    };
    let downlink = Wanted { topic: settings.downlink_topic(), partitions: 1, settings: &SHORT_LIVED };
    for wanted in KINDS.map(of_kind).iter().chain([&downlink]) {
        gapless_service::retry::when("kafka", Error::is_passing, || ensure(&admin, settings, wanted)).await?;
    }
    Ok(())
}

/// As [`ensure_topics`], for a topic whose old records nobody wants.
pub(crate) async fn ensure_short_lived(settings: &KafkaSettings, topic: String, partitions: u16) -> Result<(), Error> {
    let admin: Arc<Admin> = Arc::new(settings.client_config()?.create()?);
    let wanted = Wanted { topic, partitions, settings: &SHORT_LIVED };
    gapless_service::retry::when("kafka", Error::is_passing, || ensure(&admin, settings, &wanted)).await
}

async fn ensure(admin: &Arc<Admin>, settings: &KafkaSettings, wanted: &Wanted) -> Result<(), Error> {
    let topic = &wanted.topic;
    let (mut fault, brokers) = look_up(admin, settings, topic).await?;
    if fault == Some(RDKafkaErrorCode::UnknownTopicOrPartition) {
        let named = settings.hosts.split(',').count().min(REPLICAS);
        if brokers < named {
            let cause =
                format!("{brokers} of the {named} brokers that --kafka names are up, too few to replicate {topic}");
            return Err(Error::Unavailable(cause));
        }
        create(admin, wanted, brokers.min(REPLICAS)).await?;
        // Brokers learn of a topic a moment after the controller has made it.
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        fault = look_up(admin, settings, topic).await?.0;
    }
    match fault {
        None => check(admin, topic).await,
        Some(code @ (RDKafkaErrorCode::TopicAuthorizationFailed | RDKafkaErrorCode::InvalidTopic)) => {
            Err(Error::Unusable(format!("cannot use the topic {topic}: {code}")))
        }
        Some(code) => Err(Error::Unavailable(format!("the topic {topic} is not ready: {code}"))),
    }
}

/// What is wrong with the topic, and how many brokers there are.
async fn look_up(
    admin: &Arc<Admin>,
    settings: &KafkaSettings,
    topic: &str,
) -> Result<(Option<RDKafkaErrorCode>, usize), Error> {
    let (admin, topic) = (admin.clone(), topic.to_owned());
    let looked_up = blocking(move || {
        let metadata = admin.inner().fetch_metadata(Some(&topic), PATIENCE)?;
        Ok::<_, Error>((
            metadata.topics().iter().find_map(|topic| topic.error()).map(Into::into),
            metadata.brokers().len(),
        ))
    });
    explained(settings, looked_up.await).await
}

/// Gives a question that no broker answered its real cause.
pub(crate) async fn explained<T>(settings: &KafkaSettings, outcome: Result<T, Error>) -> Result<T, Error> {
    let Err(error) = outcome else { return outcome };
    let config = settings.client_config()?;
    let cause = blocking(move || crate::security::diagnose(&config)).await?.unwrap_or_else(|| error.to_string());
    Err(Error::Unavailable(format!("cannot reach Kafka at {}: {cause}", settings.hosts)))
}

async fn create(admin: &Admin, wanted: &Wanted, replicas: usize) -> Result<(), Error> {
    let (topic, partitions, record_bytes) = (&wanted.topic, wanted.partitions, RECORD_BYTES_MAX.to_string());
    let new = NewTopic::new(topic, partitions.into(), TopicReplication::Fixed(replicas as i32))
        .set("cleanup.policy", "delete")
        .set("max.message.bytes", &record_bytes)
        .set("min.insync.replicas", if replicas == REPLICAS { "2" } else { "1" });
    let new = wanted.settings.iter().fold(new, |new, (name, value)| new.set(name, value));
    let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
    match admin.create_topics([&new], &options).await?.pop() {
        Some(Ok(_)) => info!(topic, partitions, replicas, "made the topic"),
        None | Some(Err((_, RDKafkaErrorCode::TopicAlreadyExists))) => {}
        Some(Err((_, code @ (RDKafkaErrorCode::RequestTimedOut | RDKafkaErrorCode::NotController)))) => {
            return Err(Error::Unavailable(format!("cannot make the topic {topic}: {code}")));
        }
        Some(Err((_, code))) => {
            return Err(Error::Unusable(format!("cannot make the topic {topic}: {code}; make it beforehand")));
        }
    }
    Ok(())
}

/// A user with no right to read the topic's settings gets none, and goes on unchecked.
pub(crate) async fn check(admin: &Admin, topic: &str) -> Result<(), Error> {
    let options = AdminOptions::new().request_timeout(Some(PATIENCE));
    let described = admin.describe_configs(&[ResourceSpecifier::Topic(topic)], &options).await?;
    let setting = |name| described.iter().flatten().find_map(|config| config.get(name)?.value.clone());
    if setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")) {
        let risk = "which would keep one record for each device; set cleanup.policy=delete";
        return Err(Error::Unusable(format!("the topic {topic} is compacted, {risk}")));
    }
    if setting("max.message.bytes").and_then(|bytes| bytes.parse().ok()).is_some_and(|bytes: usize| bytes < 1 << 20) {
        let next = format!("set max.message.bytes to at least {RECORD_BYTES_MAX}, which is Kafka's default");
        return Err(Error::Unusable(format!("the topic {topic} would refuse large records; {next}")));
    }
    Ok(())
}
