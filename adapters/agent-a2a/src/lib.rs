//! A partywall back end that puts an existing A2A agent behind the doors, which gives it sign-in,
//! ownership and durability.
//!
//! The remote agent needs no notion of users. Each session is a context of its own there, under
//! an id that no caller chose or sees.
//!
//! ```
//! use partywall_agent_a2a::{A2aAgent, Settings};
//!
//! let billing = A2aAgent::new(&Settings::new("http://billing.internal:9000"))?;
//! # Ok::<(), partywall_core::agent::InvalidSetting>(())
//! ```

mod agent;
mod answer;
#[doc(hidden)]
pub mod client;
mod memo;
mod relay;
mod remote_ids;
mod settings;

pub use agent::A2aAgent;
pub use partywall_core::agent::InvalidSetting;
pub use settings::Settings;
