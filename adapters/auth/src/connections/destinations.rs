//! Where a credential may go. An operator who points a connection elsewhere does not take it along.

use std::collections::BTreeSet;

use partywall_core::connection::Connection;
use serde::{Deserialize, Serialize};
use url::Url;

/// The origins that a connection led to when she made it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Destinations(BTreeSet<String>);

impl Destinations {
    pub(super) fn of(connection: &Connection) -> Self {
        // A lent key's host may be a pattern.
        let origin = |url: &String| {
            Url::parse(url).map_or(url.clone(), |it| it.origin().ascii_serialization())
        };
        Self([&connection.url].into_iter().chain(&connection.other_urls).map(origin).collect())
    }

    pub(super) fn cover(&self, connection: &Connection) -> bool {
        self.0.is_superset(&Self::of(connection).0)
    }
}
