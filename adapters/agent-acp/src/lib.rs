//! A coding agent as a back end: any program that speaks the Agent Client Protocol on stdio.
//!
//! Each owner key gets a process of its own, confined to a private folder, which
//! [`partywall_child`] starts and stops. The child is offered no files and no terminal through the
//! protocol. Its permission requests become approvals, which the person answers at any door.
//!
//! ```no_run
//! use partywall_agent_acp::{AcpAgent, Host, Settings};
//!
//! let host = Host::new("/usr/local/bin/partywall", ["confine"]).protect("partywall.db");
//! let mut settings = Settings::new(["gemini", "--acp"]);
//! settings.pass_env.push("GEMINI_API_KEY".into());
//! let agent = std::sync::Arc::new(AcpAgent::new(&host, "coder", settings)?);
//! # Ok::<(), partywall_core::agent::InvalidSetting>(())
//! ```

mod agent;
mod check;
mod controls;
mod error;
mod link;
mod prompt;
mod recorder;
mod relay;
mod routes;
mod session;
mod settings;
mod silence;

pub use agent::AcpAgent;
pub use partywall_child::{Entry, Host, Sandbox, Terms};
pub use partywall_core::agent::InvalidSetting;
pub use settings::Settings;
