//! Push notifications.

mod config;
mod delivery;
mod guard;

pub(crate) use config::Config;
pub use delivery::Pusher;
