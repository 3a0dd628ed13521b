//! `gapless completions`

use std::io::{self, Write};

use clap::CommandFactory;

#[derive(clap::Args)]
pub(crate) struct Args {
    shell: clap_complete::Shell,
}

pub(super) fn run(args: &Args) -> io::Result<()> {
    // The generator panics on a pipe that is closed.
    let mut script = vec![];
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "gapless", &mut script);
    io::stdout().write_all(&script)
}
