//! The one place that starts, confines, caps and reaps child processes.
//!
//! A program that embeds a coding agent or an MCP command gives it a [`Host`], which knows what no
//! child may read. The rest of this crate serves those back ends. It is hidden, and may change in
//! any release.
//!
//! ```no_run
//! use partywall_child::Host;
//!
//! let host = Host::new("/usr/local/bin/partywall", ["confine"]).protect("partywall.toml");
//! ```
//!
//! # The launcher
//!
//! Children are started through a *launcher*: any executable that calls [`launch`] first thing.
//! It stays with the child, and when the child is stopped or the server dies, it ends the child and
//! all that the child started.
//!
//! # The sandbox
//!
//! By default a child has namespaces of its own, and no capabilities. It writes only in its owner's
//! folders, and sees only those, the system's, the installation of its command, and the paths in
//! `readable`. It dials only through the server, and is held to limits on memory, processes and
//! disk. [`try_namespaces`] tells whether a machine allows that.

mod cgroup;
mod control;
mod coverage;
mod files;
mod folders;
mod host;
mod installation;
mod keeper;
mod launcher;
mod limits;
mod paths;
mod pool;
mod process;
mod program;
mod settings;
mod sizes;
mod trial;
mod variables;

use std::io;

#[doc(hidden)]
pub use coverage::Coverage;
pub use folders::{Erasure, erase as erase_folders};
pub use host::Host;
pub use launcher::launch;
#[doc(hidden)]
pub use limits::Exceeded;
pub use partywall_egress::{Entry, Terms};
#[doc(hidden)]
pub use pool::{Bounds, Key, Lease, Pool, Pooled};
#[doc(hidden)]
pub use process::{Child, Exit, Process};
#[doc(hidden)]
pub use program::Program;
pub use settings::Sandbox;
#[doc(hidden)]
pub use settings::Settings;
pub use trial::try_namespaces;

/// Why there is no child.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Error {
    /// The command does not exist.
    #[error("{0:?} is not an executable file, here or on PATH; install it or correct `command`")]
    NotFound(String),
    /// The system refused something.
    #[error("could not {0}")]
    Io(String, #[source] io::Error),
    /// The launcher ended before it had confined the child.
    #[error("the child could not be confined")]
    NotConfined(#[source] Exit),
    /// The pool stayed at its cap, with nothing in it idle.
    #[error(
        "all {0} stayed busy for start_timeout_s; raise max_processes to serve more owners at once"
    )]
    Full(usize),
    /// The pool or program has been shut down.
    #[error("the server is shutting down")]
    Closed,
}
