//! The way out of a confined child's network, and the keys that are lent on it.
//!
//! A child's network has no route to anywhere. Every address in it is local, and the server holds
//! the sockets that [`Policy::listeners`] names there, and the one at [`RESOLVER`]. So whatever a
//! program dials, with or without proxy settings, it reaches a [`Gateway`]. That judges the
//! destination and dials it from outside. For a host that has a [`Loan`] it also reads each request,
//! and puts the key where the child put its stand-in.
//!
//! It is not meant to be used directly, and its items may change in any release.
//!
//! ```
//! use partywall_egress::{Entry, Policy};
//!
//! let policy = Policy::new(["public".parse::<Entry>()?, "db.internal:5432".parse()?]);
//! assert!(policy.listeners().iter().any(|listener| listener.port() == 5432));
//! # Ok::<(), partywall_egress::Invalid>(())
//! ```
#![doc(hidden)]

mod dial;
mod entry;
mod gateway;
mod lending;
mod loan;
mod names;
mod policy;
mod provider;
mod route;
mod tls;

pub use entry::Entry;
pub use gateway::{Egress, Gateway};
pub use loan::{Key, Loan, Terms};
pub use names::{OWN_ADDRESS, RESOLVER};
pub use policy::Policy;
pub use provider::Provider;
pub use route::Route;

/// Why a setting cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(&'static str);
