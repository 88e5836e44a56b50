//! The records that the hub keeps and shows. Their serialized form is fixed by AG2's client,
//! which rejects a field that it does not know.

pub(super) mod channel;
pub(super) mod envelope;
pub(super) mod ids;
pub(super) mod patterns;
pub(super) mod profile;
pub(super) mod rule;
pub(super) mod size;
pub(super) mod task;
pub(super) mod time;

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

/// The longest message that AG2's client accepts.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// A free JSON object.
pub type Object = serde_json::Map<String, Value>;

/// Reads a field that the hub sets, where a client may have sent anything.
fn set_by_hub<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    Ok(T::deserialize(Value::deserialize(deserializer)?).unwrap_or_default())
}
