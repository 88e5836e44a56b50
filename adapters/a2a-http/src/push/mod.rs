//! Push notifications.

mod config;
mod delivery;

pub(crate) use config::Config;
pub use delivery::Pusher;
