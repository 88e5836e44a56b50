//! Replicas of the real session service and A2A door, over the memory store, under faults. Time is
//! simulated and all that can vary is drawn from one seed, so any failure can be played again.
#![expect(clippy::unwrap_used, clippy::print_stdout, reason = "a test")]

mod agent;
mod caller;
mod ledger;
mod process;
mod script;
mod stage;
mod store;
mod verdict;
mod wire;
mod world;

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask simulate")]
struct Options {
    /// How long to go on trying seeds, at least
    #[arg(long, default_value_t = 0.0)]
    minutes: f64,
    /// How many seeds to try, at least
    #[arg(long, default_value_t = 1)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print everything that happened
    #[arg(long)]
    verbose: bool,
}

fn main() -> ExitCode {
    let Options { minutes, seeds, seed: first, verbose } = Options::parse();
    let (began, mut counts) = (Instant::now(), ledger::Counts::new());
    for seed in first.. {
        let ledger = world::play(seed);
        if verbose {
            println!("{}", ledger.history());
        }
        if let Some(story) = ledger.story() {
            println!("Seed {seed}\n{story}");
            return ExitCode::FAILURE;
        }
        ledger.counts.iter().for_each(|(what, count)| *counts.entry(what).or_default() += count);
        if seed - first + 1 >= seeds && began.elapsed() >= Duration::from_secs_f64(minutes * 60.0) {
            println!("Seeds {first} to {seed} broke no rule.");
            break;
        }
    }
    counts.iter().for_each(|(what, count)| println!("{count:>9} {what}"));
    ExitCode::SUCCESS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_seeds_break_no_rule_and_reach_every_hard_case() {
        let mut seen = ledger::Counts::new();
        // In the last, a process that has been paused hears of a take-up that it has since lost.
        for seed in (1..=12).chain([824]) {
            let ledger = world::play(seed);
            assert!(ledger.story().is_none(), "Seed {seed}\n{}", ledger.story().unwrap());
            seen.extend(ledger.counts);
        }
        for case in [
            "turns handed over",
            "turns taken up after a crash",
            "calls whose outcome was lost",
            "replies withdrawn from a stream",
            "commits that lost their answer",
            "approvals answered on the context",
            "tasks completed",
        ] {
            assert!(seen.contains_key(case), "there were no {case}");
        }
    }

    #[test]
    fn one_seed_gives_one_history() {
        let [first, again, other] = [7, 7, 8].map(|seed| world::play(seed).history());
        assert!(first == again && first != other);
    }
}
