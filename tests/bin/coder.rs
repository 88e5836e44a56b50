//! A scripted ACP agent, built as a binary of its own. A prompt's last block, other than an
//! attachment, is the command.
//!
//! It logs on stdout and speaks after its responses, as real agents do. With `--load` or
//! `--resume` it keeps sessions in its folder, `--auth` wants a login, and `--mute` says nothing.
//! With `--first-freezes`, the first process in a folder never opens a session. `--controls` gives
//! it modes, a model and a command. Its process id means nothing outside, so it has a mark as its name.

use std::{
    collections::HashMap,
    env, fs,
    hash::{BuildHasher, RandomState},
    io::{self, Write},
    process::{self, Command, Stdio},
    sync::LazyLock,
};

use serde_json::{Value, json};

static MARK: LazyLock<String> =
    LazyLock::new(|| format!("{:012x}", RandomState::new().hash_one(0) >> 16));

#[derive(Default)]
struct Coder {
    hello: Value,
    signed_in: bool,
    /// How each session was opened, and each text that it has been sent.
    sessions: HashMap<String, (Value, Vec<String>)>,
    /// Each session's open prompt, how many answers it waits for, and those it has.
    open: HashMap<String, (Value, usize, Vec<String>)>,
    /// Each session's mode and model, once they have been set.
    settings: HashMap<(String, &'static str), Value>,
}

fn main() -> io::Result<()> {
    // Under Landlock it cannot.
    let _ = fs::write("/proc/self/comm", &*MARK);
    let mut coder = Coder::default();
    for line in io::stdin().lines().filter(|_| !has("--mute")) {
        io::stdout()
            .write_all(b"Loaded caf\xe9.\n[1]\n{\"jsonrpc\":\"2.0\",\"method\":\"_x\"}\n")?;
        coder.take(&serde_json::from_str(&line?)?)?;
    }
    Ok(())
}

impl Coder {
    fn take(&mut self, message: &Value) -> io::Result<()> {
        let (id, params) = (&message["id"], &message["params"]);
        let session = text(&params["sessionId"]);
        match message["method"].as_str() {
            None => self.answered(message),
            Some("initialize") => {
                self.hello = params.clone();
                let resume = has("--resume").then(|| json!({}));
                let offers = json!({"loadSession": has("--load"), "sessionCapabilities": {"resume": resume}});
                let methods = json!([{"id": "api-key", "name": "API key"}]);
                respond(
                    id,
                    json!({"protocolVersion": 1, "agentCapabilities": offers, "authMethods": methods}),
                )
            }
            Some("authenticate") if params["methodId"] == "api-key" && has("--auth") => {
                self.signed_in = true;
                respond(id, json!({}))
            }
            Some("authenticate") => refuse(id, -32000),
            _ if has("--auth") && !self.signed_in => refuse(id, -32000),
            Some("session/new") if has("--first-freezes") && is_first()? => Ok(()),
            Some("session/new") => {
                let session = format!("s-{}-{}", *MARK, self.sessions.len());
                self.sessions.insert(session.clone(), (message.clone(), Vec::new()));
                if !has("--controls") {
                    return respond(id, json!({ "sessionId": session }));
                }
                let offered = ["ask", "plan", "free"].map(|id| json!({"id": id, "name": id}));
                let modes = json!({"currentModeId": "ask", "availableModes": offered});
                respond(
                    id,
                    json!({"sessionId": session, "modes": modes, "configOptions": options(&"small".into())}),
                )?;
                let commands = json!([{"name": "review", "description": "Looks it over"}]);
                update(
                    &session,
                    json!({"sessionUpdate": "available_commands_update", "availableCommands": commands}),
                )
            }
            Some("session/set_mode") => {
                self.settings.insert((session.into(), "mode"), params["modeId"].clone());
                respond(id, json!({}))
            }
            Some("session/set_config_option") => {
                self.settings.insert((session.into(), "model"), params["value"].clone());
                respond(id, json!({"configOptions": options(&params["value"])}))
            }
            Some("session/load" | "session/resume") => {
                let Ok(saved) = fs::read(session) else { return refuse(id, -32002) };
                self.sessions
                    .insert(session.into(), (message.clone(), serde_json::from_slice(&saved)?));
                say(session, "(replayed)")?;
                respond(id, json!({}))
            }
            Some("session/prompt") => self.prompt(id, session, &params["prompt"]),
            Some("session/cancel") if self.open.get(session).is_some_and(|open| open.1 == 0) => {
                self.open.remove(session).map_or(Ok(()), |(id, ..)| stop(&id, "end_turn"))
            }
            _ => Ok(()),
        }
    }

    fn prompt(&mut self, id: &Value, session: &str, blocks: &Value) -> io::Result<()> {
        let (opened, texts) = self.sessions.entry(session.into()).or_default();
        texts.extend(blocks.as_array().into_iter().flatten().map(|b| text(&b["text"]).into()));
        if has("--load") || has("--resume") {
            fs::write(session, json!(texts).to_string())?;
        }
        let last = texts.iter().rfind(|text| !text.starts_with("[A") && !text.starts_with("[a"));
        let last = last.cloned().unwrap_or_default();
        let reply = match last.split_once(' ').unwrap_or((&last, "")) {
            ("report", _) => json!({"mark": *MARK, "opened": opened, "hello": self.hello}),
            ("This", _) if has("--broken-shell") => json!("It failed."),
            ("This", check) => shell(check.lines().last().unwrap_or_default())?,
            ("sh", command) => shell(command)?,
            ("settings", _) => {
                json!(["mode", "model"].map(|name| self.settings.get(&(session.into(), name))))
            }
            ("mode", mode) => {
                self.settings.insert((session.into(), "mode"), mode.into());
                update(
                    session,
                    json!({"sessionUpdate": "current_mode_update", "currentModeId": mode}),
                )?;
                let cost = json!({"amount": 0.5, "currency": "EUR"});
                update(
                    session,
                    json!({"sessionUpdate": "usage_update", "used": 53, "size": 200, "cost": cost}),
                )?;
                json!("ok")
            }
            ("recall", _) => json!(texts),
            ("write", path) => json!(fs::write(path, "").is_ok()),
            ("read", path) => json!(fs::read(path).is_ok()),
            ("late", _) => {
                return stop(id, "max_tokens").and_then(|()| say(session, "afterthought"));
            }
            ("work", _) => work(session).map(|()| json!("done"))?,
            ("mute", _) => return stop(id, "end_turn"),
            ("flood", _) => json!("x".repeat(33 << 20)),
            ("choke", _) => return refuse(id, -32603),
            ("crash", _) => process::exit(3),
            (command @ ("hang" | "deaf" | "ask" | "insist" | "peek"), count) => {
                return self.hold(id, session, command, count.parse().unwrap_or(1));
            }
            _ => json!("ok"),
        };
        say(session, &reply.to_string())?;
        stop(id, "end_turn")
    }

    /// Leaves a prompt open, until it is cancelled or its requests are answered.
    fn hold(&mut self, id: &Value, session: &str, command: &str, count: usize) -> io::Result<()> {
        let awaited = if command == "hang" { 0 } else { count };
        self.open.insert(session.into(), (id.clone(), awaited, Vec::new()));
        let method = match command {
            "ask" | "insist" => "session/request_permission",
            "peek" => "fs/read_text_file",
            _ => return say(session, "hanging"),
        };
        let kinds = ["allow_always", "allow_once", "reject_always", "reject_once"];
        let kinds = kinds.iter().filter(|kind| command != "insist" || **kind != "allow_once");
        let options =
            Vec::from_iter(kinds.map(|kind| json!({"optionId": kind, "name": kind, "kind": kind})));
        (0..count).try_for_each(|n| {
            let call = format!("call-{n}");
            let diff = json!([{"type": "diff", "path": "/notes", "oldText": "old\n", "newText": "new\n"}]);
            update(session, json!({"sessionUpdate": "tool_call", "toolCallId": call, "title": format!("rm {n}"), "content": diff}))?;
            let params = json!({"sessionId": session, "toolCall": {"toolCallId": call}, "options": options});
            send(json!({"id": format!("{session} {n}"), "method": method, "params": params}))
        })
    }

    fn answered(&mut self, response: &Value) -> io::Result<()> {
        let session = text(&response["id"]).split(' ').next().unwrap_or_default();
        let Some((id, awaited, answers)) = self.open.get_mut(session) else { return Ok(()) };
        let outcome = &response["result"]["outcome"];
        let told = [&outcome["optionId"], &outcome["outcome"]].into_iter().find_map(Value::as_str);
        answers.push(told.map_or_else(|| response["error"]["code"].to_string(), Into::into));
        if answers.len() < *awaited {
            return Ok(());
        }
        let (id, told) = (id.clone(), answers.join(" "));
        self.open.remove(session);
        say(session, &told)?;
        self.sessions.entry(session.into()).or_default().1.push(told);
        stop(&id, "end_turn")
    }
}

/// Thinks, plans, runs a command whose output is reported whole as it grows, and shows a picture.
fn work(session: &str) -> io::Result<()> {
    let block = |text: &str| json!({"type": "text", "text": text});
    let plan = json!([{"content": "Build", "priority": "high", "status": "pending"}]);
    update(session, json!({"sessionUpdate": "agent_thought_chunk", "content": block("hmm")}))?;
    update(session, json!({"sessionUpdate": "plan", "entries": plan}))?;
    update(session, json!({"sessionUpdate": "from_the_future"}))?;
    update(session, json!({"sessionUpdate": "tool_call", "toolCallId": "c", "title": "make"}))?;
    for (n, status) in ["in_progress"; 40].into_iter().chain(["completed"]).enumerate() {
        let content = json!([{"type": "content", "content": block(&"a".repeat(n * 10_000))}]);
        let fields = json!({"sessionUpdate": "tool_call_update", "toolCallId": "c", "status": status, "content": content});
        update(session, fields)?;
    }
    let picture = json!({"type": "image", "mimeType": "image/png", "data": "AA=="});
    update(session, json!({"sessionUpdate": "agent_message_chunk", "content": picture}))
}

fn shell(command: &str) -> io::Result<Value> {
    let done = Command::new("sh")
        .arg("-c")
        .arg(format!("exec 2>&1\n{command}"))
        .stdin(Stdio::null())
        .output()?;
    Ok(json!({"output": String::from_utf8_lossy(&done.stdout).trim(), "ok": done.status.success()}))
}

fn options(model: &Value) -> Value {
    let models = ["small", "large"].map(|name| json!({"value": name, "name": name}));
    json!([{"id": "model", "name": "Model", "type": "select", "currentValue": model, "options": models}])
}

/// Whether this is the first process to ask that in its folder.
fn is_first() -> io::Result<bool> {
    let claim = |_| fs::write("first", &*MARK).map(|()| true);
    fs::read_to_string("first").map_or_else(claim, |first| Ok(first == *MARK))
}

fn has(flag: &str) -> bool {
    env::args().any(|argument| argument == flag)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn send(mut message: Value) -> io::Result<()> {
    message["jsonrpc"] = "2.0".into();
    io::stdout().write_all(format!("{message}\n").as_bytes())
}

fn respond(id: &Value, result: Value) -> io::Result<()> {
    send(json!({"id": id, "result": result}))
}

fn refuse(id: &Value, code: i32) -> io::Result<()> {
    send(json!({"id": id, "error": {"code": code, "message": "the child's own words"}}))
}

fn stop(id: &Value, reason: &str) -> io::Result<()> {
    respond(id, json!({ "stopReason": reason }))
}

fn update(session: &str, update: Value) -> io::Result<()> {
    send(json!({"method": "session/update", "params": {"sessionId": session, "update": update}}))
}

fn say(session: &str, text: &str) -> io::Result<()> {
    let content = json!({"type": "text", "text": text});
    update(session, json!({"sessionUpdate": "agent_message_chunk", "content": content}))
}
