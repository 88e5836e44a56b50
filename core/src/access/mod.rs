//! Who may do what.
//!
//! A caller stands in one relation to a thing, and asks for one [`Action`]. One table decides
//! each such pair. A service that changes something must hold the [`Permit`] that it gives.

pub(crate) mod credential;
pub(crate) mod gate;
pub(crate) mod scope;
pub(crate) mod staff;
mod table;

pub use scope::{Denied, Mandate, Permit};
pub(crate) use scope::{Owned, Scope};
pub use table::Action;
pub(crate) use table::{Relation, Verdict, decide};
