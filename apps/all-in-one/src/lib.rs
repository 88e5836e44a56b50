//! The `partywall` binary: configuration, wiring and the command line. It holds no rules.
//!
//! It is a library only so that the workspace's tests can build it. To embed partywall, use
//! `partywall-core` and the adapters.

mod agents;
mod commands;
mod config;
mod doors;
mod files;
mod first_user;
mod listener;
mod logging;
mod login;
mod reload;
mod running;
mod services;
mod setting;
mod store;
mod telemetry;
mod terminal;
mod token_file;

use std::process::ExitCode;

use clap::Parser;

/// What a shell reports for a program that a closed pipe ended.
const CLOSED_PIPE: u8 = 141;

#[doc(hidden)]
pub fn main() -> ExitCode {
    commands::Command::parse().run().unwrap_or_else(|error| {
        if error.is::<terminal::ClosedPipe>() {
            return CLOSED_PIPE.into();
        }
        terminal::note(format!("partywall: {error:#}"));
        ExitCode::FAILURE
    })
}
