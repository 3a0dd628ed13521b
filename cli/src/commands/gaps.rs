//! `gapless gaps`

use std::{io::Write, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use gapless_audit::{Auditor, CheckedBy, Gap, word};
use gapless_model::{DeviceId, Reading};
use gapless_store::conflicts;
use itertools::Itertools;
use serde_json::json;

use crate::{
    Outcome,
    config::Config,
    decoding::RegisterArgs,
    print::{self, Table},
    stores::StoreArgs,
    when::Between,
};

const DEVICES_AT_ONCE: usize = 16;
const ROWS_A_PAGE: usize = 1000;
/// A store that is further behind than this is said to be.
const BEHIND: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "A gap lies between the two times that are printed. The exit status is 1 if there is one.")]
pub(crate) struct Args {
    /// Only these devices
    #[arg(value_name = "DEVICE")]
    devices: Vec<DeviceId>,
    #[command(flatten)]
    between: Between,
    /// List the times at which readings disagree, in place of the gaps
    #[arg(long)]
    conflicts: bool,
    /// Read every reading, and trust no stored summary
    #[arg(long)]
    rescan: bool,
    #[command(flatten)]
    register: RegisterArgs,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(Default)]
struct Tally {
    gaps: usize,
    missing: u64,
    conflicts: u64,
    by_time: usize,
    unchecked: usize,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<Outcome> {
    let (range, store) = (args.between.range()?, args.store.open(config).await?);
    let register = args.register.or_stored(config, &*store).await?;
    let mut survey = Auditor::survey(store.clone(), register).await?;
    survey.trusts_no_summary = args.rescan;
    let known = survey.devices();
    if let Some(unknown) = args.devices.iter().find(|device| known.binary_search(&survey.present_name(device)).is_err())
    {
        anyhow::bail!("{unknown} has no readings; `gapless devices` lists the devices that do");
    }
    let devices = if args.devices.is_empty() { known } else { args.devices };
    let mut findings = stream::iter(&devices).map(|device| survey.examine(device, &range)).buffered(DEVICES_AT_ONCE);
    let header: &[_] = if args.conflicts {
        &["device", "time", "values"]
    } else {
        &["device", "kind", "from", "to", "missing", "cause"]
    };
    let (mut out, mut table, mut rows, mut tally) = (print::stdout(), Table::default(), vec![], Tally::default());
    while let Some(finding) = findings.try_next().await? {
        let checked_by = finding.describe(&[]).checked_by;
        tally.by_time += usize::from(checked_by == CheckedBy::Time);
        tally.unchecked += usize::from(checked_by == CheckedBy::Nothing);
        for gap in finding.gaps(&range).filter(|_| !args.conflicts) {
            (tally.gaps, tally.missing) = (tally.gaps + 1, tally.missing.saturating_add(gap.missing));
            if json { print::json_line(&mut out, gap)? } else { rows.push(gap_row(gap)) }
        }
        let mut instants = finding.conflicts(&store, &range);
        while let Some(readings) = instants.try_next().await? {
            tally.conflicts += 1;
            let (device, time, names) = (readings[0].device(), readings[0].collected_at(), conflicts(&readings));
            match (args.conflicts, json) {
                (false, _) => {}
                (true, true) => print::json_line(
                    &mut out,
                    &json!({"device": device, "collected_at": time, "names": names, "readings": readings}),
                )?,
                (true, false) => rows.push(vec![
                    device.to_string(),
                    time.to_string(),
                    names.iter().map(|name| sides(&readings, name)).join("; "),
                ]),
            }
        }
        if rows.len() >= ROWS_A_PAGE {
            table.rows(&mut out, header, std::mem::take(&mut rows))?;
        }
    }
    table.rows(&mut out, header, rows)?;
    out.flush()?;
    tally.say(devices.len(), args.conflicts);
    if let Some(complete_to) = survey.complete_to().filter(|time| gapless_model::Timestamp::now().since(*time) > BEHIND)
    {
        eprintln!(
            "the store has had nothing since {}, so no silence after that is counted",
            complete_to.floor(Duration::from_secs(1))
        );
    }
    Ok(if tally.gaps > 0 || (args.conflicts && tally.conflicts > 0) { Outcome::Finding } else { Outcome::Success })
}

impl Tally {
    fn say(&self, devices: usize, lists_conflicts: bool) {
        let Self { gaps, missing, conflicts, by_time, unchecked } = self;
        if lists_conflicts {
            return eprintln!("{conflicts} conflicts in {devices} devices");
        }
        let by_sequence = devices - by_time - unchecked;
        eprintln!(
            "{gaps} gaps, {missing} readings missing; {by_sequence} devices checked by sequence, {by_time} by time only"
        );
        if *unchecked > 0 {
            eprintln!(
                "{unchecked} devices have never reported, or have no gateway and no interval, so were not checked"
            );
        }
        if *conflicts > 0 {
            eprintln!("{conflicts} times have readings that disagree; --conflicts lists them");
        }
    }
}

fn gap_row(gap: &Gap) -> Vec<String> {
    let to = if gap.open { "now".into() } else { gap.to.to_string() };
    vec![
        gap.device.to_string(),
        word(gap.kind),
        gap.from.to_string(),
        to,
        gap.missing.to_string(),
        word(gap.cause).replace('_', " "),
    ]
}

fn sides(readings: &[Reading], name: &str) -> String {
    let fields = readings.iter().flat_map(Reading::fields).filter(|field| field.name == name);
    print::shortened(&format!("{name} = {}", fields.map(print::cell).join(" or ")), 100)
}
