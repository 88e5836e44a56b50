//! Every check that a developer or CI runs: `cargo xtask --help`.
#![expect(clippy::print_stdout, reason = "this is a command-line tool")]

mod bench;
mod core_layers;
mod interop;
mod layers;
mod lint;
mod matrix;
mod mutants;
mod postgres;
mod shell;
mod soak;
mod standalone;
mod tools;

use std::process::ExitCode;

use clap::Parser;
use shell::{Run, cargo};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Installs what lint, test-matrix and interop need, which each would otherwise do itself
    Install,
    /// Formatting, lints, documentation and the direction of dependencies
    Lint,
    /// The whole suite on each store, with a Postgres of its own unless DATABASE_URL names one
    TestMatrix {
        /// Run only the tests whose names contain this
        filter: Option<String>,
    },
    /// Injects faults into two replicas under load, then restarts them in turn behind nginx
    Soak {
        /// How long to go on with each
        #[arg(long)]
        minutes: u64,
        /// Decides the traffic and the order of the faults
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    /// Runs replicas under faults on simulated time, a seed after another, and tells the story of a failure
    #[command(disable_help_flag = true)]
    Simulate {
        /// Options: see `cargo xtask simulate --help`
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Plants faults in a scratch copy, and fails unless the isolation tests or the simulation catch each
    Mutants {
        /// Try only the faults whose names contain this
        filter: Option<String>,
    },
    /// Builds and runs each door in a project of its own, with only the core and the memory store
    Standalone,
    /// Measures partywall beside the official SDKs and AG2, which it installs under target/
    #[command(disable_help_flag = true)]
    Bench {
        /// Cases and options: see `cargo xtask bench --help`
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Tests through real clients and servers, which it installs under target/
    Interop {
        /// Passed to pytest
        #[arg(allow_hyphen_values = true)]
        pytest_args: Vec<String>,
    },
    /// Runs the official MCP conformance suite, which it installs under target/
    Conformance {
        /// Passed to pytest
        #[arg(allow_hyphen_values = true)]
        pytest_args: Vec<String>,
    },
}

fn main() -> ExitCode {
    run().map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<()> {
    std::env::set_current_dir(shell::root())?;
    match Task::parse() {
        Task::Install => {
            lint::installed()?;
            interop::installed()?;
            tools::nginx()?;
            postgres::Postgres::provide().map(drop)
        }
        Task::Lint => lint::run(),
        Task::TestMatrix { filter } => matrix::run(filter.as_deref()),
        Task::Soak { minutes, seed } => soak::run(minutes, seed),
        Task::Simulate { args } => {
            cargo("run --release --locked --package partywall-simulation --").args(args).run()
        }
        Task::Mutants { filter } => mutants::run(filter.as_deref()),
        Task::Standalone => standalone::run(),
        Task::Bench { args } => bench::run(&args),
        Task::Interop { pytest_args } => interop::run(&pytest_args),
        Task::Conformance { pytest_args } => interop::conformance(&pytest_args),
    }
}
