//! What partywall aims for. Most are ratios within a run, so they hold on any machine.

use std::collections::HashMap;

use crate::{
    cases,
    figures::{EACH, Figures, MEMORY, RATE, START},
    neighbours::{PEAK_MEMORY, SHARE_OF_CORE, SLOWDOWN},
    server::Server::{self, *},
    wall::{ADDED_MEMORY, ADDED_START, SHARE_OF_RATE},
};

type Row = (&'static str, Server);

struct Target {
    what: &'static str,
    figure: fn(&Figures) -> Option<f64>,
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
    let cpu = |ours, against, bound| Target {
        what: "CPU",
        figure: Figures::all_cpu,
        ours,
        against: Some(against),
        bound,
    };
    let rate = |ours, against, bound| Target {
        what: "rate",
        figure: |it| it.get(RATE),
        ..cpu(ours, against, bound)
    };
    let acp = |bound| cpu(("acp", Sqlite), ("acp", Ag2Acp), bound);
    let wall =
        |what, figure, bound| Target { what, figure, ours: ("wall", Memory), against: None, bound };
    let mut targets = vec![
        cpu(("send", Memory), ("send", RustSdk), AtMost(1.0)),
        cpu(("stream", Memory), ("stream", RustSdk), AtMost(1.0)),
        cpu(("get", Memory), ("get", RustSdk), AtMost(1.0)),
        rate(("send", Postgres), ("send", PythonPostgres), AtLeast(30.0)),
        rate(("send", Sqlite), ("send", JsSdk), AtLeast(2.0)),
        cpu(("post", Memory), ("post", Ag2Hub), AtMost(0.2)),
        cpu(("fanout", Memory), ("fanout", Ag2Hub), AtMost(0.2)),
        rate(("post", Sqlite), ("post", Ag2Hub), AtLeast(1.0)),
        rate(("post", Postgres), ("post", Ag2Hub), AtLeast(1.0)),
        Target {
            what: EACH,
            figure: |it| it.get(EACH),
            ours: ("idle", Memory),
            against: None,
            bound: AtMost(16.0),
        },
        Target { what: "start-up", figure: |it| it.get(START), ..acp(AtMost(0.02)) },
        Target { what: "memory", figure: |it| it.get(MEMORY), ..acp(AtMost(0.25)) },
        cpu(("tail-10k", Memory), ("tail-1k", Memory), AtMost(1.3)),
        cpu(("tail-10k", Sqlite), ("tail-1k", Sqlite), AtMost(1.3)),
        cpu(("tail-10k", Postgres), ("tail-1k", Postgres), AtMost(1.3)),
        cpu(("list-10k", Memory), ("list-1k", Memory), AtMost(3.0)),
        cpu(("list-10k", Sqlite), ("list-1k", Sqlite), Reported),
        cpu(("list-10k", Postgres), ("list-1k", Postgres), Reported),
        wall(ADDED_START, |it| it.get(ADDED_START), AtMost(50.0)),
        wall(ADDED_MEMORY, |it| it.get(ADDED_MEMORY), AtMost(10.0)),
        wall(SHARE_OF_RATE, |it| it.get(SHARE_OF_RATE), AtLeast(50.0)),
    ];
    for ours in cases::ALL.iter().flat_map(|case| [(case.name, Sqlite), (case.name, Postgres)]) {
        let limit =
            |what, figure, most| Target { what, figure, ours, against: None, bound: AtMost(most) };
        targets.extend([
            limit(SLOWDOWN, |it| it.get(SLOWDOWN), 3.0),
            limit(PEAK_MEMORY, |it| it.get(PEAK_MEMORY), 512.0),
            limit(SHARE_OF_CORE, |it| it.get(SHARE_OF_CORE), 5.0),
        ]);
    }
    targets
}

/// A line for each target whose figures were measured.
pub(crate) fn judge(results: &HashMap<Row, Figures>) -> impl Iterator<Item = String> {
    targets().into_iter().filter_map(|Target { what, figure, ours, against, bound }| {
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
        Some(format!("{:<62} {amount:>7.3}  {verdict}", format!("{what}, {}{against}", name(ours))))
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
        assert_eq!(verdicts(&[(Ag2Hub, 10.0), (Sqlite, 11.0), (Postgres, 9.0)]), ["met", "MISSED"]);
        assert!(verdicts(&[(Sqlite, 11.0)]).is_empty());
    }
}
