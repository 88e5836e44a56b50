//! `cargo xtask lint`.

use std::path::PathBuf;

use crate::{
    bench::rust_peer,
    core_layers, layers,
    shell::{Run, cargo, command, target},
    tools,
};

pub(crate) fn run() -> anyhow::Result<()> {
    cargo("fmt --all --check").run()?;
    layers::check()?;
    core_layers::check()?;
    cargo("clippy --workspace --all-targets --locked -- --deny warnings").run()?;
    cargo("doc --workspace --no-deps --locked --lib")
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()?;
    rust_peer("fmt --check").run()?;
    rust_peer("clippy --locked -- --deny warnings").run()?;
    let (python, node) = installed()?;
    command(python.join("ruff"), "format --check").run()?;
    command(python.join("ruff"), "check").run()?;
    command(python.join("mypy"), "--disallow-untyped-defs --ignore-missing-imports bench/peers")
        .env("MYPY_CACHE_DIR", target().join("mypy"))
        .run()?;
    command(node.join("biome"), "check --error-on-warnings --indent-style=space --line-width=100")
        .args(["adapters", "apps", "bench", "tests"])
        .run()?;
    command(node.join("tsc"), "--checkJs --noEmit --project adapters/console/page").run()
}

/// The folders of the Python and the JavaScript linters.
pub(crate) fn installed() -> anyhow::Result<(PathBuf, PathBuf)> {
    let python = tools::python("linters", "xtask/linters/requirements.txt")?;
    Ok((python, tools::node("linters-node", "xtask/linters/package.json")?.join(".bin")))
}
