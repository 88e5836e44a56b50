//! Records that may be large, a page of bytes at a time.

use partywall_core::hub::store::{PAGE_BYTES, Realm};

use crate::database::Query;

pub(super) struct Records {
    columns: &'static str,
    from: &'static str,
    /// Neither engine reads a value in order to give its length.
    size: &'static str,
}

pub(super) const CHANNELS: Records = Records {
    columns: "terms, course",
    from: "hub_channels",
    size: "octet_length(terms) + octet_length(course)",
};

pub(super) const TASKS: Records =
    Records { columns: "record", from: "hub_tasks", size: "octet_length(record)" };

pub(super) const PROFILES: Records = Records {
    columns: "passport, resume",
    from: "hub_identities JOIN hub_profiles USING (id)",
    size: "octet_length(passport) + octet_length(resume)",
};

pub(super) const RULES: Records = Records {
    columns: "id, coalesce(whole, rule)",
    from: "hub_identities LEFT JOIN hub_rules USING (id)",
    size: "coalesce(octet_length(whole), octet_length(rule))",
};

impl Records {
    pub(super) fn all(&self, realm: &Realm) -> Query {
        Query::new("SELECT").push(self.columns).append(self.within(realm))
    }

    /// The first in `order` of those that meet `condition`, up to the one that fills a page.
    pub(super) fn page(&self, realm: &Realm, condition: Query, order: &'static str) -> Query {
        let sizes =
            Query::new("SELECT id,").push(order).push("AS place,").push(self.size).push("AS size");
        self.all(realm)
            .push("AND id IN (SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY place) - size AS ahead FROM (")
            .append(sizes.append(self.within(realm)).append(condition))
            .push(") AS sizes) AS sums WHERE ahead < ?) ORDER BY")
            .bind(PAGE_BYTES)
            .push(order)
    }

    fn within(&self, realm: &Realm) -> Query {
        Query::new("FROM").push(self.from).append(super::within("", realm))
    }
}
