//! The launcher, which runs in a process of its own, twice over.
//!
//! The server starts it as the *supervisor*, which starts it again to confine itself and become
//! the command. That takes the place of code between `fork` and `exec`, which would be unsafe.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod os;
mod supervisor;

use std::{
    collections::BTreeMap,
    env, io,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, ExitCode},
};

pub(crate) use os::can_confine;
use partywall_core::BoxError;
use serde::{Deserialize, Serialize};

/// The plan holds lent keys, so it travels in the environment, which `ps` does not show.
const PLAN: &str = "PARTYWALL_CHILD_PLAN";
const SUPERVISED: &str = "PARTYWALL_CHILD_SUPERVISED";
/// What a shell gives for a command that it cannot run.
const CANNOT_RUN: u8 = 126;

/// What the launcher is to run, and how.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) program: PathBuf,
    pub(crate) arguments: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) cwd: PathBuf,
    /// `None` leaves it unconfined.
    pub(crate) access: Option<Access>,
}

/// What a confined child reaches besides the system.
#[derive(Serialize, Deserialize)]
pub(crate) struct Access {
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    pub(crate) protected: Vec<PathBuf>,
}

impl Plan {
    /// The launcher is not confined, so it gets neither the child's variables nor its folder.
    pub(crate) fn hand_to(&self, launcher: &mut Command) -> io::Result<()> {
        launcher.env_clear().env(PLAN, serde_json::to_string(self)?).current_dir("/");
        Ok(())
    }
}

/// Acts as the launcher that a [`Host`](crate::Host) names. Call it before starting any thread or
/// runtime, and exit with what it returns.
pub fn launch() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("partywall could not launch a child: {error}");
        CANNOT_RUN.into()
    })
}

fn run() -> Result<ExitCode, BoxError> {
    let plan = env::var(PLAN).map_err(|_| "only the server runs this command")?;
    let plan: Plan = serde_json::from_str(&plan)?;
    if env::var_os(SUPERVISED).is_none() {
        let mut again = Command::new(os::own_executable()?);
        return Ok(supervisor::supervise(again.args(env::args_os().skip(1)).env(SUPERVISED, "1"))?);
    }
    plan.access.as_ref().map(os::confine).transpose()?;
    os::die_with_parent()?;
    let mut command = Command::new(&plan.program);
    let error =
        command.args(plan.arguments).env_clear().envs(plan.env).current_dir(plan.cwd).exec();
    let advice = if plan.access.is_some() { " (does it need a path in `readable`?)" } else { "" };
    Err(format!("{}: {error}{advice}", plan.program.display()).into())
}
