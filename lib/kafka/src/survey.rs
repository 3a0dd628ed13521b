//! What the cluster says of itself and of our topics. Nothing is changed.

use std::{collections::BTreeMap, sync::Arc};

use rdkafka::{
    admin::{AdminOptions, ResourceSpecifier},
    error::RDKafkaErrorCode,
};

use crate::{
    Error, KINDS, KafkaSettings, PATIENCE, blocking,
    topics::{Admin, check, explained},
};

/// The cluster.
pub struct Survey {
    /// How many brokers are up.
    pub brokers: usize,
    /// The topics that hold data. The downlink is left out, since what it loses is sent again.
    pub topics: Vec<TopicSurvey>,
}

/// One topic.
#[derive(Default)]
pub struct TopicSurvey {
    /// Its name.
    pub name: String,
    /// Zero if it does not exist.
    pub partitions: usize,
    /// The fewest that a partition has.
    pub replicas: usize,
    /// The fewest that a partition has in sync.
    pub in_sync: usize,
    /// Its settings, or none if we may not read them.
    pub settings: BTreeMap<String, String>,
    /// Why a bridge or a consumer would not start on it.
    pub refusal: Option<String>,
}

/// Asks once.
pub async fn survey(settings: &KafkaSettings) -> Result<Survey, Error> {
    let admin: Arc<Admin> = Arc::new(settings.client_config()?.create()?);
    let mut survey = Survey { brokers: 0, topics: vec![] };
    for name in KINDS.map(|kind| settings.topic_of(kind)) {
        let asker = admin.clone();
        let (brokers, mut topic) = explained(settings, blocking(move || look_up(&asker, name)).await).await?;
        if topic.partitions > 0 {
            let options = AdminOptions::new().request_timeout(Some(PATIENCE));
            let described = admin.describe_configs(&[ResourceSpecifier::Topic(&topic.name)], &options).await?;
            let entries = described.into_iter().flatten().flat_map(|config| config.entries);
            topic.settings = entries.filter_map(|entry| Some((entry.name, entry.value?))).collect();
            topic.refusal = check(&admin, &topic.name).await.err().map(|error| error.to_string());
        }
        survey.brokers = brokers;
        survey.topics.push(topic);
    }
    Ok(survey)
}

fn look_up(admin: &Admin, name: String) -> Result<(usize, TopicSurvey), Error> {
    let metadata = admin.inner().fetch_metadata(Some(&name), PATIENCE)?;
    let partitions = || metadata.topics().iter().flat_map(|topic| topic.partitions());
    let fault = metadata.topics().iter().find_map(|topic| topic.error()).map(RDKafkaErrorCode::from);
    let fault = fault.filter(|code| *code != RDKafkaErrorCode::UnknownTopicOrPartition);
    let topic = TopicSurvey {
        partitions: partitions().count(),
        replicas: partitions().map(|partition| partition.replicas().len()).min().unwrap_or(0),
        in_sync: partitions().map(|partition| partition.isr().len()).min().unwrap_or(0),
        settings: BTreeMap::new(),
        refusal: fault.map(|code| format!("cannot use the topic {name}: {code}")),
        name,
    };
    Ok((metadata.brokers().len(), topic))
}
