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
//! It stays as the child's parent, and when the child's input closes, because the child was stopped
//! or because the server died, it ends the child and all that the child started.
//!
//! # The sandbox
//!
//! A confined child holds no capabilities. It writes only in its owner's folders, and reads only
//! those, the system's, the installation of its command, and the paths in `readable`. Of `/proc` it
//! reads its own entry and facts about the machine; a program whose *sub*processes need
//! `/proc/self` must be given `readable = ["/proc"]`, which shows it every command line.
//!
//! Landlock does not cover the network, resources, or a file's mode and times. It covers
//! truncation from Linux 6.2, signals from 6.12, and Unix sockets with a path from 7.1.

mod folders;
mod host;
mod installation;
mod launcher;
mod paths;
mod pool;
mod process;
mod program;
mod settings;

use std::io;

pub use folders::Erasure;
pub use host::Host;
pub use launcher::launch;
#[doc(hidden)]
pub use pool::{Key, Lease, Pool, Pooled};
#[doc(hidden)]
pub use process::{Child, Exit, Process};
#[doc(hidden)]
pub use program::Program;
pub use settings::Sandbox;
#[doc(hidden)]
pub use settings::Settings;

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
    /// The pool is at its cap, and nothing in it is idle.
    #[error("all {0} are busy; raise max_processes to serve more owners at once")]
    Full(usize),
    /// The pool or program has been shut down.
    #[error("the server is shutting down")]
    Closed,
}
