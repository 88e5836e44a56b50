//! Reads settings from flags, the environment and a file. It knows no setting by name.

mod deserializer;
mod error;
mod node;
mod sources;

pub(crate) use error::{Result, SettingError};
pub(crate) use node::Node;
pub(crate) use sources::{Flag, Sources};
