//! `cargo xtask bench`.

use std::{fs, process::Command};

use anyhow::ensure;

use crate::{
    postgres::Postgres,
    shell::{Run, cargo, command, target},
    tools::{self, Package},
};

/// Always on a Postgres of its own, whose processor time is counted.
pub(crate) fn run(args: &[String]) -> anyhow::Result<()> {
    ensure!(cfg!(target_os = "linux"), "the benchmarks read /proc, and so need Linux");
    cargo("build --release --locked --package partywall --package partywall-bench").run()?;
    rust_peer("build --release --locked").run()?;
    let python = tools::python("bench", "bench/peers/requirements.txt")?.join("python");
    let litellm = tools::python("bench-litellm", "bench/peers/litellm.txt")?.join("litellm");
    // Node looks for a script's packages beside the script.
    let script = tools::node("bench-node", "bench/peers/package.json")?.with_file_name("peer.mjs");
    fs::copy("bench/peers/a2a_sdk.mjs", &script)?;

    let (postgres, built) = (Postgres::throwaway()?, target().join("release"));
    let mut bench = command(Package(["util-linux"; 5]).program("taskset")?, "--cpu-list 1");
    bench.arg(built.join("partywall-bench")).args(["--postgres", postgres.url()]);
    bench.arg("--partywall").arg(built.join("partywall"));
    bench.arg("--rust-sdk").arg(target().join("peer/release/a2a-sdk-peer"));
    bench.arg("--litellm").arg(litellm);
    bench.arg("--js-sdk").arg(script).arg("--python").arg(python).args(args).run()
}

/// A cargo command for the Rust peer, which is outside the workspace.
pub(crate) fn rust_peer(args: &str) -> Command {
    let mut cargo = cargo(args);
    cargo.current_dir("bench/peers/rust").env("CARGO_TARGET_DIR", target().join("peer"));
    cargo
}
