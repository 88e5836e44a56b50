//! Which parameters the stories vary: those that differ between two calls of one method, or that
//! one of them leaves out.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::stage::{Door, Sent};

/// By the path of the object that each is in, and its name.
type Fields = BTreeMap<(String, String), Value>;

#[derive(Default)]
pub(super) struct Variation {
    first_calls: BTreeMap<(Door, String), Fields>,
    /// By door, method and path.
    varied: BTreeMap<(Door, String, String), BTreeSet<String>>,
}

impl Variation {
    pub(super) fn add(&mut self, Sent { door, method, params, .. }: &Sent) {
        // A frame's kind is one of its fields, so all kinds are compared with one another.
        let method = if method.starts_with("frame ") { "frame" } else { method };
        let mut fields = Fields::new();
        collect(&mut fields, "", params);
        let first =
            self.first_calls.entry((*door, method.into())).or_insert_with(|| fields.clone());
        let differing =
            first.keys().chain(fields.keys()).filter(|it| first.get(it) != fields.get(it));
        for (path, name) in differing.cloned() {
            self.varied.entry((*door, method.into(), path)).or_default().insert(name);
        }
    }

    /// Whether one object of one method has had all of these varied.
    pub(super) fn covers(&self, door: Door, names: &BTreeSet<String>) -> bool {
        self.varied.iter().any(|((of, ..), varied)| *of == door && names.is_subset(varied))
    }
}

fn collect(fields: &mut Fields, path: &str, json: &Value) {
    json.as_array().into_iter().flatten().for_each(|item| collect(fields, path, item));
    for (name, value) in json.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null()) {
        fields.insert((path.into(), name.clone()), value.clone());
        // Those belong to the method that the envelope names, and are counted there.
        if name != "params" {
            collect(fields, &format!("{path}/{name}"), value);
        }
    }
}
