//! Parameters and rows, in the few types that every engine has.

use std::time::Duration;

use partywall_core::{
    ambient::Timestamp,
    hub::{AgentId, ChannelId, EndpointId, EnvelopeId},
    identity::{Name, Principal},
    offload,
    store::StoreError,
};
use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

use super::Columns;

/// A parameter. A null keeps its type, which Postgres needs.
#[doc(hidden)]
#[derive(Clone)]
pub enum Param {
    Int(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
    Uuid(Option<Uuid>),
}

impl Param {
    pub(crate) fn bytes(&self) -> usize {
        if let Self::Text(Some(text)) = self { text.len() } else { 0 }
    }
}

macro_rules! param_from {
    ($($source:ty => $variant:ident($convert:expr)),+ $(,)?) => {$(
        impl From<$source> for Param {
            fn from(value: $source) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$source>> for Param {
            fn from(value: Option<$source>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )+};
}

param_from! {
    i64 => Int(i64::from),
    bool => Int(i64::from),
    u64 => Int(|count| i64::try_from(count).unwrap_or(i64::MAX)),
    usize => Int(|count| i64::try_from(count).unwrap_or(i64::MAX)),
    Timestamp => Int(Timestamp::as_micros),
    // Half the range, so that adding it to the clock cannot overflow.
    Duration => Int(|span| i64::try_from(span.as_micros()).unwrap_or(i64::MAX).min(i64::MAX / 2)),
    String => Text(String::from),
    &str => Text(String::from),
    &Name => Text(Name::to_string),
    &[u8] => Bytes(Vec::from),
    Uuid => Uuid(Uuid::from),
    AgentId => Uuid(Uuid::from),
    ChannelId => Uuid(Uuid::from),
    EndpointId => Uuid(Uuid::from),
    EnvelopeId => Uuid(Uuid::from),
}

/// A value as JSON text. Text keeps numbers and `\u0000` exactly, which `jsonb` does not.
pub(crate) fn json(value: &impl Serialize) -> Result<Param, StoreError> {
    Ok(serde_json::to_string(value).map_err(failed)?.into())
}

/// One row of a result, read by position.
#[doc(hidden)]
pub struct Row(Box<dyn Columns>);

impl Row {
    pub fn new(columns: impl Columns + 'static) -> Self {
        Self(Box::new(columns))
    }

    pub(crate) fn maybe_int<T: TryFrom<i64>>(&self, index: usize) -> Result<Option<T>, StoreError> {
        let fit = |int| T::try_from(int).map_err(|_| failed("an integer is out of range"));
        self.0.int(index).map_err(failed)?.map(fit).transpose()
    }

    pub(crate) fn int<T: TryFrom<i64>>(&self, index: usize) -> Result<T, StoreError> {
        self.maybe_int(index)?.ok_or_else(null)
    }

    pub(crate) fn maybe_text(&self, index: usize) -> Result<Option<&str>, StoreError> {
        self.0.text(index).map_err(failed)
    }

    pub(crate) fn text(&self, index: usize) -> Result<&str, StoreError> {
        self.maybe_text(index)?.ok_or_else(null)
    }

    pub(crate) fn name(&self, index: usize) -> Result<Name, StoreError> {
        self.text(index)?.parse().map_err(failed)
    }

    /// A principal, from its subject and in the next column its actor, which is empty for the person.
    pub(crate) fn owner(&self, tenant: &Name, index: usize) -> Result<Principal, StoreError> {
        let actor = self.text(index + 1)?.parse::<Name>().ok();
        Ok(Principal::new(self.name(index)?).with_tenant(tenant.clone()).with_actor(actor))
    }

    pub(crate) fn uuid(&self, index: usize) -> Result<Uuid, StoreError> {
        self.0.uuid(index).map_err(failed)
    }

    pub(crate) fn maybe_json<T: DeserializeOwned>(
        &self,
        index: usize,
    ) -> Result<Option<T>, StoreError> {
        // serde's own message may quote the record, which must not reach the log.
        let unreadable = |error: serde_json::Error| {
            failed(format!("a stored record is unreadable at character {}", error.column()))
        };
        // A record wraps JSON that passed a door's limit on nesting, and may itself be past it.
        let parse = |text: &str| {
            let mut json = serde_json::Deserializer::from_str(text);
            json.disable_recursion_limit();
            offload(text.len(), || T::deserialize(&mut json))
        };
        self.maybe_text(index)?.map(parse).transpose().map_err(unreadable)
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, index: usize) -> Result<T, StoreError> {
        self.maybe_json(index)?.ok_or_else(null)
    }
}

fn null() -> StoreError {
    failed("a column is unexpectedly null")
}

fn failed(cause: impl Into<partywall_core::BoxError>) -> StoreError {
    StoreError::Failed(cause.into())
}
