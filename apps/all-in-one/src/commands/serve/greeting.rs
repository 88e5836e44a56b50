//! What `serve` tells the person who started it.

use std::env;

use url::Url;

use crate::{
    config::{Config, LogFormat, Policy},
    first_user::FirstUser,
    terminal::{say, shell_word},
};

pub(super) fn greet(config: &Config, url: &Url, first_user: Option<&FirstUser>) {
    // Whoever asks for JSON has a program reading.
    if first_user.is_none() && matches!(config.server.log_format, LogFormat::Json) {
        return;
    }
    let url = url.as_str().trim_end_matches('/');
    let agents = config.agent_keys();
    let (served, store) = (agents.join(", "), &config.store);
    say(format!("partywall is serving {served} at {url}, and keeps its data in {store}."));
    if config.server.console {
        say(format!("The console is at {url}/"));
    }
    let program = program();
    let agent = config.server.default_agent.as_deref().or(agents.first().copied());
    if let Some((first_user, agent)) = first_user.zip(agent) {
        let choice = if agents.len() > 1 { format!(" --agent {agent}") } else { String::new() };
        // The commands do not hold the token, so that it is in no log or scrollback.
        let token_file = shell_word(&first_user.token_file.to_string_lossy());
        let endpoint = shell_word(&format!("{url}/a2a/{agent}/message:send"));
        let body =
            r#"{"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Hello"}]}}"#;
        say(format!(
            "Your token is in {token_file}. Try either of these in another terminal:\n\n  \
             {program} send{choice} Hello\n\n  \
             curl {endpoint} \\\n    \
             -H \"Authorization: Bearer $(cat {token_file})\" -H 'Content-Type: application/json' \\\n    \
             -d '{body}'\n"
        ));
    }
    if matches!(config.auth.policy, Policy::Tokens { .. }) {
        say(format!("Add a user with: {program} token new --subject NAME\n"));
    }
}

/// How to run this program from any folder. Under `cargo run` it is not on the path.
fn program() -> String {
    let is_on_path = env::args_os().next().is_some_and(|name| name == "partywall");
    let path = env::current_exe().ok().filter(|_| !is_on_path);
    path.map_or("partywall".into(), |path| shell_word(&path.to_string_lossy()))
}
