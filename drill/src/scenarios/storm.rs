//! A fleet that comes back at once. Its agents are the library's, in this process, each with its own spool and link.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use gapless_edge::{Edge, Limits, Settings};
use gapless_model::{Reading, Timestamp};

use crate::{
    faults::{Carries, Proxy},
    record::Record,
    stage::{Centre, Layout, Needs, Stage, broker_url},
};

const GATEWAYS: usize = 500;
const BACKLOG: u32 = 200;
const DESCRIPTORS_EACH: u64 = 12;

pub(super) async fn reconnect(stage: &Stage<'_>) -> Result<()> {
    let wanted = GATEWAYS as u64 * DESCRIPTORS_EACH;
    ensure!(rlimit::increase_nofile_limit(wanted)? >= wanted, Needs("6,000 open files; raise `ulimit -Hn`"));
    let centre = Centre::start(stage, Layout::default()).await?;
    let link = Proxy::to(centre.address(), Carries::Mqtt)?;
    link.cut();
    let starting = stream::iter(0..GATEWAYS).map(|number| with_backlog(stage, number, &link));
    let (edges, records): (Vec<_>, Vec<_>) = starting.buffered(8).try_collect().await?;
    stage.note(format!("{GATEWAYS} gateways each hold {BACKLOG} readings, and have no link"));
    link.mend();
    stage.note("mended the link");
    stage.see("all of them connect", async || link.connections() >= GATEWAYS as u64).await?;
    for (edge, record) in edges.iter().zip(&records) {
        let is_drained = async || edge.handle().status().await.is_ok_and(|status| status.counts.waiting == 0);
        ensure!(stage.comes(is_drained).await, "{} does not drain", record.name);
    }
    stage.note("comparing the store with the record");
    join_all(edges.into_iter().map(Edge::stop)).await;
    stage.compare(&centre, &records, false).await
}

async fn with_backlog(stage: &Stage<'_>, number: usize, link: &Proxy) -> Result<(Edge, Record)> {
    let name = stage.name(&number.to_string());
    let url = broker_url(link.address())?;
    let limits = Limits { size_max: bytesize::ByteSize::mib(1), ..Limits::default() };
    let edge = Edge::start(Settings { limits, ..Settings::new(&name, stage.path(&number.to_string()), url) }).await?;
    let mut record = Record { gateway: Some(name.clone()), offered: BACKLOG.into(), ..Record::new(name, 1, 1) };
    record.start = record.start.minus(record.step * BACKLOG);
    let reading = |number| {
        Reading::new(
            record.device(number).parse()?,
            record.time(number),
            Record::fields(number),
            None,
            Timestamp::now(),
        )
    };
    edge.handle().record((0..record.offered).map(reading).collect::<Result<_, _>>()?).await?;
    record.collected = record.offered;
    Ok((edge, record))
}
