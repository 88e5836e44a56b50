//! Opening, loading and managing sessions.

use partywall_acp_wire::{
    Payload, is_absolute,
    schema::{Error, ListSessionsResponse, SessionInfo},
};
use partywall_core::{
    agent::Workspace, conversation::Session, sessions::Caller, store::SessionQuery,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Attachment, Connection};
use crate::{fault, updates::Updates};

const MAX_ATTACHED: usize = 10_000;

/// Together these keep a page of sessions within what any client takes.
const MAX_CWD_BYTES: usize = 4096;
const PAGE_SIZE: usize = 32;

/// The schema's own types would print an MCP server's secrets, and drop fields that it is owed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Project {
    cwd: String,
    mcp_servers: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Named {
    pub(super) session_id: String,
}

#[derive(Deserialize)]
struct Listing {
    cwd: Option<String>,
    cursor: Option<String>,
}

impl Connection {
    pub(super) async fn new_session(&mut self, params: &Payload) -> Result<Value, Error> {
        let caller = self.sign_in.caller()?;
        let project = project(params)?;
        self.require_room()?;
        let session = caller.open_session(&project.cwd).await.map_err(fault::from_service)?;
        let mut answer = self.offer(&caller, &session).await?;
        answer.insert("sessionId".into(), session.context_id.clone().into());
        self.attach(session, project);
        Ok(answer.into())
    }

    pub(super) async fn load_session(&mut self, params: &Payload) -> Result<Value, Error> {
        let (caller, session, project) = self.find(params).await?;
        let mut transcript = caller.transcript(&session);
        while !self.peer.is_gone()
            && let Some(exchange) = transcript.earliest().await.map_err(fault::from_store)?
        {
            Updates::new(self.peer.clone(), &session.context_id).replay(&exchange).await;
        }
        let answer = self.offer(&caller, &session).await?;
        self.attach(session, project);
        Ok(answer.into())
    }

    pub(super) async fn resume_session(&mut self, params: &Payload) -> Result<Value, Error> {
        let (caller, session, project) = self.find(params).await?;
        let answer = self.offer(&caller, &session).await?;
        self.attach(session, project);
        Ok(answer.into())
    }

    pub(super) async fn list_sessions(&self, params: &Payload) -> Result<Value, Error> {
        let caller = self.sign_in.caller()?;
        let Listing { cwd, cursor } = params.parse()?;
        cwd.as_deref().map(check_cwd).transpose()?;
        let after = cursor.map(|cursor| cursor.parse()).transpose();
        let mut query = SessionQuery::first(PAGE_SIZE);
        query.after = after.map_err(|_| fault::invalid_params("cursor was never issued"))?;
        query.cwd = cwd;
        let page = caller.sessions(query).await.map_err(fault::from_service)?;
        let describe = |session: Session| {
            let info = SessionInfo::new(session.context_id, session.cwd);
            info.title(session.title).updated_at(session.active_at.to_string())
        };
        let sessions = ListSessionsResponse::new(page.sessions.into_iter().map(describe).collect());
        Ok(json!(sessions.next_cursor(page.next.map(|next| next.to_string()))))
    }

    pub(super) async fn close_session(&mut self, params: &Payload) -> Result<Value, Error> {
        self.sign_in.caller()?;
        let Named { session_id } = params.parse()?;
        self.detach(&session_id).await;
        Ok(json!({}))
    }

    pub(super) async fn delete_session(&mut self, params: &Payload) -> Result<Value, Error> {
        let caller = self.sign_in.caller()?;
        let Named { session_id } = params.parse()?;
        if caller.delete_session(&session_id).await.map_err(fault::from_service)? {
            self.detach(&session_id).await;
        }
        Ok(json!({}))
    }

    async fn find(&self, params: &Payload) -> Result<(Caller, Session, Project), Error> {
        let caller = self.sign_in.caller()?;
        let (Named { session_id }, project) = (params.parse()?, project(params)?);
        let session = caller.session(&session_id).await.map_err(fault::about(&session_id))?;
        if !self.attached.contains_key(&session_id) {
            self.require_room()?;
        }
        Ok((caller, session, project))
    }

    fn require_room(&self) -> Result<(), Error> {
        if self.attached.len() < MAX_ATTACHED {
            return Ok(());
        }
        Err(fault::invalid_request(format!("A connection holds at most {MAX_ATTACHED} sessions.")))
    }

    fn attach(&mut self, session: Session, Project { cwd, mcp_servers }: Project) {
        let trusted = self.sign_in.is_launcher();
        let workspace = trusted.then(|| Workspace::new(cwd, mcp_servers.unwrap_or_default()));
        self.attached
            .insert(session.context_id.clone(), Attachment { session, workspace, adjusting: None });
    }

    /// Lets go of a session, once its prompts are cancelled and answered.
    async fn detach(&mut self, session_id: &str) {
        self.attached.remove(session_id);
        self.cancel_prompts(|prompt| prompt.session_id == session_id).await;
        for answered in self.prompts.open_in(session_id) {
            answered.raised().await;
        }
    }
}

fn project(params: &Payload) -> Result<Project, Error> {
    let project: Project = params.parse()?;
    check_cwd(&project.cwd).map(|()| project)
}

fn check_cwd(cwd: &str) -> Result<(), Error> {
    if is_absolute(cwd) && cwd.len() <= MAX_CWD_BYTES {
        return Ok(());
    }
    Err(fault::invalid_params(format!(
        "cwd must be an absolute path of at most {MAX_CWD_BYTES} bytes"
    )))
}
