//! Keeps `docs/configuration.md` true. The deserializer notes every setting that it is asked for.

use std::collections::BTreeSet;

use super::{Config, Node, Sources};

const PAGE: &str = include_str!("../../../../docs/configuration.md");

/// Between them, these make the loader visit every table. A new kind of agent needs one.
const SAMPLES: &[&str] = &[
    "agents.NAME.kind = 'echo'
     auth.tokens = [{ token = 't', subject = 's' }]
     budgets = [{ per = 'day', tokens = 1 }]",
    "agents.NAME.kind = 'openai'
     agents.NAME.base_url = 'https://model.test'
     agents.NAME.model = 'm'
     auth.policy = 'jwt'
     auth.jwt.issuer = 'https://id.test'
     auth.jwt.audience = 'a'
     auth.jwt.direct_clients = ['web']",
    "agents.NAME.kind = 'anthropic'
     agents.NAME.base_url = 'https://model.test'
     agents.NAME.model = 'm'
     agents.NAME.tools.NAME.url = 'https://tools.test'",
    "agents.NAME.kind = 'a2a'
     agents.NAME.url = 'https://agent.test'",
    "agents.NAME.kind = 'acp'
     agents.NAME.command = ['sh']
     agents.NAME.keys.PATH.hosts = ['git.test']",
    "agents.NAME.kind = 'hub'
     agents.NAME.identity = 'i'
     agents.NAME.owner.subject = 's'",
];

/// Each setting on the page, with its default if that is written as a value.
fn documented() -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    let code = |cell: &'static str| cell.trim().strip_prefix('`')?.strip_suffix('`');
    PAGE.lines().filter_map(move |line| {
        let mut cells = line.strip_prefix('|')?.split('|');
        Some((code(cells.next()?)?, code(cells.next()?)))
    })
}

/// The settings that these configurations could have.
fn settings_of(samples: &[&str]) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for sources in samples.iter().map(|sample| Sources::of(sample, &[])) {
        Config::read(&sources, false, None).unwrap();
        for (table, fields) in sources.asked_for.take() {
            let table = table.replace("[0]", "").replace("PATH", "VARIABLE");
            all.extend(fields.iter().map(|field| format!("{table}.{field}")));
        }
    }
    let is_table = |path: &str| all.iter().any(|other| other.starts_with(&format!("{path}.")));
    all.iter().filter(|path| !is_table(path)).cloned().collect()
}

/// The values that a configuration comes to, as far as they can be seen without serving.
fn in_force(text: &str) -> String {
    let sources = Sources::of(text, &[]);
    let config = Config::read(&sources, false, None).unwrap();
    let Config { server, auth, limits, .. } = &config;
    let model = Node::with_root(&sources, |root| {
        Ok(root.at("agents").at("NAME").read_part::<partywall_agent_model::Settings>()?)
    });
    let jwt = auth.provider().map(|provider| (&provider.jwt, &provider.resource));
    format!(
        "{:?}",
        (
            (server.listen, server.drain_s, server.send_timeout(), &server.allowed_origins),
            (server.log_format as u8, server.trace_scope as u8, auth.gate().takes_tokens()),
            (&auth.allowed_actors, auth.max_delegation_depth, jwt),
            (limits.connections(), limits.anonymous_connections(), limits.rate()),
            (&config.sessions, config.acp.require_auth, server.console),
            (Vec::from_iter(config.agents.iter().map(|agent| &agent.profile)), model.unwrap()),
        )
    )
}

#[test]
fn the_page_lists_every_setting_and_no_other() {
    let mut real = settings_of(SAMPLES);
    // The page gives the sandbox's settings once, for coding agents.
    for setting in
        "env pass_env keys readable network sandbox memory_mb max_pids disk_mb".split(' ')
    {
        assert!(real.remove(&format!("agents.NAME.tools.NAME.{setting}")), "{setting}");
    }
    // And those for acting as each user once, for an A2A agent.
    for setting in "auth audience scopes grant issuer client_id client_secret_env".split(' ') {
        for table in ["tools.NAME", "keys.VARIABLE"] {
            assert!(real.remove(&format!("agents.NAME.{table}.{setting}")), "{setting}");
        }
    }
    let listed = BTreeSet::from_iter(documented().map(|(setting, _)| setting.to_owned()));
    let differing = Vec::from_iter(real.symmetric_difference(&listed));
    assert!(differing.is_empty(), "only in the code, or only on the page: {differing:?}");
}

#[test]
fn writing_out_a_default_changes_nothing() {
    for sample in SAMPLES {
        let (settings, before) = (settings_of(&[sample]), in_force(sample));
        for (setting, default) in documented() {
            let can_be_added = settings.contains(setting) && !sample.contains(setting);
            if let Some(default) = default.filter(|_| can_be_added) {
                let line = format!("{setting} = {default}").replace("VARIABLE", "PATH");
                assert_eq!(in_force(&format!("{line}\n{sample}")), before, "{setting}");
            }
        }
    }
}

#[test]
fn the_a2a_doors_own_defaults_are_those_on_the_page() {
    let door = partywall_a2a_http::Settings::default();
    for (setting, default) in [
        ("a2a.public_card", door.public_card.to_string()),
        ("a2a.deduplicate", door.deduplicate.to_string()),
        ("a2a.max_message_chars", door.max_message_chars.to_string()),
        ("a2a.max_body_bytes", door.max_body_bytes.to_string()),
    ] {
        assert!(documented().any(|row| row == (setting, Some(&default))), "{setting}");
    }
}
