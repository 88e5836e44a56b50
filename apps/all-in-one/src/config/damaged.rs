//! A damaged file is read or refused, and never panics. Every run tries the same ones.

use std::panic::catch_unwind;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::{Config, Sources};
use crate::files::decode;

const CASES: usize = 1500;

const GOOD: &str = r#"# Café
[server]
listen = "127.0.0.1:7700"
public_url = "https://agents.example.com/a"
allowed_origins = ["https://app.example.com"]
drain_s = 25
[store]
url = "sqlite://partywall.db"
lease_ttl_s = 30
[sessions]
max_queued = 8
[limits]
requests_per_minute = 60
[a2a]
task_ttl_s = 3600
[hub]
invite_timeout_s = 25
[agents.model]
kind = "openai"
base_url = "http://127.0.0.1:11434/v1"
model = "qwen3"
title = "Olé"
headers = { x-team = "blue" }
body = { temperature = 0.5 }
silence_timeout_s = 0.5
turn_timeout_s = 60
accepts.audio = true
[agents.model.tools.search]
url = "http://127.0.0.1:9001/mcp"
allow = ["find_*"]
[agents.coder]
kind = "acp"
command = ["sh", "-c"]
sandbox = "none"
max_processes = 16
[agents.billing]
kind = "a2a"
url = "http://127.0.0.1:9000"
[agents.far]
kind = "hub"
identity = "far"
owner = { subject = "bob" }
[auth]
allowed_actors = ["concierge"]
"#;

/// Each ends the file in its own way.
const POLICIES: [&str; 2] = [
    "[[auth.tokens]]\nsubject = 'alice'\ntoken = 'secret'\n",
    "policy = 'jwt'\n[auth.jwt]\nissuer = 'https://id.example.com'\naudience = 'us'\ndirect_clients = ['web']\n",
];

const ODD_VALUES: &str = "'' '🦀' '[' '~' \"\\u0000\" 0 -1 0x7f 9223372036854775807 \
                          99999999999999999999 1e300 -0.0 nan inf true [] [[1]] {} {a={}} 2026-01-31";
const ODD_TEXTS: &str = "|\0|\n|\r|\"|'''|\\|[|]]|{|.|=|#|é|\u{a0}|“|\u{feff}";

fn load(bytes: &[u8]) -> Result<(), String> {
    let sources = decode(bytes).map(|text| Sources::of(&text, &[]));
    let config = sources.and_then(|sources| Config::read(&sources, false, None));
    config.map(drop).map_err(|error| format!("{error:#}"))
}

/// With a value replaced, two lines swapped, or a few bytes replaced wherever they are.
fn damage(good: &str, rng: &mut StdRng) -> Vec<u8> {
    let mut lines = Vec::from_iter(good.lines().map(str::to_owned));
    let [from, to] = [(); 2].map(|()| rng.random_range(..lines.len()));
    let mut odd = |all: &'static str, separator: char| {
        *Vec::from_iter(all.split(separator)).choose(rng).unwrap()
    };
    let (value, text) = (odd(ODD_VALUES, ' '), odd(ODD_TEXTS, '|'));
    match (rng.random_range(0..4), lines[from].split_once('=')) {
        (0 | 1, Some((key, _))) => lines[from] = format!("{key}= {value}"),
        (2, _) => lines.swap(from, to),
        _ => {
            let (before, rest) = good.as_bytes().split_at(rng.random_range(..good.len()));
            let after = rest.get(rng.random_range(..3usize)..).unwrap_or_default();
            return [before, text.as_bytes(), after].concat();
        }
    }
    lines.join("\n").into_bytes()
}

#[test]
fn a_damaged_file_is_read_or_refused() {
    let mut rng = StdRng::seed_from_u64(0);
    for good in POLICIES.map(|policy| format!("{GOOD}{policy}")) {
        assert_eq!(load(good.as_bytes()), Ok(()));
        let mut refused = 0;
        for bytes in (0..CASES / POLICIES.len()).map(|_| damage(&good, &mut rng)) {
            let outcome = catch_unwind(|| load(&bytes));
            assert!(outcome.is_ok(), "there was a panic on\n{}", String::from_utf8_lossy(&bytes));
            refused += usize::from(matches!(outcome, Ok(Err(_))));
        }
        assert!(refused > 0, "nothing is refused");
    }
}
