//! A language model as a back end, with MCP servers for its tools.
//!
//! ```
//! use partywall_agent_model::{ModelAgent, Settings, ToolServer};
//!
//! let mut search = ToolServer::url("https://search.example.com/mcp");
//! search.allow = vec!["find_*".into()]; // Any other tool waits for the person's approval.
//!
//! let mut settings = Settings::new("http://127.0.0.1:11434/v1", "qwen3");
//! settings.tools.insert("search".into(), search);
//! let agent = std::sync::Arc::new(ModelAgent::openai(settings)?);
//! # Ok::<(), partywall_agent_model::InvalidSetting>(())
//! ```
//!
//! A turn keeps all its state in its own output. So one that waits for an approval holds no
//! process, and goes on at whichever replica gets the answer.

mod agent;
mod conversation;
mod endpoint;
mod error;
mod provider;
mod remedy;
mod run;
mod settings;
mod tools;

pub use agent::ModelAgent;
pub use partywall_child::{Entry, Host, Sandbox, Terms};
pub use partywall_core::agent::InvalidSetting;
pub use settings::{Api, Settings};
pub use tools::ToolServer;
