//! Runs gapless beside its peers, on the same readings and servers, and prints each target beside what was measured.
//!
//! `bench [AREA|CASE...]` runs only those. `READINGS` sets the size of a run.

mod bare;
mod commands;
mod edge;
mod export;
mod filled;
mod frames;
mod inputs;
mod peers;
mod pipeline;
mod proof;
mod report;
mod shapes;
mod stand;

use crate::report::Report;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Which areas and cases were asked for.
struct Choice(Vec<String>);

impl Choice {
    fn takes(&self, area: &str, case: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|chosen| chosen == area || chosen == case)
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let choice = Choice(std::env::args().skip(1).collect());
    if let [frames::LOAD_ARGUMENT, count] = choice.0.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        return Ok(frames::print_load(count.parse()?)?);
    }
    let readings = std::env::var("READINGS").map_or(Ok(1_000_000), |count| count.parse())?;
    let mut report = Report::default();
    pipeline::run(&choice, readings, &mut report).await?;
    inputs::run(&choice, readings, &mut report)?;
    edge::run(&choice, readings, &mut report).await?;
    proof::run(&choice, readings, &mut report).await?;
    export::run(&choice, readings, &mut report).await?;
    commands::run(&choice, readings, &mut report).await?;
    frames::run(&choice, readings, &mut report).await?;
    shapes::run(&choice, readings, &mut report).await?;
    report.finish()
}
