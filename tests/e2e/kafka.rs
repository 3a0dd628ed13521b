//! What tests do to Kafka and the store behind the pipeline's back.

use gapless_tests::{PATIENCE, Pipeline, until};
use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    producer::{FutureProducer, FutureRecord},
};
use scylla::client::session_builder::SessionBuilder;

fn client<T: rdkafka::config::FromClientConfig>(pipeline: &Pipeline) -> T {
    ClientConfig::new()
        .set("partitioner", "murmur2_random")
        .set("bootstrap.servers", pipeline.servers.kafka())
        .set("group.id", &pipeline.name)
        .create()
        .unwrap()
}

fn partitions(pipeline: &Pipeline, consumer: &BaseConsumer, offset: Offset) -> TopicPartitionList {
    let metadata = consumer.fetch_metadata(Some(&pipeline.name), PATIENCE).unwrap();
    let mut list = TopicPartitionList::new();
    list.add_partition_range(&pipeline.name, 0, metadata.topics()[0].partitions().len() as i32 - 1);
    list.set_all_offsets(offset).unwrap();
    list
}

fn sum(offsets: &TopicPartitionList) -> usize {
    offsets.elements().iter().map(|element| element.offset().to_raw().unwrap().max(0) as usize).sum()
}

/// How many records the group has committed.
pub(crate) fn committed(pipeline: &Pipeline) -> usize {
    let consumer = client(pipeline);
    sum(&consumer_offsets(pipeline, &consumer))
}

fn consumer_offsets(pipeline: &Pipeline, consumer: &BaseConsumer) -> TopicPartitionList {
    consumer.committed_offsets(partitions(pipeline, consumer, Offset::Invalid), PATIENCE).unwrap()
}

/// Waits until the group has committed every record.
pub(crate) async fn until_committed(pipeline: &Pipeline) {
    let consumer: BaseConsumer = client(pipeline);
    let ends = sum(&consumer.offsets_for_times(partitions(pipeline, &consumer, Offset::End), PATIENCE).unwrap());
    until("every record is committed", async || (sum(&consumer_offsets(pipeline, &consumer)) == ends).then_some(()))
        .await;
}

/// Waits until the group is in this state, such as `Stable`, with this many members.
pub(crate) async fn until_group(pipeline: &Pipeline, state: &str, members: usize) {
    let consumer: BaseConsumer = client(pipeline);
    until(&format!("the group is {state} with {members} members"), async || {
        let list = consumer.fetch_group_list(Some(&pipeline.name), PATIENCE).ok()?;
        list.groups().iter().any(|group| group.state() == state && group.members().len() == members).then_some(())
    })
    .await;
}

pub(crate) async fn produce(pipeline: &Pipeline, key: &str, value: Option<&[u8]>) {
    let mut record = FutureRecord::to(&pipeline.name).key(key);
    record.payload = value;
    client::<FutureProducer>(pipeline).send(record, PATIENCE).await.unwrap();
}

pub(crate) async fn create_topic(pipeline: &Pipeline, name: &str, setting: (&str, &str)) {
    let topic = NewTopic::new(name, 2, TopicReplication::Fixed(1)).set(setting.0, setting.1);
    let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
    client::<AdminClient<DefaultClientContext>>(pipeline)
        .create_topics([&topic], &options)
        .await
        .unwrap()
        .remove(0)
        .unwrap();
}

pub(crate) async fn grow_to(pipeline: &Pipeline, partitions: usize) {
    let (more, options) = (NewPartitions::new(&pipeline.name, partitions), AdminOptions::new());
    let admin = client::<AdminClient<DefaultClientContext>>(pipeline);
    admin.create_partitions([&more], &options.operation_timeout(Some(PATIENCE))).await.unwrap().remove(0).unwrap();
}

/// Deletes every record, as retention would.
pub(crate) async fn delete_records(pipeline: &Pipeline) {
    let ends = partitions(pipeline, &client(pipeline), Offset::End);
    let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
    client::<AdminClient<DefaultClientContext>>(pipeline).delete_records(&ends, &options).await.unwrap();
}

/// Runs statements in which `$` stands for the keyspace.
pub(crate) async fn cql(pipeline: &Pipeline, statements: &[&str]) {
    let session = SessionBuilder::new().known_node(&pipeline.cql).build().await.unwrap();
    for statement in statements {
        session.query_unpaged(statement.replace('$', &pipeline.name), ()).await.unwrap();
    }
}
