//! `kind = "acp"`: the scripted agent in `bin/coder.rs`, confined, behind the ACP door.

mod approvals;
mod controls;
mod recall;
mod turns;

use std::{path::Path, sync::Arc};

use agent_client_protocol::v1::schema::SessionId;
use partywall_acp_stdio::{Access, AcpDoor};
use partywall_agent_acp::{AcpAgent, Settings};
use partywall_core::sessions::{self, Caller, Sessions};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    acp::editor::Editor,
    child::{host, is_running},
    support::{people::scope, stores::Storage},
};

const AGENT: &str = "coder";

fn settings(work_root: &Path, flags: &[&str]) -> Settings {
    let mut settings = Settings::new([env!("CARGO_BIN_EXE_coder")].iter().chain(flags).copied());
    settings.work_root = Some(work_root.into());
    settings
}

fn agent(settings: Settings) -> AcpAgent {
    AcpAgent::new(&host(), AGENT, settings).unwrap()
}

/// One replica.
struct Rig {
    sessions: Sessions,
    door: AcpDoor,
    _work_root: Option<TempDir>,
}

impl Rig {
    async fn new(storage: &Storage, change: impl FnOnce(&mut Settings)) -> Self {
        let work_root = TempDir::new().unwrap();
        let mut settings = settings(work_root.path(), &[]);
        change(&mut settings);
        Self { _work_root: Some(work_root), ..Self::with(storage, settings).await }
    }

    async fn in_memory(change: impl FnOnce(&mut Settings)) -> Self {
        Self::new(&Storage::memory().await, change).await
    }

    async fn with(storage: &Storage, settings: Settings) -> Self {
        let mut limits = sessions::Settings::default();
        limits.max_reply_bytes = 6 << 20;
        let builder = Sessions::builder(storage.open().await.sessions()).settings(limits);
        let sessions = builder.agent(AGENT, Arc::new(agent(settings))).start();
        Self { door: AcpDoor::new(sessions.clone()), sessions, _work_root: None }
    }

    async fn editor(&self, who: &str) -> Editor {
        Editor::open(&self.door, AGENT, Access::Admitted(scope(who).await)).await
    }

    /// An editor, with a new session.
    async fn chat(&self, who: &str) -> (Editor, SessionId) {
        let editor = self.editor(who).await;
        let session = editor.new_session().await;
        (editor, session)
    }

    async fn caller(&self, who: &str) -> Caller {
        self.sessions.caller(&scope(who).await, AGENT).unwrap()
    }
}

/// Gives a command, and returns the child's answer.
async fn run(editor: &Editor, session: &SessionId, command: &str) -> Value {
    serde_json::from_str(&editor.say(session, command).await).unwrap()
}

/// What tells the session's child from every other.
async fn mark(editor: &Editor, session: &SessionId) -> String {
    run(editor, session, "report").await["mark"].as_str().unwrap().to_owned()
}
