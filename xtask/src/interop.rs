//! `cargo xtask interop` and `cargo xtask conformance`.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Context;

use crate::{
    postgres::Postgres,
    shell::{self, Run, cargo, command, on_path},
    tools,
};

pub(crate) fn run(pytest_args: &[String]) -> anyhow::Result<()> {
    build()?;
    let (mut pytest, postgres) = (installed()?, Postgres::provide()?);
    postgres.offer_to(&mut pytest).args(pytest_args).run()
}

/// pytest, with all that its tests run installed and named to it.
pub(crate) fn installed() -> anyhow::Result<Command> {
    let mut pytest = pytest()?;
    let old_python = tools::python("interop-a2a-0.3", "tests/interop/requirements-a2a-0.3.txt")?;
    let node_modules = tools::node("interop-node", "tests/interop/package.json")?;
    let npm = tools::recent_npm()?;
    let agents = tools::node_packages(&npm, "coding-agents", "tests/interop/agents/package.json")?;
    let agents_path = shell::path_with([&*agents.join(".bin")].into_iter().chain(npm.parent()))?;

    // What the tests run outside the wall, and inside it.
    for program in ["curl", "git", "openssl"] {
        tools::Package([program; 5]).program(program)?;
    }
    tools::Package(["iproute2", "iproute", "iproute2", "iproute2", "iproute2mac"]).program("ip")?;
    tools::Package(["procps", "procps-ng", "procps-ng", "procps", "procps"]).program("ps")?;
    if !Path::new("/usr/bin/python3").exists() {
        tools::Package(["python3", "python3", "python", "python3", "python"]).install()?;
    }
    pytest
        .env("A2A_0_3_PYTHON", old_python.join("python"))
        .env("CHROMIUM", chromium()?)
        .env("CODING_AGENTS_PATH", agents_path)
        .env("PATH", shell::path_with([node_modules.join(".bin")])?)
        .env("NODE_MODULES", node_modules);
    Ok(pytest)
}

pub(crate) fn conformance(pytest_args: &[String]) -> anyhow::Result<()> {
    let npm = tools::recent_npm()?;
    let suite =
        tools::node_packages(&npm, "mcp-conformance", "tests/interop/conformance/package.json")?;
    let path = shell::path_with([&*suite.join(".bin")].into_iter().chain(npm.parent()))?;
    build()?;
    pytest()?
        .args(pytest_args)
        .args(["--dist", "load", "conformance/scenarios.py"])
        .env("CONFORMANCE_PATH", path)
        .run()
}

fn build() -> anyhow::Result<()> {
    // With one of the tests' targets, so that both builds choose the same features and share their work.
    cargo("build --workspace --bins --example stdio --locked").run()
}

fn pytest() -> anyhow::Result<Command> {
    let python = tools::python("interop", "tests/interop/requirements.txt")?;
    let mut pytest = command(python.join("python"), "-m pytest");
    pytest
        .current_dir("tests/interop")
        .env("PARTYWALL_BIN", shell::target().join("debug/partywall"))
        .env("NO_PROXY", "127.0.0.1,localhost")
        .env("PYTHONDONTWRITEBYTECODE", "1");
    Ok(pytest)
}

/// The browser for the console's tests, under whichever name the system gives it.
fn chromium() -> anyhow::Result<PathBuf> {
    let find = || ["chromium", "chromium-browser", "google-chrome"].into_iter().find_map(on_path);
    if find().is_none() {
        tools::Package(["chromium"; 5]).install()?;
    }
    find().context("chromium is not on PATH")
}
