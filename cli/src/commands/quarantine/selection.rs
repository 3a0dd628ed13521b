//! The flags that choose quarantined items.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gapless_console::quarantine::{Selection, Wanted, reason};
use gapless_model::{QuarantineId, Reason};

use crate::{stores::StoreArgs, when::Between};

#[derive(clap::Args)]
pub(crate) struct SelectionArgs {
    /// Only these items
    #[arg(value_name = "ID")]
    ids: Vec<QuarantineId>,
    /// Only items refused for this reason; may be repeated
    #[arg(long, value_parser = reason)]
    reason: Vec<Reason>,
    /// Only items from this topic; + and # are wildcards
    #[arg(long, value_name = "FILTER")]
    topic: Option<String>,
    #[command(flatten)]
    arrived: Between,
    /// Only items in this state [default: open, or any if ids are given]
    #[arg(long, value_parser = PossibleValuesParser::new(["open", "replayed", "discarded", "any"])
        .try_map(|word| serde_json::from_value::<Wanted>(word.into())))]
    status: Option<Wanted>,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pub(super) store: StoreArgs,
}

impl SelectionArgs {
    pub(super) fn selection(&self, all: bool) -> Selection {
        let (ids, reason) =
            (self.ids.iter().map(ToString::to_string).collect(), self.reason.iter().map(ToString::to_string).collect());
        let (from, to) = self.arrived.ends();
        Selection { ids, reason, topic: self.topic.clone(), from, to, status: self.status, all, dry_run: self.dry_run }
    }
}
