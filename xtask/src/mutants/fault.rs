//! The faults listed in `xtask/mutants`, and how one is written into the source.

use std::{cmp::Reverse, collections::BTreeMap, fs, ops::Range};

use anyhow::{Context, bail};
use serde::Deserialize;

/// Names the fault that is on. Only the scratch copy reads it.
pub(super) const SWITCH: &str = "PLANTED_FAULT";

pub(super) const LISTS: [&str; 6] = [
    "xtask/mutants/core.toml",
    "xtask/mutants/adapters.toml",
    "xtask/mutants/queries.toml",
    SIMULATED,
    COMPANY,
    CLIENTS,
];

/// The list whose faults the company's stories are to catch.
const COMPANY: &str = "xtask/mutants/company.toml";

/// The same for the clients' stories.
const CLIENTS: &str = "xtask/mutants/clients.toml";

/// The list whose faults the simulation is to catch.
const SIMULATED: &str = "xtask/mutants/continuity.toml";

/// A list has a table for each source file, and in it one of these for each fault.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Fault {
    #[serde(skip)]
    pub(super) name: String,
    #[serde(skip)]
    pub(super) file: String,
    #[serde(skip)]
    pub(super) is_simulated: bool,
    /// The one test that is to catch it, if its list has one.
    #[serde(skip)]
    pub(super) test: Option<&'static str>,
    /// An expression that is in the file once, or else the first one after `after`.
    was: String,
    after: Option<String>,
    /// What takes its place.
    now: String,
    /// Whether only a dump of a database shows it. Any fault in the SQL store needs one too.
    #[serde(default)]
    pub(super) needs_database: bool,
    /// Why no test at a door can tell, if none can.
    pub(super) harmless: Option<String>,
}

pub(super) fn listed() -> anyhow::Result<Vec<Fault>> {
    let mut all = Vec::new();
    for list in LISTS {
        let files: BTreeMap<String, BTreeMap<String, Fault>> =
            toml::from_str(&fs::read_to_string(list)?).context(list)?;
        for (file, faults) in files {
            all.extend(faults.into_iter().map(|(name, it)| {
                Fault {
                    name,
                    file: file.clone(),
                    is_simulated: list == SIMULATED,
                    test: [(COMPANY, "governance"), (CLIENTS, "clients")]
                        .into_iter()
                        .find_map(|(of, test)| (of == list).then_some(test)),
                    ..it
                }
            }));
        }
    }
    Ok(all)
}

/// The source with each of these faults in it, behind the switch. They may nest.
pub(super) fn plant(source: &str, faults: &[&Fault]) -> anyhow::Result<String> {
    let mut insertions = Vec::new();
    for fault @ Fault { name, now, .. } in faults {
        let Range { start, end } = fault.find(source)?;
        let is_on = format!("std::env::var({SWITCH:?}).is_ok_and(|it| it == {name:?})");
        insertions.push((start, Reverse(end), format!("(if {is_on} {{ {now} }} else {{ ")));
        insertions.push((end, Reverse(usize::MAX), " })".into()));
    }
    insertions.sort();
    let mut planted = source.to_owned();
    insertions.iter().rev().for_each(|(at, _, text)| planted.insert_str(*at, text));
    Ok(planted)
}

impl Fault {
    fn find(&self, source: &str) -> anyhow::Result<Range<usize>> {
        let Self { name, file, was, .. } = self;
        let anchor = self.after.as_ref().unwrap_or(was);
        let anchors = Vec::from_iter(source.match_indices(anchor));
        let [(from, _)] = anchors[..] else {
            bail!(
                "{name}: `{anchor}` is in {file} {} times, and must be there once",
                anchors.len()
            );
        };
        let start =
            source[from..].find(was).with_context(|| format!("{name}: no `{was}` in {file}"))?;
        Ok(from + start..from + start + was.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(was: &str, now: &str) -> Fault {
        toml::from_str(&format!("was = {was:?}\nnow = {now:?}")).unwrap()
    }

    #[test]
    fn faults_nest() {
        let planted = plant("x && y", &[&fault("x", "1"), &fault("x && y", "2")]).unwrap();
        let planted =
            planted.replace(r#"std::env::var("PLANTED_FAULT").is_ok_and(|it| it == "")"#, "on");
        assert_eq!(planted, "(if on { 2 } else { (if on { 1 } else { x }) && y })");
    }

    #[test]
    fn every_listed_fault_still_matches_its_source() {
        std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).unwrap();
        let faults = listed().unwrap();
        assert!(!faults.is_empty());
        for fault in faults {
            fault.find(&fs::read_to_string(&fault.file).unwrap()).unwrap();
        }
    }

    #[test]
    fn a_fault_must_match_in_one_place() {
        assert!(plant("x + x", &[&fault("x", "1")]).is_err());
        assert!(plant("x + x", &[&fault("y", "1")]).is_err());
    }
}
