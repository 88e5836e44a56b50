//! A list that is put together over several reads of the store.

use serde::Serialize;

use crate::{
    hub::{ErrorCode, HubError, records::size::MAX_RECORD},
    json,
    quota::{Held, Purpose},
};

/// It is refused as soon as it could no longer be sent, or its reader has no room for it.
pub(super) struct Reply<T> {
    pub(super) items: Vec<T>,
    length: usize,
    weight: usize,
    held: Held,
    advice: &'static str,
}

impl<T: Serialize> Reply<T> {
    pub(super) fn new(held: Held, advice: &'static str) -> Self {
        Self { items: Vec::new(), length: 0, weight: 0, held, advice }
    }

    pub(super) fn push(&mut self, item: T) -> Result<(), HubError> {
        // Only a map whose keys are not strings fails to serialize, and no record has one.
        let json = serde_json::to_vec(&item).unwrap_or_default();
        self.push_measured(item, json.len(), json::weight(&json).unwrap_or(json.len()))
    }

    pub(super) fn push_measured(
        &mut self,
        item: T,
        length: usize,
        weight: usize,
    ) -> Result<(), HubError> {
        self.length += length + usize::from(!self.items.is_empty());
        if self.length > MAX_RECORD {
            let message = format!("The result would pass 1 MiB: {}.", self.advice);
            return Err(HubError::new(ErrorCode::TooLarge, message));
        }
        self.weight += weight;
        self.held.resize(self.weight, Purpose::Request)?;
        self.items.push(item);
        Ok(())
    }
}
