//! What the sandbox of one program covers, in an operator's words.

use std::fmt;

use partywall_egress::Entry;

use crate::{Sandbox, cgroup::Cgroup, limits::Limits, variables::Variables};

/// It displays as a few lines.
#[derive(Clone)]
pub struct Coverage {
    title: String,
    pub(crate) sandbox: Sandbox,
    network: String,
    lent: Vec<String>,
    readable: Vec<String>,
    limits: Limits,
}

impl Coverage {
    pub(crate) fn new(
        title: String,
        sandbox: Sandbox,
        network: &[Entry],
        variables: &Variables,
        limits: Limits,
    ) -> Self {
        let lent = variables
            .lent
            .iter()
            .map(|(name, (_, terms))| format!("{name} to {}", list(&terms.hosts)));
        Self {
            title,
            sandbox,
            network: list(network),
            lent: lent.collect(),
            readable: variables.passed.clone(),
            limits,
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { title, network, limits, .. } = self;
        match self.sandbox {
            Sandbox::Namespaces => {
                let how = if Cgroup::are_used() {
                    "memory by a cgroup"
                } else {
                    "measured, with no cgroup delegated"
                };
                writeln!(
                    f,
                    "{title}: namespaces cover its files, processes, network and resources."
                )?;
                write!(f, "  network: {network}\n  limits: {limits} ({how})")?;
            }
            Sandbox::Landlock => {
                write!(f, "{title}: Landlock covers its files, but not the network or resources.")?
            }
            Sandbox::None => write!(f, "{title}: it is not confined.")?,
        }
        self.lent.iter().try_for_each(|loan| write!(f, "\n  lent unseen: {loan}"))?;
        self.readable.iter().try_for_each(|name| {
            write!(f, "\n  readable by the child, and so by every user: {name}")
        })
    }
}

fn list(entries: &[Entry]) -> String {
    if entries.is_empty() {
        "none".into()
    } else {
        Vec::from_iter(entries.iter().map(Entry::to_string)).join(", ")
    }
}
