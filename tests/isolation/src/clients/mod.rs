//! Chat applications, MCP hosts, work folders and connections, in stories of their own.
//!
//! Each turn, file and connection has a marker. An answer holds only those that its reader may see, and a
//! connection's is seen by its own server alone: by no reader, no model, no log and no store.

mod connections;
mod conversations;
mod files;
mod server;
mod stage;
mod story;

pub(crate) use stage::played;
pub(crate) use story::stories;

use crate::{stage::Store, trial::holds_in_each};

pub(crate) fn clients(store: Store) {
    let usual = if store == Store::Memory { 1800 } else { 600 };
    holds_in_each(("clients", usual, story::STEPS), &stories(), async |story| {
        played(store, story).await.map(drop)
    });
}
