//! What the company's and the clients' stories check each answer with.

use std::{collections::BTreeSet, fmt::Debug};

use crate::stage::Breach;

/// What follows this is a step's label. It can be part of a context id.
pub(crate) const MARKER: &str = "quince-";

pub(crate) type Checked<T = ()> = Result<T, Breach>;

pub(crate) fn same<T: Debug + PartialEq>(property: &'static str, heard: T, expected: T) -> Checked {
    if heard == expected {
        Ok(())
    } else {
        Err(Breach(property, format!("heard {heard:?} and not {expected:?}")))
    }
}

pub(crate) fn markers(text: &str) -> BTreeSet<usize> {
    let label = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    text.split(MARKER).skip(1).filter_map(label).collect()
}
