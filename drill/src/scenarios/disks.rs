//! Disks that fill, and bytes that rot.

use std::{fs::File, os::unix::fs::FileExt, path::Path};

use anyhow::{Context, Result, ensure};

use crate::{
    faults::small_disk,
    stage::{Layout, Needs, Site, Stage},
};

const FULL: &str = "space";

fn need_small_disk(stage: &Stage<'_>) -> Result<(), Needs> {
    let needs =
        Needs("Linux, and leave to mount a small disk of its own, as `unshare --user --map-root-user --mount` gives");
    small_disk::is_possible(&stage.path("trial")).then_some(()).ok_or(needs)
}

pub(super) async fn full_at_the_edge(stage: &Stage<'_>) -> Result<()> {
    need_small_disk(stage)?;
    let mut site = Site::new(stage, Layout::default()).await?;
    site.add_gateway(site.record("gateway"), 1, true).await?;
    site.see_flow().await?;
    let gateway = site.gateway();
    gateway.link.cut();
    stage.note("cut the link");
    site.see_backlog(1).await?;
    stage.note("filling the gateway's disk");
    // The spool gives up receipted readings to make room, and that room is taken too.
    let is_full = async || small_disk::fill(&gateway.spool()).is_ok() && gateway.process.complains_of(FULL).await;
    stage.see("the gateway says that its disk is full", is_full).await?;
    gateway.link.mend();
    stage.note("mended the link");
    let drains = async || small_disk::fill(&gateway.spool()).is_ok() && gateway.has(|counts| counts.waiting == 0).await;
    stage.see("the backlog drains while the disk is full", drains).await?;
    small_disk::free(&gateway.spool())?;
    stage.note("made room");
    site.see_flow().await?;
    site.settle(false).await
}

pub(super) async fn full_under_standalone(stage: &Stage<'_>) -> Result<()> {
    ensure!(stage.cluster().is_err(), Needs("standalone: run it with no --kafka"));
    need_small_disk(stage)?;
    let site = Site::usual(stage, Layout { has_small_disk: true, ..Layout::default() }).await?;
    let data = site.centre.data(stage);
    stage.note("filling standalone's disk");
    let is_full = async || small_disk::fill(&data).is_ok() && site.centre.intake.complains_of("full").await;
    stage.see("standalone says that its disk is full", is_full).await?;
    site.see_backlog(2).await?;
    small_disk::free(&data)?;
    stage.note("made room");
    site.see_flow().await?;
    site.settle(false).await
}

pub(super) async fn damaged_spool(stage: &Stage<'_>) -> Result<()> {
    let site = Site::usual(stage, Layout::default()).await?;
    let gateway = site.gateway();
    gateway.link.cut();
    stage.note("cut the link");
    // Each start opens a segment, so the second holds only readings that were never sent, and is not the last.
    for _ in 0..2 {
        gateway.process.stop(stage).await?;
        gateway.process.start_again()?;
        gateway.process.ready(stage, &["link"]).await?;
        let before = site.sources[0].collected();
        let newest = || segments(&gateway.spool()).ok().and_then(|all| Some(all.last()?.1));
        let commits = async || site.sources[0].collected() > before && newest().is_some_and(|length| length > 4096);
        stage.see("the gateway, restarted, fills a new segment", commits).await?;
    }
    gateway.process.stop(stage).await?;
    let (segment, length) = segments(&gateway.spool())?.into_iter().nth_back(1).context("the spool has one segment")?;
    File::options().write(true).open(&segment)?.write_all_at(&[0xA5; 64], length / 2)?;
    stage.note("overwrote 64 bytes in the middle of the backlog");
    gateway.process.start_again()?;
    gateway.link.mend();
    stage.note("started the gateway, and mended the link");
    gateway.process.ready(stage, &[]).await?;
    stage.see("the gateway reports a loss", async || gateway.has(|counts| counts.lost > 0).await).await?;
    let is_kept = |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with("damaged-");
    ensure!(std::fs::read_dir(gateway.spool())?.flatten().any(is_kept), "the damaged bytes were not kept");
    site.see_flow().await?;
    site.settle(true).await
}

/// Oldest first, with their lengths.
fn segments(spool: &Path) -> std::io::Result<Vec<(std::path::PathBuf, u64)>> {
    let mut segments = vec![];
    for entry in std::fs::read_dir(spool)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "seg") {
            segments.push((path.clone(), path.metadata()?.len()));
        }
    }
    segments.sort();
    Ok(segments)
}
