//! Whether Kafka keeps what it acknowledges, and for long enough.

use std::time::Duration;

use gapless_kafka::{KafkaSettings, Kind, TopicSurvey};

use super::findings::{
    Findings,
    Level::{Fail, Ok, Unknown, Warn},
};

const DAY: Duration = Duration::from_secs(24 * 3600);

pub(super) async fn check(findings: &mut Findings, settings: &KafkaSettings) {
    if let Some(survey) = findings.about("Kafka").or_fail("connection", gapless_kafka::survey(settings).await) {
        findings.add(Ok, "connection", format!("brokers: {}", survey.brokers));
        survey.topics.iter().for_each(|topic| judge(findings.about(&topic.name), topic, survey.brokers));
    }
    if let Some(registry) = &settings.registry {
        let has_ours = registry.has(&settings.topic, Kind::Reading.schema_text()).await;
        match findings.about("registry").or_fail("schema", has_ours) {
            Some(true) => findings.add(Ok, "schema", "it is registered"),
            Some(false) => findings.add(Warn, "schema", "it is not registered yet; `gapless migrate` does that"),
            None => {}
        }
    }
}

fn judge(findings: &mut Findings, topic: &TopicSurvey, brokers: usize) {
    if let Some(refusal) = &topic.refusal {
        findings.add(Fail, "topic", refusal);
    }
    if topic.partitions == 0 {
        if topic.refusal.is_none() {
            findings.add(Warn, "topic", "it does not exist yet; `gapless migrate` makes it");
            judge_replicas(findings, brokers.min(3), brokers.min(3));
        }
        return;
    }
    judge_replicas(findings, topic.replicas, topic.in_sync);
    let number = |name: &str| topic.settings.get(name).and_then(|value| value.parse::<i64>().ok());
    let Some(needed) = number("min.insync.replicas") else {
        return findings.add(Unknown, "settings", "they cannot be read without the right DescribeConfigs");
    };
    let (level, detail) = match needed {
        _ if needed > topic.in_sync as i64 => (Fail, "fewer than that are in sync, which can stop writes"),
        ..2 => (Fail, "one broker alone may acknowledge a record; set it to 2, with 3 replicas"),
        _ if needed >= topic.replicas as i64 => (Warn, "writes wait while any one broker is down"),
        _ => (Ok, "writes go on while one broker is down"),
    };
    findings.add(level, "min.insync.replicas", format!("{needed}: {detail}"));
    if topic.settings.get("unclean.leader.election.enable").is_some_and(|value| value == "true") {
        findings.add(
            Fail,
            "leader election",
            "a replica that is behind may lead; unset unclean.leader.election.enable",
        );
    }
    judge_retention(findings, number("retention.ms"), number("retention.bytes"));
}

fn judge_replicas(findings: &mut Findings, replicas: usize, in_sync: usize) {
    let (level, detail) = match replicas {
        ..2 => (Fail, "Kafka acknowledges before it syncs, so a power cut loses records; give it 3"),
        2 => (Warn, "it cannot both be safe and go on with a broker down; give it 3"),
        _ if in_sync < replicas => (Warn, "a broker is down or behind"),
        _ => (Ok, "all are in sync"),
    };
    findings.add(level, "replication", format!("{replicas}: {detail}"));
}

/// A negative limit is none.
fn judge_retention(findings: &mut Findings, millis: Option<i64>, bytes: Option<i64>) {
    match millis.map(|millis| u64::try_from(millis).map(Duration::from_millis).ok()) {
        None => findings.add(Unknown, "retention", "the broker does not give retention.ms"),
        Some(None) => findings.add(Ok, "retention", "for ever"),
        Some(Some(time)) => {
            let level = [(DAY, Fail), (3 * DAY, Warn)].into_iter().find(|(least, _)| time < *least);
            let detail = "a longer outage of the store loses readings";
            let next = if level.is_some() { "; raise retention.ms to 3 days or more" } else { "" };
            let time = humantime::format_duration(time);
            findings.add(level.map_or(Ok, |(_, level)| level), "retention", format!("{time}: {detail}{next}"));
        }
    }
    if let Some(bytes @ 0..) = bytes {
        findings.add(
            Warn,
            "retention",
            format!("past {bytes} bytes a partition loses its oldest records, stored or not"),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_setting_that_loses_records_is_named_and_a_sound_topic_passes() {
        let sound = [("min.insync.replicas", "2"), ("retention.ms", "604800000"), ("retention.bytes", "-1")];
        let (replication, minimum) = ("replication", "min.insync.replicas");
        for (replicas, in_sync, change, expected) in [
            (3, 3, sound[0], vec![]),
            (3, 3, ("retention.ms", "-1"), vec![]),
            (3, 2, sound[0], vec![(Warn, replication)]),
            (3, 1, sound[0], vec![(Warn, replication), (Fail, minimum)]),
            (2, 2, sound[0], vec![(Warn, replication), (Warn, minimum)]),
            (3, 3, (minimum, "1"), vec![(Fail, minimum)]),
            (3, 3, (minimum, "3"), vec![(Warn, minimum)]),
            (3, 3, (minimum, ""), vec![(Unknown, "settings")]),
            (3, 3, ("unclean.leader.election.enable", "true"), vec![(Fail, "leader election")]),
            (3, 3, ("retention.ms", "3600000"), vec![(Fail, "retention")]),
            (3, 3, ("retention.ms", "86400000"), vec![(Warn, "retention")]),
            (3, 3, ("retention.bytes", "1000000"), vec![(Warn, "retention")]),
        ] {
            let settings = sound.into_iter().chain([change]).map(|(name, value)| (name.into(), value.into())).collect();
            let mut findings = Findings::default();
            judge(&mut findings, &TopicSurvey { partitions: 1, replicas, in_sync, settings, ..Default::default() }, 3);
            assert_eq!(findings.faults(), expected, "{replicas} {in_sync} {change:?}");
        }
    }
}
