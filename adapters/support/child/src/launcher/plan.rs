//! What the launcher is to run, and how.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    path::PathBuf,
    process,
};

use serde::{Deserialize, Serialize};

use crate::limits::Limits;

/// Where a child finds the certificates of its [`Namespaces`].
pub(crate) const CERTIFICATES: &str = "/etc/partywall/certificates.pem";

#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) command: Command,
    pub(crate) confinement: Confinement,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Command {
    pub(crate) program: PathBuf,
    pub(crate) arguments: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) cwd: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Confinement {
    None,
    Landlock(Access),
    Namespaces(Namespaces),
}

/// The files that a confined child reaches besides the system's.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Access {
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    pub(crate) protected: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Namespaces {
    pub(crate) access: Access,
    /// The sockets to bind inside and hand to the server.
    pub(crate) listeners: BTreeSet<SocketAddr>,
    pub(crate) certificates: Option<String>,
    pub(crate) limits: Limits,
    pub(crate) cgroup: Option<PathBuf>,
}

impl Command {
    pub(super) fn to_process(&self) -> process::Command {
        let mut command = process::Command::new(&self.program);
        command.args(&self.arguments).env_clear().envs(&self.env).current_dir(&self.cwd);
        command
    }

    pub(super) fn failure(&self, error: &std::io::Error, is_confined: bool) -> String {
        let advice = if is_confined { " (does it need a path in `readable`?)" } else { "" };
        format!("{}: {error}{advice}", self.program.display())
    }
}
