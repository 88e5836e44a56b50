//! An export's pieces, as JSON or Markdown.

use partywall_core::{
    agent::Output,
    content::{Content, Part},
    conversation::{Exchange, Session},
    task::State,
};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Format {
    #[default]
    Json,
    Markdown,
}

impl Format {
    pub(super) fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Markdown => "text/markdown; charset=utf-8",
        }
    }

    pub(super) fn opening(self) -> String {
        match self {
            Self::Json => "{\"conversations\": [\n".into(),
            Self::Markdown => "# Conversations\n".into(),
        }
    }

    /// Ends a conversation, or the whole.
    pub(super) fn closing(self) -> String {
        match self {
            Self::Json => "]}\n".into(),
            Self::Markdown => String::new(),
        }
    }

    pub(super) fn conversation(self, session: &Session, is_first: bool) -> String {
        let Session { context_id, agent, title, owner, active_at, .. } = session;
        match self {
            Self::Json => {
                let about = json!({
                    "id": context_id, "agent": agent, "actor": owner.actor(), "title": title,
                    "updated_at": active_at.to_string(),
                });
                let about = about.to_string();
                format!(
                    "{}{},\"turns\": [\n",
                    comma(is_first),
                    about.strip_suffix('}').unwrap_or(&about)
                )
            }
            Self::Markdown => {
                let actor =
                    owner.actor().map(|actor| format!(", begun by {}", inline(actor.as_str())));
                let (title, id) =
                    (inline(title.as_deref().unwrap_or("Untitled")), inline(context_id));
                format!(
                    "\n## {title}\n\n{id} with {}{}, last used {active_at}\n",
                    inline(agent),
                    actor.unwrap_or_default()
                )
            }
        }
    }

    pub(super) fn turn(self, exchange: &Exchange, is_first: bool) -> String {
        match self {
            Self::Json => format!("{}{}\n", comma(is_first), turn_as_json(exchange)),
            Self::Markdown => turn_as_markdown(exchange),
        }
    }
}

fn comma(is_first: bool) -> &'static str {
    if is_first { "" } else { "," }
}

fn said(exchange: &Exchange) -> &[Part] {
    exchange.message.as_ref().map_or(&[], |message| &message.parts)
}

/// The question, refusal or failure that it ended with.
fn last_words(exchange: &Exchange) -> Option<String> {
    match &exchange.state {
        State::Asking(parts) | State::Rejected(parts) => Some(words(parts)),
        State::Failed(failure) => Some(failure.text.clone()),
        state => state.shortfall().map(|(_, line)| line).or(exchange.remark).map(Into::into),
    }
}

fn turn_as_json(exchange: &Exchange) -> Value {
    // An agent's notes to itself are no part of the conversation.
    let shown = exchange.output.iter().filter(|output| {
        matches!(
            output,
            Output::Thought(_) | Output::ToolCall(_) | Output::Plan(_) | Output::Artifact(_)
        )
    });
    json!({
        "number": exchange.turn,
        "message": words(said(exchange)),
        "attachments": Vec::from_iter(said(exchange).iter().filter(|part| !matches!(part.content, Content::Text(_)))),
        "reply": exchange.reply(),
        "work": Vec::from_iter(shown),
        "state": exchange.state.stage().as_str(),
        "note": last_words(exchange),
    })
}

fn turn_as_markdown(exchange: &Exchange) -> String {
    let mut text =
        format!("\n### Message\n\n{}\n### Reply\n", quoted("> ", &words(said(exchange))));
    for output in &exchange.output {
        let piece = match output {
            Output::Text(reply) => quoted("> ", reply),
            Output::ToolCall(call) => {
                let facts = [&call.arguments, &call.result]
                    .into_iter()
                    .flatten()
                    .map(|json| format!("\n{json}"));
                quoted("    ", &format!("{}{}", call.title, String::from_iter(facts)))
            }
            Output::Artifact(chunk) => quoted("    ", &words(&chunk.artifact.parts)),
            _ => continue,
        };
        text += &format!("\n{piece}");
    }
    if let Some(words) = last_words(exchange) {
        text += &format!("\n{}", quoted("> ", &words));
    }
    if !matches!(exchange.state, State::Completed(_)) {
        text += &format!("\n({})\n", exchange.state.stage().as_str());
    }
    text
}

fn words(parts: &[Part]) -> String {
    Vec::from_iter(parts.iter().map(Part::describe)).join("\n")
}

/// Every line is set off, so that none can pass for a heading of ours.
fn quoted(margin: &str, text: &str) -> String {
    text.trim_matches('\n')
        .replace("\r\n", "\n")
        .split(['\n', '\r'])
        .map(|line| format!("{margin}{line}\n"))
        .collect()
}

/// Text within a line of ours, with no markup.
fn inline(text: &str) -> String {
    let escape = |c: char| match c {
        _ if c.is_control() => " ".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '#' | '~' => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}
