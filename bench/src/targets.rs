//! What partywall aims for. Most are ratios within a run, so they hold on any machine.

use std::collections::HashMap;

use crate::{
    cases,
    figures::{CPU, EACH, Figures, MEMORY, RATE, START},
    load::chat::FIRST_CHUNK,
    neighbours::{PEAK_MEMORY, SHARE_OF_CORE, SLOWDOWN},
    scale::filters::KINDS,
    server::Server::{self, *},
    wall::{ADDED_MEMORY, ADDED_START, SHARE_OF_RATE},
};

type Row = (&'static str, Server);

struct Target {
    /// The unit of the figure. [`CPU`] includes the database's.
    what: &'static str,
    ours: Row,
    /// What ours is divided by.
    against: Option<Row>,
    bound: Bound,
}

#[derive(Clone, Copy)]
enum Bound {
    AtMost(f64),
    AtLeast(f64),
    Reported,
}

use Bound::*;

fn targets() -> Vec<Target> {
    let ratio = |what, ours, against, bound| Target { what, ours, against: Some(against), bound };
    let beside = |what, case, ours, peer, bound| ratio(what, (case, ours), (case, peer), bound);
    let alone = |what, ours, bound| Target { what, ours, against: None, bound };
    let mut targets = vec![
        beside(CPU, "send", Memory, RustSdk, AtMost(1.0)),
        beside(CPU, "stream", Memory, RustSdk, AtMost(1.0)),
        beside(CPU, "get", Memory, RustSdk, AtMost(1.0)),
        beside(CPU, "get", Sqlite, RustSdk, AtMost(2.0)),
        beside(CPU, "get", Postgres, RustSdk, AtMost(4.0)),
        beside(RATE, "send", Sqlite, JsSdk, AtLeast(3.5)),
        beside(RATE, "send", Postgres, PythonPostgres, AtLeast(55.0)),
        beside(CPU, "chat", Postgres, Litellm, AtMost(0.1)),
        beside(FIRST_CHUNK, "chat", Postgres, Litellm, Reported),
        beside(CPU, "post", Memory, Ag2Hub, AtMost(0.2)),
        beside(CPU, "fanout", Memory, Ag2Hub, AtMost(0.2)),
        beside(RATE, "post", Sqlite, Ag2Hub, AtLeast(3.0)),
        beside(RATE, "post", Postgres, Ag2Hub, AtLeast(2.0)),
        beside(EACH, "idle", Memory, Ag2Hub, AtMost(0.45)),
        alone(EACH, ("idle", Memory), AtMost(16.0)),
        beside(START, "acp", Sqlite, Ag2Acp, AtMost(0.02)),
        beside(MEMORY, "acp", Sqlite, Ag2Acp, AtMost(0.25)),
        alone(ADDED_START, ("wall", Memory), AtMost(50.0)),
        alone(ADDED_MEMORY, ("wall", Memory), AtMost(10.0)),
        alone(SHARE_OF_RATE, ("wall", Memory), AtLeast(50.0)),
    ];
    for store in [Memory, Sqlite, Postgres] {
        let growth =
            |what, large, small, most| ratio(what, (large, store), (small, store), AtMost(most));
        targets.extend([
            growth(CPU, "tail-10k", "tail-1k", 1.3),
            growth(CPU, "list-10k", "list-1k", 1.5),
            alone(EACH, ("scale-users-5k", store), AtMost(40.0)),
        ]);
        targets.extend(KINDS.map(|kind| growth(kind, "scale-lists-100k", "scale-lists-1k", 1.5)));
    }
    for ours in cases::ALL.iter().flat_map(|case| [(case.name, Sqlite), (case.name, Postgres)]) {
        let limits = [(SLOWDOWN, 3.0), (PEAK_MEMORY, 512.0), (SHARE_OF_CORE, 5.0)];
        targets.extend(limits.map(|(what, most)| alone(what, ours, AtMost(most))));
    }
    targets
}

/// A line for each target whose figures were measured.
pub(crate) fn judge(results: &HashMap<Row, Figures>) -> impl Iterator<Item = String> {
    targets().into_iter().filter_map(|Target { what, ours, against, bound }| {
        let figure = |of: &Figures| if what == CPU { of.all_cpu() } else { of.get(what) };
        let of = |row| figure(results.get(&row)?);
        let amount = of(ours)? / against.map_or(Some(1.0), of)?;
        let verdict = |met| if met { "met" } else { "MISSED" };
        let verdict = match bound {
            AtMost(most) => format!("at most {most}: {}", verdict(amount <= most)),
            AtLeast(least) => format!("at least {least}: {}", verdict(amount >= least)),
            Reported => String::new(),
        };
        let name = |(case, server): Row| format!("{case} on {server}");
        let against = against.map(|row| format!(" / {}", name(row))).unwrap_or_default();
        Some(format!("{:<74} {amount:>7.3}  {verdict}", format!("{what}, {}{against}", name(ours))))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_judged_only_if_both_its_sides_were_measured() {
        let verdicts = |rates: &[(Server, f64)]| {
            let row = |&(server, rate)| (("post", server), Figures::default().and(rate, RATE));
            let results = rates.iter().map(row).collect();
            Vec::from_iter(judge(&results).map(|line| line.rsplit(' ').next().unwrap().to_owned()))
        };
        assert_eq!(
            verdicts(&[(Ag2Hub, 10.0), (Sqlite, 31.0), (Postgres, 19.0)]),
            ["met", "MISSED"]
        );
        assert!(verdicts(&[(Sqlite, 11.0)]).is_empty());
    }
}
