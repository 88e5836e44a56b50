//! What happens to a session's tasks, as plain functions from facts to a step. Nothing here awaits,
//! or reads a clock or a store.

pub(crate) mod admission;
pub(crate) mod approval;
pub(crate) mod ending;
pub(crate) mod recovery;
