//! Measures partywall beside its peers, over loopback, with a fresh server for each run. A reply
//! that is wrong or missing fails the run. See `docs/performance.md`.
#![expect(clippy::print_stdout, reason = "this is a command-line tool")]

mod cases;
mod figures;
mod load;
mod meter;
mod neighbours;
mod scale;
mod server;
mod targets;
mod usage;
mod wall;

use std::collections::HashMap;

use anyhow::{Context, ensure};
use cases::Case;
use clap::Parser;
use figures::Figures;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use server::{Programs, Server};

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// The cases whose names start with one of these [default: all but scale-* and neighbours-*]
    cases: Vec<String>,
    /// Only these servers
    #[arg(long, value_delimiter = ',')]
    only: Vec<Server>,
    /// How many runs each figure is the median of [default: 3, and 1 for those]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    repeat: Option<u8>,
    #[command(flatten)]
    programs: Programs,
}

impl Options {
    fn wants(&self, case: &Case) -> bool {
        match &self.cases[..] {
            [] => !case.is_slow(),
            named => named.iter().any(|start| case.name.starts_with(start)),
        }
    }
}

// One thread, so that the load never takes more than its one core.
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

    let mut results = HashMap::new();
    for case in cases::ALL.iter().filter(|case| options.wants(case)) {
        let chosen = |server: &Server| options.only.is_empty() || options.only.contains(server);
        let mut runs = Vec::from_iter(case.servers().filter(chosen).map(|it| (it, Vec::new())));
        // The servers take turns, so that a busy spell of the machine falls on all of them.
        for _ in 0..options.repeat.unwrap_or(if case.is_slow() { 1 } else { 3 }) {
            for (server, runs) in &mut runs {
                let run = case.measure(*server, &options.programs).await;
                runs.push(run.with_context(|| format!("{} on {server}", case.name))?);
            }
        }
        for (server, runs) in runs {
            let medians = Figures::medians(&runs);
            println!("{:<22} {server:<16} {medians}", case.name);
            results.insert((case.name, server), medians);
        }
    }
    let names = Vec::from_iter(cases::ALL.iter().map(|case| case.name)).join(", ");
    ensure!(!results.is_empty(), "nothing matches. The cases are: {names}");
    targets::judge(&results).for_each(|verdict| println!("{verdict}"));
    Ok(())
}
