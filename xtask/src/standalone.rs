//! `cargo xtask standalone`: each door can be picked alone.
//!
//! Each door's example becomes a project outside the workspace, where no other crate turns on a
//! feature that the door forgot to ask for.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::shell::{Run, cargo, root, target};

const PATIENCE: Duration = Duration::from_secs(60);

struct Door {
    /// Its folder in `adapters`.
    name: &'static str,
    example: &'static str,
    /// What the example uses besides partywall.
    dependencies: &'static str,
    talk: fn(&Path) -> anyhow::Result<()>,
}

const OVER_HTTP: &str = r#"axum = "0.8"
tokio = { version = "1", features = ["macros", "net", "rt-multi-thread"] }"#;
const OVER_STDIO: &str =
    r#"tokio = { version = "1", features = ["io-std", "macros", "rt-multi-thread"] }"#;

const DOORS: [Door; 5] = [
    Door { name: "acp-stdio", example: "stdio", dependencies: OVER_STDIO, talk: talk_acp },
    Door { name: "hub-ws", example: "discussion", dependencies: OVER_HTTP, talk: hear_discussion },
    Door { name: "a2a-http", example: "shout", dependencies: OVER_HTTP, talk: talk_a2a },
    Door { name: "openai-http", example: "model", dependencies: OVER_HTTP, talk: talk_openai },
    Door { name: "mcp-http", example: "tool", dependencies: OVER_HTTP, talk: talk_mcp },
];

pub(crate) fn run() -> anyhow::Result<()> {
    let folder = target().join("standalone");
    for door in &DOORS {
        let (project, built) = (folder.join(door.name), folder.join("target"));
        door.generate(&project)?;
        let tree = cargo("tree --edges no-dev --prefix none").current_dir(&project).read()?;
        let mut crates = Vec::from_iter(tree.lines().filter_map(|line| line.split(' ').next()));
        crates.sort_unstable();
        crates.dedup();
        let unwanted = Vec::from_iter(crates.iter().filter(|it| door.must_not_need(it)));
        ensure!(unwanted.is_empty(), "{} brings {unwanted:?} with it", door.name);
        cargo("build --quiet").current_dir(&project).env("CARGO_TARGET_DIR", &built).run()?;
        (door.talk)(&built.join("debug").join(door.example)).context(door.name)?;
        println!("{}: builds and answers alone, with {} crates", door.name, crates.len() - 1);
    }
    Ok(())
}

impl Door {
    fn generate(&self, project: &Path) -> io::Result<()> {
        let Self { name, example, dependencies, .. } = self;
        let path = |folder: &str| toml::Value::from(&*root().join(folder).to_string_lossy());
        let (core, store) = (path("core"), path("adapters/store-memory"));
        let door = path(&format!("adapters/{name}"));
        let manifest = format!(
            r#"[package]
name = "{example}"
edition = "2024"

[dependencies]
partywall-core.path = {core}
partywall-store-memory.path = {store}
partywall-{name}.path = {door}
{dependencies}

[profile.dev]
debug = false

[workspace]
"#
        );
        fs::create_dir_all(project.join("src"))?;
        fs::write(project.join("Cargo.toml"), manifest)?;
        fs::copy("Cargo.lock", project.join("Cargo.lock"))?;
        fs::copy(format!("adapters/{name}/examples/{example}.rs"), project.join("src/main.rs"))?;
        Ok(())
    }

    fn must_not_need(&self, package: &str) -> bool {
        let is_a_door = |name| name != self.name && DOORS.iter().any(|door| door.name == name);
        package.contains("sql") || package.strip_prefix("partywall-").is_some_and(is_a_door)
    }
}

/// Sends a request as someone, with a body, and expects a text in the answer.
type Ask = Box<dyn Fn(&str, &str, &str, &str) -> anyhow::Result<()>>;

fn listening(program: &Path, anywhere: &str) -> anyhow::Result<(Example, Ask)> {
    let server = Example::start(Command::new(program).arg(anywhere))?;
    let address = server.line_with("http://")?.rsplit('/').next().unwrap_or_default().to_owned();
    let ask = move |who: &str, request: &str, body: &str, expected: &str| {
        let mut socket = TcpStream::connect(&address)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let head = format!(
            "Host: {address}\r\nAuthorization: Bearer {who}\r\nContent-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\nContent-Length: {}",
            body.len()
        );
        write!(socket, "{request} HTTP/1.0\r\n{head}\r\n\r\n{body}")?;
        let answer = io::read_to_string(socket)?;
        ensure!(answer.contains(expected), "{who} expected {expected}, and got:\n{answer}");
        Ok(())
    };
    Ok((server, Box::new(ask)))
}

fn talk_openai(program: &Path) -> anyhow::Result<()> {
    let (_server, ask) = listening(program, "0")?;
    let body = json!({ "model": "counter", "messages": [{ "role": "user", "content": "hello" }] });
    ask("alice", "POST /v1/chat/completions", &body.to_string(), "Message 1 was: hello")
}

fn talk_mcp(program: &Path) -> anyhow::Result<()> {
    let (_server, ask) = listening(program, "0")?;
    let params = json!({ "name": "counter", "arguments": { "message": "hello" } });
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    ask("alice", "POST /mcp", &body.to_string(), "Message 1 was: hello")
}

fn talk_a2a(program: &Path) -> anyhow::Result<()> {
    let (_server, ask) = listening(program, "127.0.0.1:0")?;
    let message = json!({ "messageId": "1", "role": "ROLE_USER", "parts": [{ "text": "hello" }] });
    let body = json!({ "message": message }).to_string();
    ask("alice", "POST /a2a/shout/message:send", &body, "HELLO, alice!")?;
    ask("alice", "GET /a2a/shout/tasks", "", r#""totalSize":1"#)?;
    ask("bob", "GET /a2a/shout/tasks", "", r#""totalSize":0"#)
}

fn talk_acp(program: &Path) -> anyhow::Result<()> {
    let mut agent = Example::start(&mut Command::new(program))?;
    let mut input = agent.process.stdin.take().context("it has no input")?;
    let mut ask = |method: &str, params: Value, expected: &str| {
        let request = json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params });
        writeln!(input, "{request}")?;
        anyhow::Ok(agent.line_with(expected)?.parse::<Value>()?)
    };
    ask("initialize", json!({ "protocolVersion": 1 }), "protocolVersion")?;
    let opened = ask("session/new", json!({ "cwd": root(), "mcpServers": [] }), "sessionId")?;
    let (session, prompt) =
        (&opened["result"]["sessionId"], json!([{ "type": "text", "text": "hello" }]));
    ask("session/prompt", json!({ "sessionId": session, "prompt": prompt }), "HELLO")?;
    agent.line_with("end_turn").map(drop)
}

/// The example brings its own clients, two of which dial its WebSocket.
fn hear_discussion(program: &Path) -> anyhow::Result<()> {
    let hub = Example::start(&mut Command::new(program))?;
    let turns = ["planner: Shall", "critic:", "builder:", "planner:", "critic:", "builder: I will"];
    turns.into_iter().try_for_each(|turn| hub.line_with(turn).map(drop))
}

/// A running example. It is killed when this is dropped.
struct Example {
    process: Child,
    lines: mpsc::Receiver<String>,
}

impl Example {
    fn start(command: &mut Command) -> io::Result<Self> {
        let (output, writer) = io::pipe()?;
        let process =
            command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        Ok(Self { process, lines: lines_of(output) })
    }

    fn line_with(&self, expected: &str) -> anyhow::Result<String> {
        let mut skipped = String::new();
        loop {
            let line = self.lines.recv_timeout(PATIENCE);
            match line.with_context(|| format!("expected {expected}, and got:\n{skipped}"))? {
                line if line.contains(expected) => return Ok(line),
                line => skipped += &(line + "\n"),
            }
        }
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn lines_of(output: impl Read + Send + 'static) -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::sync_channel(64);
    let read = BufReader::new(output).lines().map_while(Result::ok);
    thread::spawn(move || read.into_iter().try_for_each(|line| sender.send(line)));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_door_may_need_neither_another_door_nor_a_database() {
        let needs = ["partywall-acp-stdio", "partywall-acp-wire", "partywall-hub-ws", "sqlx-core"];
        assert_eq!(needs.map(|it| DOORS[0].must_not_need(it)), [false, false, true, true]);
    }
}
