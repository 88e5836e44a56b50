use std::time::Duration;

use super::*;

fn load(text: &str, env: &[(&str, &str)]) -> Config {
    Config::read(&Sources::of(text, env), false, None).unwrap()
}

fn error_of(text: &str, env: &[(&str, &str)]) -> String {
    format!(
        "{:#}",
        Config::read(&Sources::of(text, env), false, None).err().expect("it was accepted")
    )
}

#[test]
fn the_prefixed_variable_beats_the_bare_one_which_beats_the_file() {
    let ttl = |env| load("[a2a]\ntask_ttl_s = 1", env).sessions.task_ttl;
    assert_eq!(ttl(&[("A2A", "x"), ("A2A_TASK_TTL", "9")]), Some(Duration::from_secs(1)));
    assert_eq!(ttl(&[("A2A_TASK_TTL_S", "0")]), None);
    let both = [("A2A_TASK_TTL_S", "2"), ("PARTYWALL_A2A_TASK_TTL_S", "3")];
    assert_eq!(ttl(&both), Some(Duration::from_secs(3)));
}

#[test]
fn lists_and_agents_settings_have_variables_too() {
    let env = [
        ("AUTH_ALLOWED_ACTORS", "a, b"),
        ("AGENTS_MY_BOT_TITLE", "7"),
        ("AGENTS_MY_BOT_ACCEPTS_AUDIO", "true"),
    ];
    let config = load("[agents.my-bot]\nkind = 'echo'", &env);
    assert_eq!(config.auth.allowed_actors, ["a".parse().unwrap(), "b".parse().unwrap()]);
    let profile = &config.agents[0].profile;
    assert_eq!((profile.title.as_deref(), profile.accepts.audio), (Some("7"), true));
}

#[test]
fn an_error_names_the_setting_as_it_was_set_and_its_value() {
    let whole = "expected a whole number from 0 up";
    assert_eq!(
        error_of("", &[("A2A_TASK_TTL_S", "1.5")]),
        format!("A2A_TASK_TTL_S=1.5 (a2a.task_ttl_s): {whole}")
    );
    assert_eq!(
        error_of("\n[a2a]\ntask_ttl_s = -1", &[]),
        format!("/etc/agents/partywall.toml:3: a2a.task_ttl_s = -1: {whole}")
    );
    for (text, named) in [
        ("[sever]", ":1: sever: unknown setting; the nearest is `server`"),
        ("[server]\nlisen = 1", ":2: server.lisen: unknown setting; the nearest is `listen`"),
        (
            "[agents.a]\nkind = 'opnai'",
            "agents.a.kind = 'opnai': unknown value; the nearest is `openai`",
        ),
        ("[agents.a]\nkind = 'echo'\ntitel = ''", "the nearest is `title`"),
        ("[agents.a]", "agents.a: `kind` is required"),
        (
            "[agents.a]\nkind = 'a2a'\nurl = 'http://127.0.0.1:1'\nheaders.x-team = 'é'",
            "headers.x-team = (hidden): a header can hold only printable ASCII",
        ),
        ("[agents.'a/b']\nkind = 'echo'", "agents.a/b: an agent's key"),
        ("[server]\nlisten = '7700'", "server.listen = '7700': expected an address and a port"),
        (
            "[server]\ndefault_agent = 'b'",
            "default_agent = 'b': unknown agent; the nearest is `echo`",
        ),
        ("[agents.a]\nknid = 'echo'", ":2: agents.a.knid: unknown setting; the nearest is `kind`"),
        ("[agents.a]\nkind = 'a2a'\nurl = 'nope'", ":3: agents.a.url = 'nope': expected an http"),
        ("[store]\nlease_ttl_s = 0", "store.lease_ttl_s = 0: expected a whole number from 1 up"),
        (
            "[server]\nlisten = '0.0.0.0:1'\n[auth]\npolicy = 'none'",
            "auth.policy = 'none': it lets anyone in",
        ),
        (
            "[[auth.tokens]]\nsubject = 'a'\ntoken_env = 'UNSET'",
            "token_env = 'UNSET': that environment variable",
        ),
        (
            "[[auth.tokens]]\nsubject = ''\ntoken = 'a'",
            "auth.tokens[0].subject = '': a name is 1 to 256",
        ),
    ] {
        let said = error_of(text, &[]);
        assert!(said.contains(named), "{said}");
    }
}

#[test]
fn a_trusted_proxy_needs_a_secret_once_there_are_children() {
    let text =
        "auth.policy = 'header'\nagents.a = { kind = 'acp', command = ['sh'], sandbox = 'none' }";
    assert!(error_of(text, &[]).starts_with("auth.proxy_secret: it is required"));
    assert!(load(text, &[("AUTH_PROXY_SECRET", "s")]).host.has_programs());
}

#[test]
fn a_bad_network_or_key_entry_is_placed_on_its_line() {
    let agent = "[agents.a]\nkind = 'acp'\ncommand = ['sh']\n";
    for (text, named) in [
        (
            "network = [\n'public',\n'https://a.test']",
            ":6: agents.a.network[1] = 'https://a.test': expected",
        ),
        ("network = ['a.test:99999']", ":4: agents.a.network[0] = 'a.test:99999': expected a port"),
        ("network = 'public'", ":4: agents.a.network = 'public': expected a list"),
        ("sandbox = 'none'\nmemory_mb = 9", ":5: agents.a.memory_mb = 9: only sandbox"),
        ("max_pids = 0", ":4: agents.a.max_pids = 0: expected a whole number from 1"),
        (
            "[agents.a.keys.PATH]\nhosts = ['a.test/b']",
            ":5: agents.a.keys.PATH.hosts[0] = 'a.test/b': expected",
        ),
        (
            "[agents.a.keys.PATH]\nhosts = ['public']",
            ":5: agents.a.keys.PATH.hosts = ['public']: \"public\" would",
        ),
        ("[agents.a.keys.PATH]\nhost = ['a.test']", ":5: agents.a.keys.PATH.host: unknown setting"),
        (
            "[agents.a.keys.PATH]\nhosts = ['a.test']\npaths = ['b']",
            ":6: agents.a.keys.PATH.paths[0] = 'b': expected",
        ),
        (
            "[agents.a.keys.NEVER_SET]\nhosts = ['a.test']",
            ":4: agents.a.keys.NEVER_SET: that environment variable",
        ),
    ] {
        let said = error_of(&format!("{agent}{text}"), &[]);
        assert!(said.contains(named), "{said}");
    }
    load(
        &format!("{agent}network = ['public', '*.a.test']\nkeys.PATH.hosts = ['a.test:8443']"),
        &[],
    );
}

#[test]
fn no_error_shows_a_secret() {
    for text in [
        "[[auth.tokens]]\nsubject = 'a'\ntoken = 4711",
        "[[auth.tokens]]\nsubject = 'a'\ntoken = x4711",
        "[[auth.tokens]]\nsubject = 'a'\ntokne = '4711'",
        "[[auth.tokens]]\nsubject = 'a'\nsha256 = '4711'",
        "[auth]\ntokens = ['4711']",
        "[agents.a]\nkind = 'acp'\ncommand = ['sh']\nkeys.PATH = 'sk-4711'",
        "[agents.a]\nkind = 'acp'\ncommand = ['sh']\nkeys = ['sk-4711']",
        "[auth]\ntokens = [{ subject = 'a', token = '4711' }, { subject = 'b', token = '4711' }]",
        "[[auth.tokens]]\nsubject = 'a'\ntoken_env = 'pw_4711'",
        "[agents.a]\nkind = 'a2a'\nurl = 'http://127.0.0.1:1'\ntoken_env = 'sk-4711'",
        "[agents.a]\nkind = 'a2a'\nurl = 'root:4711@agent'",
        "[store]\nurl = 'mysql://root:4711@db/app'",
        "[store]\nurl = 'postgres://db:port/app?password=4711'",
    ] {
        let said = error_of(text, &[]);
        assert!(!said.contains("4711") && said.contains("partywall.toml:"), "{said}");
    }
}

#[test]
fn a_path_in_the_file_starts_from_the_files_folder() {
    let path = |env| match load("[store]\nurl = 'sqlite://my data/p.db'", env).store {
        store::Location::Sqlite(path) => path,
        _ => panic!("not SQLite"),
    };
    assert_eq!(path(&[]), Path::new("/etc/agents/my data/p.db"));
    assert_eq!(
        path(&[("STORE_URL", "sqlite://p.db")]),
        std::env::current_dir().unwrap().join("p.db")
    );
    assert_eq!(
        path(&[("STORE_URL", "sqlite://~/p.db")]),
        std::env::home_dir().unwrap().join("p.db")
    );
}

#[test]
fn a_file_reads_alike_however_it_was_saved() {
    let text = "\u{feff}[agents.a]\r\nkind = 'echo'\r\ntitle = '''Café\r\nOlé'''\r\n";
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big_endian = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [text.as_bytes().to_vec(), utf16, big_endian] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let config = Config::load(Some(file.path()), Vec::new()).unwrap();
        assert_eq!(config.agents[0].profile.title.as_deref(), Some("Café\nOlé"));
    }
}

#[test]
fn a_file_in_another_encoding_is_refused_with_its_line() {
    let said = files::decode(b"[agents.a]\r\ntitle = 'Caf\xe9'").unwrap_err().to_string();
    assert_eq!(said, "line 2 is not UTF-8: save the file as UTF-8");
}

#[test]
fn a_syntax_error_has_its_line_and_column_and_quotes_nothing() {
    for (line, column) in
        [("title\u{a0}= '4711'", 6), ("title = “4711”", 9), ("'é' = 'é' 4711", 11)]
    {
        let said = error_of(&format!("[agents.a]\r\n{line}\r\n"), &[]);
        assert!(said.contains(&format!("partywall.toml:2:{column}: ")), "{said}");
        assert!(!said.contains("4711"), "{said}");
    }
    assert!(error_of("[agents.a]\nkind =\u{a0}'echo'", &[]).ends_with("(found U+00A0)"));
    let text = "[agents.a] # “a”\nkind = 'echo'\ntitle = 'a\u{a0}b'";
    assert_eq!(load(text, &[]).agents[0].profile.title.as_deref(), Some("a\u{a0}b"));
}

#[test]
fn a_match_or_a_budget_that_could_never_fit_names_its_line() {
    let jwt = "[auth]\npolicy = 'jwt'\njwt = { issuer = 'https://id.test', audience = 'a', client_id = 'c' }";
    for (text, named) in [
        (
            "[auth]\noperators = [{ grup = 'ops' }]",
            ":2: auth.operators[0].grup: unknown setting; the nearest is `group`",
        ),
        (
            "[auth]\noperators = [{ actor = 'bot' }]",
            ":2: auth.operators[0].actor = 'bot': it could never fit",
        ),
        ("[auth]\noperators = { group = 'ops' }", ":2: auth.operators: expected a list"),
        ("[auth]\npolicy = ['jwt', 'none']", ":2: auth.policy = ['jwt', 'none']: only"),
        (
            "[agents.a]\nkind = 'echo'\naccess = [{ subject = '*' }]",
            ":3: agents.a.access[0].subject = '*': it could never fit",
        ),
        (
            "[agents.a]\nkind = 'echo'\nprice.input = -1",
            ":3: agents.a.price.input = -1: expected a number from 0 up",
        ),
        ("[[budgets]]\nper = 'week'", ":2: budgets[0].per = 'week': unknown value"),
        ("[[budgets]]\nper = 'day'", ":1: budgets[0]: give exactly one of tokens and cost"),
        (
            "[[budgets]]\nper = 'day'\ntokens = -1",
            ":3: budgets[0].tokens = -1: expected a whole number",
        ),
        ("[[budgets]]\nper = 'day'\ncost = 5", ":3: budgets[0].cost = 5: it could never be spent"),
        (
            "[[budgets]]\nper = 'day'\ntokens = 1\nwho = []",
            ":4: budgets[0].who = []: it could never fit",
        ),
        (
            "[[budgets]]\nper = 'day'\ntokens = 1\n[[budgets]]\nper = 'month'\ntokens = 9",
            ":4: budgets[1]: it could never fit",
        ),
        (&format!("store.url = 'postgres://db/x'\n{jwt}"), "server.secret_key_env: it is required"),
    ] {
        let said = error_of(text, &[]);
        assert!(said.contains(named), "{said}");
    }
    assert!(load(jwt, &[]).console_client().is_some());
    let variable = error_of("agents.a.kind = 'echo'", &[("AGENTS_A_ACCESS", "finance")]);
    assert!(variable.contains("in the file"), "{variable}");
}

#[test]
fn the_manuals_configuration_for_a_company_is_valid() {
    let page = include_str!("../../../../docs/company.md");
    let text = page.split_once("```toml").unwrap().1.split_once("```").unwrap().0;
    let key = partywall_auth::sign_in::Sealer::new_key().unwrap();
    let config = load(
        &text.replace("api_key_env", "api_key"),
        &[("PARTYWALL_KEYS", &key), ("CONSOLE_SECRET", "s")],
    );
    assert!(config.console_client().is_some() && config.governance.budgets.len() == 2);
}
