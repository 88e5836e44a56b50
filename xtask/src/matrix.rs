//! `cargo xtask test-matrix`.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use anyhow::{Context, ensure};

use crate::{
    postgres::Postgres,
    shell::cargo,
    tools::{self, Package},
};

/// A case that runs on a store has the store's name as its module.
const STORES: [&str; 3] = ["memory", "sqlite", "postgres"];

#[derive(Debug, Default, PartialEq, Eq)]
struct Tally {
    passed: usize,
    failed: usize,
}

/// A row for each store, and a last one for the tests that need no particular store.
#[derive(Default)]
struct Table([Tally; STORES.len() + 1]);

pub(crate) fn run(filter: Option<&str>) -> anyhow::Result<()> {
    // One test runs the command that the server prints.
    Package(["curl"; 5]).program("curl")?;
    let postgres = Postgres::provide()?;
    let mut tests =
        cargo("test --workspace --locked --no-fail-fast -- --include-ignored --color never");
    let mut tests = postgres
        .offer_to(&mut tests)
        .env("NGINX_BIN", tools::nginx()?)
        .args(filter)
        .stdout(Stdio::piped())
        .spawn()?;
    let mut table = Table::default();
    for line in BufReader::new(tests.stdout.take().context("no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        table.count(&line);
        println!("{line}");
    }
    let status = tests.wait()?;
    table.print();
    ensure!(status.success(), "the tests failed");
    let ran = |row: &Tally| row.passed > 0;
    let enough_ran =
        if filter.is_some() { table.0.iter().any(ran) } else { table.0.iter().all(ran) };
    ensure!(enough_ran, "no test ran, on at least one store");
    Ok(())
}

impl Table {
    fn count(&mut self, line: &str) {
        let Some((name, outcome)) =
            line.strip_prefix("test ").and_then(|it| it.rsplit_once(" ... "))
        else {
            return;
        };
        let store = STORES.iter().position(|store| name.contains(&format!("::{store}::")));
        let row = &mut self.0[store.unwrap_or(STORES.len())];
        row.passed += usize::from(outcome == "ok");
        row.failed += usize::from(outcome == "FAILED");
    }

    fn print(&self) {
        println!("\n{:<10} {:>6} {:>6}", "store", "passed", "failed");
        for (store, Tally { passed, failed }) in STORES.iter().chain(&["any"]).zip(&self.0) {
            println!("{store:<10} {passed:>6} {failed:>6}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_counted_under_their_store() {
        let mut table = Table::default();
        for line in [
            "test contract::sqlite::leases ... ok",
            "test contract::postgres::leases ... FAILED",
            "test config::sqlite_paths ... ok",
            "test result: ok. 2 passed",
        ] {
            table.count(line);
        }
        let rows = table.0.map(|Tally { passed, failed }| (passed, failed));
        assert_eq!(rows, [(0, 0), (1, 0), (0, 1), (1, 0)]);
    }
}
