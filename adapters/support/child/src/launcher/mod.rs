//! The launcher, which runs in processes of its own.
//!
//! It starts itself again wherever other sandboxes would run code between `fork` and `exec`, which
//! is unsafe. The *supervisor* is the command's parent, and ends all that the command started.
//!
//! ```text
//! namespaces   server ── monitor ── supervisor, as process 1 inside ── command
//! otherwise    server ── supervisor ── a process that confines itself and becomes the command
//! ```

mod control;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod os;
mod plan;
mod supervisor;

use std::{
    env,
    io::{self, IsTerminal},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{self, ExitCode},
};

pub(crate) use control::Report;
pub(crate) use os::{has_landlock, has_namespaces};
use partywall_core::BoxError;
pub(crate) use plan::{Access, CERTIFICATES, Command, Confinement, Namespaces, Plan};
use rustix::process::setsid;
use serde::{Deserialize, Serialize};

use crate::limits::Limits;

/// It may hold keys, so it travels in the environment, which `ps` does not show.
const STAGE: &str = "PARTYWALL_CHILD_STAGE";
/// What a shell gives for a command that it cannot run.
const CANNOT_RUN: u8 = 126;

/// What the launcher is when it has started itself again.
#[derive(Serialize, Deserialize)]
enum Stage {
    /// It becomes the command, under Landlock if there is an `Access`.
    Command(Command, Option<Access>),
    /// The first process in the namespaces.
    Init { command: Command, limits: Limits, cgroup: Option<PathBuf> },
}

impl Stage {
    fn to_process(&self) -> io::Result<process::Command> {
        let mut again = process::Command::new(os::own_executable()?);
        again
            .arg0("partywall")
            .args(env::args_os().skip(1))
            .env(STAGE, serde_json::to_string(self)?);
        Ok(again)
    }
}

/// Acts as the launcher that a [`Host`](crate::Host) names. Call it before starting any thread or
/// runtime, and exit with what it returns.
pub fn launch() -> ExitCode {
    let outcome = match env::var(STAGE) {
        Ok(stage) => go_on(&stage),
        Err(_) => begin(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("partywall could not launch a child: {error}");
        CANNOT_RUN.into()
    })
}

fn begin() -> Result<ExitCode, BoxError> {
    let control = Some(io::stdin()).filter(|input| !input.is_terminal());
    let plan = control.and_then(|control| control.lines().next()?.ok());
    let plan = plan.and_then(|plan| serde_json::from_str(&plan).ok());
    let Plan { command, confinement } = plan.ok_or("only the server runs this command")?;
    // Away from the server's terminal, Ctrl-C reaches only the server, which then drains.
    setsid()?;
    os::close_inherited()?;
    let access = match confinement {
        Confinement::Namespaces(namespaces) => return os::monitor(command, namespaces),
        Confinement::Landlock(access) => Some(access),
        Confinement::None => None,
    };
    Ok(supervisor::supervise(Stage::Command(command, access).to_process()?)?)
}

fn go_on(stage: &str) -> Result<ExitCode, BoxError> {
    match serde_json::from_str(stage)? {
        Stage::Command(command, access) => {
            access.as_ref().map(os::restrict_files).transpose()?;
            os::die_with_parent()?;
            Err(command.failure(&command.to_process().exec(), access.is_some()).into())
        }
        Stage::Init { command, limits, cgroup } => {
            os::enter(limits, cgroup.as_deref())?;
            os::die_with_parent()?;
            Ok(supervisor::supervise(command.to_process())
                .map_err(|error| command.failure(&error, true))?)
        }
    }
}
