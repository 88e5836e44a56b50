//! Dependencies point inward: the application, then adapters, then the core.

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::shell::{Run, cargo};

/// What several adapters share, so that it is written once. These depend on no adapter.
const SHARED: [&str; 7] =
    ["a2a-wire", "acp-wire", "child", "egress", "http", "remote", "store-sql"];

/// All that the core may use. None of it reaches a socket, a file or a protocol.
const CORE_MAY_USE: [&str; 15] = [
    "async-trait",
    "base64",
    "ipnet",
    "jiff",
    "memchr",
    "metrics",
    "serde",
    "serde_json",
    "sha2",
    "thiserror",
    "tokio",
    "tokio-util",
    "tracing",
    "unicode-normalization",
    "uuid",
];
const CORE_TOKIO_FEATURES: [&str; 4] = ["macros", "rt-multi-thread", "sync", "time"];

pub(crate) fn check() -> anyhow::Result<()> {
    let metadata: Value =
        serde_json::from_str(&cargo("metadata --no-deps --format-version 1").read()?)?;
    let mut breaches = Vec::new();
    for package in metadata["packages"].as_array().context("no packages")? {
        let name = package["name"].as_str().unwrap_or_default();
        let dependencies = package["dependencies"].as_array().into_iter().flatten();
        for dependency in dependencies.filter(|dependency| dependency["kind"] != "dev") {
            let features =
                dependency["features"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let on = dependency["name"].as_str().unwrap_or_default();
            if !allowed(name, on, &Vec::from_iter(features)) {
                breaches.push(format!("{name} must not depend on {on} as it does"));
            }
        }
    }
    ensure!(breaches.is_empty(), "{}\nSee ARCHITECTURE.md.", breaches.join("\n"));
    Ok(())
}

fn allowed(package: &str, dependency: &str, features: &[&str]) -> bool {
    match (package.strip_prefix("partywall-"), dependency.strip_prefix("partywall-")) {
        (None | Some("bench" | "simulation" | "tests"), _) => true,
        (Some("core"), _) if dependency == "tokio" => {
            features.iter().all(|f| CORE_TOKIO_FEATURES.contains(f))
        }
        (Some("core"), _) => CORE_MAY_USE.contains(&dependency),
        (Some(_), Some("core")) => true,
        (Some(_), Some(other)) => SHARED.contains(&other),
        (Some(adapter), None) => {
            let is_a_driver = matches!(dependency, "sqlx" | "rusqlite");
            dependency != "partywall" && (!is_a_driver || adapter.starts_with("store-"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_inward_dependencies_pass() {
        for (package, dependency, verdict) in [
            ("partywall", "partywall-hub-ws", true),
            ("partywall-hub-ws", "partywall-http", true),
            ("partywall-store-sqlite", "rusqlite", true),
            ("partywall-hub-ws", "rusqlite", false),
            ("partywall-core", "serde", true),
            ("partywall-core", "axum", false),
            ("partywall-core", "partywall-http", false),
            ("partywall-hub-ws", "partywall-a2a-http", false),
            ("partywall-hub-ws", "partywall-store-memory", false),
            ("partywall-hub-ws", "sqlx", false),
            ("partywall-hub-ws", "partywall", false),
        ] {
            assert_eq!(allowed(package, dependency, &[]), verdict, "{package} on {dependency}");
        }
        assert!(
            allowed("partywall-core", "tokio", &["sync"])
                && !allowed("partywall-core", "tokio", &["net"])
        );
    }
}
