//! `cargo xtask mutants`: shows that the isolation tests and the simulation can fail.
//!
//! It copies the tree, plants every fault there behind a switch, and builds that once. The tests
//! must pass with no fault on, and fail with each.

mod fault;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
    thread,
};

use anyhow::{Context, bail, ensure};
use fault::{Fault, LISTS, SWITCH};
use serde_json::Value;

use crate::{
    postgres::Postgres,
    shell::{Run, cargo, command, target},
};

/// Some of the time goes on waiting for an answer that a fault has lost.
const AT_ONCE: usize = 4;

/// What the isolation tests print when a property fails, and not when they merely crash.
const BREACH: &str = " is broken: ";

struct Suite {
    isolation: PathBuf,
    simulation: PathBuf,
    postgres: Postgres,
}

pub(crate) fn run(filter: Option<&str>) -> anyhow::Result<()> {
    let faults = fault::listed()?;
    let tree = copy_tree(&faults)?;
    let suite = Suite {
        isolation: build(&tree, "test --no-run --test", "isolation")?,
        simulation: build(&tree, "build --bin", "partywall-simulation")?,
        postgres: Postgres::provide()?,
    };
    let chosen = faults.iter().filter(|it| filter.is_none_or(|part| it.name.contains(part)));
    let trials =
        Vec::from_iter(chosen.flat_map(|it| stores(it).iter().map(move |store| (it, *store))));
    ensure!(!trials.is_empty(), "no fault has such a name");
    let mut unfaulted = suite.command("");
    // Only the tests that can catch a fault below.
    let tried = BTreeSet::from_iter(trials.iter().map(|(_, store)| store));
    unfaulted
        .args(tried.iter().map(|store| format!("::{store}::")))
        .args(["--skip", "stores_agree"]);
    unfaulted.run().context("the tests fail with no fault on")?;
    if tried.contains(&"simulated") {
        suite.simulate("").run().context("the simulation fails with no fault on")?;
    }

    let queue = Mutex::new(trials.iter());
    let work = || -> anyhow::Result<usize> {
        let next = || queue.lock().ok()?.next();
        std::iter::from_fn(next).map(|(it, store)| suite.judge(it, store).map(usize::from)).sum()
    };
    let accounted_for = thread::scope(|scope| {
        let workers = [(); AT_ONCE].map(|()| scope.spawn(work));
        workers.into_iter().map(|it| it.join().ok().context("a worker panicked")?).sum()
    });
    let (accounted_for, all): (anyhow::Result<usize>, _) = (accounted_for, trials.len());
    let unexplained = all - accounted_for?;
    ensure!(unexplained == 0, "{unexplained} of {all} trials did not go as listed");
    println!("All {all} trials went as listed.");
    Ok(())
}

fn stores(fault: &Fault) -> &'static [&'static str] {
    if fault.is_simulated {
        &["simulated"]
    } else if fault.needs_database || fault.file.contains("store-sql") {
        &["sqlite", "postgres"]
    } else {
        &["memory"]
    }
}

impl Suite {
    /// Whether a fault is caught, or survives as it is said to.
    fn judge(&self, fault: &Fault, store: &str) -> anyhow::Result<bool> {
        let caught = self.catch(fault, store)?;
        let verdict = match (&caught, &fault.harmless) {
            (Some(property), None) => format!("caught: {property}"),
            (None, Some(reason)) => format!("survived, and is harmless: {reason}"),
            (Some(property), Some(_)) => format!("LISTED AS HARMLESS, but caught: {property}"),
            (None, None) => "SURVIVED".into(),
        };
        println!("{:<48} {store:<9} {verdict}", fault.name);
        Ok(caught.is_some() == fault.harmless.is_none())
    }

    /// The first property that a fault breaks. The likeliest tests go first.
    fn catch(&self, fault: &Fault, store: &str) -> anyhow::Result<Option<String>> {
        let tests: &[&str] = match fault {
            Fault { test: Some(test), .. } => &[*test],
            _ if fault.file.contains("hub") => {
                &["delivery", "agreement", "non_interference", "no_leak", "backstops"]
            }
            _ => &["backstops", "no_leak", "agreement", "non_interference", "delivery"],
        };
        let isolation = tests.iter().map(|test| {
            let mut command = self.command(&fault.name);
            command.arg(format!("::{store}::{test}"));
            command
        });
        let commands =
            if fault.is_simulated { vec![self.simulate(&fault.name)] } else { isolation.collect() };
        for mut command in commands {
            let output = command.output()?;
            let printed = String::from_utf8_lossy(&output.stdout);
            match printed.lines().find_map(|line| line.split_once(BREACH)) {
                _ if output.status.success() => {}
                Some((property, how)) => {
                    // On a very busy machine, this could be no fault's doing.
                    let is_silence =
                        ["never heard", "never became"].iter().any(|it| how.contains(it));
                    let by = if is_silence { ", by waiting in vain" } else { "" };
                    return Ok(Some(property.to_lowercase() + by));
                }
                None => bail!("{} crashed the tests:\n{printed}", fault.name),
            }
        }
        Ok(None)
    }

    /// By count and not by time, so that a busy machine tries the same seeds.
    fn simulate(&self, fault: &str) -> Command {
        let mut simulation = command(&self.simulation, "--seeds 60");
        simulation.env(SWITCH, fault);
        simulation
    }

    fn command(&self, fault: &str) -> Command {
        let mut tests = command(&self.isolation, "--include-ignored");
        self.postgres.offer_to(&mut tests).env(SWITCH, fault).env("PROPTEST_MAX_SHRINK_ITERS", "0");
        tests
    }
}

fn copy_tree(faults: &[Fault]) -> anyhow::Result<PathBuf> {
    let tree = target().join("mutants");
    if tree.exists() {
        fs::remove_dir_all(&tree)?;
    }
    let files = command("git", "ls-files --cached --others --exclude-standard").read()?;
    let files = Vec::from_iter(files.lines().filter(|file| Path::new(file).is_file()));
    if let Some(lost) = faults.iter().find(|fault| !files.contains(&&*fault.file)) {
        bail!("{}: there is no {}", lost.name, lost.file);
    }
    for file in files {
        let here = Vec::from_iter(faults.iter().filter(|fault| fault.file == file));
        copy_file(file, &here, &tree.join(file))?;
    }
    // The copy shares the target folder, for its dependencies. A version of its own keeps cargo
    // from ever taking one of its crates for the real one.
    let manifest = fs::read_to_string("Cargo.toml")?;
    let (head, rest) =
        manifest.split_once("\nversion = \"").context("the workspace has no version")?;
    let rest = rest.replacen('"', "+mutants\"", 1);
    fs::write(tree.join("Cargo.toml"), format!("{head}\nversion = \"{rest}"))?;
    Ok(tree)
}

/// The copy is as old as what it was made from, so that cargo rebuilds only what has changed.
fn copy_file(file: &str, faults: &[&Fault], copy: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(copy.parent().context("a file has a folder")?)?;
    let mut modified = fs::metadata(file)?.modified()?;
    if faults.is_empty() {
        fs::copy(file, copy)?;
    } else {
        fs::write(copy, fault::plant(&fs::read_to_string(file)?, faults)?)?;
        for list in LISTS {
            modified = modified.max(fs::metadata(list)?.modified()?);
        }
    }
    Ok(File::open(copy)?.set_modified(modified)?)
}

fn build(tree: &Path, how: &str, name: &str) -> anyhow::Result<PathBuf> {
    let mut build = cargo(&format!("{how} {name} --workspace --message-format json"));
    let built = build.current_dir(tree).env("CARGO_TARGET_DIR", target()).output()?;
    let messages = String::from_utf8_lossy(&built.stdout);
    let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    // The switches draw warnings, which are of no interest.
    let mut errors = String::from_utf8_lossy(&built.stderr).into_owned();
    for message in messages {
        match (message["executable"].as_str(), &message["message"]) {
            (Some(binary), _) if message["target"]["name"] == name => {
                return Ok(binary.into());
            }
            (_, it) if it["level"] == "error" => {
                errors += it["rendered"].as_str().unwrap_or_default()
            }
            _ => {}
        }
    }
    bail!("the copy with the faults in it does not build:\n{errors}")
}
