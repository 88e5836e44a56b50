//! Things kept by owner, so that a lookup can only ever see what its principal reaches.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use partywall_core::{
    identity::{Name, Principal},
    store::Cursor,
};

/// A `T` for each owner key, grouped by person. An emptied one is removed.
#[derive(Default)]
pub(super) struct ByOwner<T> {
    people: HashMap<Principal, BTreeMap<Option<Name>, T>>,
}

impl<T: Default> ByOwner<T> {
    /// An actor's own; or the person's, and all her actors'.
    pub(super) fn reached_by(&self, caller: &Principal) -> impl Iterator<Item = &T> {
        let actor = caller.actor().cloned();
        let indexes = self.people.get(&caller.person()).map(|indexes| match &actor {
            Some(_) => indexes.range(&actor..=&actor),
            None => indexes.range::<Option<Name>, _>(..),
        });
        indexes.into_iter().flatten().map(|(_, index)| index)
    }

    pub(super) fn of(&mut self, owner: &Principal) -> &mut T {
        self.people.entry(owner.person()).or_default().entry(owner.actor().cloned()).or_default()
    }

    pub(super) fn remove(&mut self, owner: &Principal) {
        let person = owner.person();
        let Some(indexes) = self.people.get_mut(&person) else { return };
        indexes.remove(&owner.actor().cloned());
        if indexes.is_empty() {
            self.people.remove(&person);
        }
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.people.is_empty()
    }
}

/// One owner's tasks or sessions, in list order for each agent.
pub(super) struct Lists<K>(HashMap<String, BTreeMap<Cursor, K>>);

impl<K> Default for Lists<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Copy + Ord> Lists<K> {
    pub(super) fn insert(&mut self, agent: &str, cursor: Cursor, key: K) {
        self.0.entry(agent.to_owned()).or_default().insert(cursor, key);
    }

    pub(super) fn remove(&mut self, agent: &str, cursor: Cursor) {
        let Some(list) = self.0.get_mut(agent) else { return };
        list.remove(&cursor);
        if list.is_empty() {
            self.0.remove(agent);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn of(&self, agent: &str) -> Option<&BTreeMap<Cursor, K>> {
        self.0.get(agent)
    }

    pub(super) fn agents(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = K> {
        self.0.values().flat_map(BTreeMap::values).copied()
    }
}

/// The first `limit` matches below `after` over several lists, and whether there are more.
pub(super) fn page<'a, K: Copy + Ord + 'a>(
    lists: impl Iterator<Item = &'a BTreeMap<Cursor, K>>,
    after: Option<Cursor>,
    limit: usize,
    matches: impl Fn(&K) -> bool,
) -> (Vec<K>, bool) {
    let below = |list: &'a BTreeMap<Cursor, K>| match after {
        Some(after) => list.range(..after),
        None => list.range(..),
    };
    let heads = lists.flat_map(|list| {
        below(list).rev().filter(|(_, key)| matches(key)).take(limit.saturating_add(1))
    });
    let merged: BTreeSet<_> = heads.collect();
    (merged.iter().rev().take(limit).map(|(_, key)| **key).collect(), merged.len() > limit)
}
