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

/// Takes each step with its label, until one breaks a property.
pub(crate) async fn each_step<Step>(
    story: &[Step],
    mut take: impl AsyncFnMut(usize, &Step) -> Checked,
) -> Checked {
    for (label, step) in story.iter().enumerate() {
        let located = |Breach(it, how)| Breach(it, format!("at {label}, {how}"));
        take(label, step).await.map_err(located)?;
    }
    Ok(())
}
