//! What a connection is offered.

use partywall_acp_wire::{
    Payload, ProtocolVersion,
    schema::{
        AgentCapabilities, AuthMethod, AuthMethodAgent, Error, Implementation, InitializeRequest,
        InitializeResponse, PromptCapabilities,
    },
};
use partywall_core::agent::Profile;
use serde_json::{Value, json};

use super::Connection;
use crate::sign_in::TOKEN_METHOD;

impl Connection {
    pub(super) fn initialize(&mut self, params: &Payload) -> Result<Value, Error> {
        // Whatever version is asked for, the answer is the one there is.
        params.parse::<InitializeRequest>()?;
        self.initialized = true;
        let Profile { name, title, version, .. } = &*self.profile;
        let hello = InitializeResponse::new(ProtocolVersion::V1)
            .agent_info(Implementation::new(name, version).title(title.clone()))
            .agent_capabilities(self.capabilities())
            .auth_methods(self.sign_in.gate.iter().map(|_| token_method()).collect());
        Ok(json!(hello))
    }

    fn capabilities(&self) -> AgentCapabilities {
        let accepts = self.profile.accepts;
        let content = PromptCapabilities::new()
            .image(accepts.image)
            .audio(accepts.audio)
            .embedded_context(accepts.embedded_context);
        let mut offered = AgentCapabilities::new().load_session(true).prompt_capabilities(content);
        if self.door.manage_sessions {
            let sessions = &mut offered.session_capabilities;
            sessions.list.get_or_insert_default();
            sessions.resume.get_or_insert_default();
            sessions.close.get_or_insert_default();
            sessions.delete.get_or_insert_default();
        }
        offered
    }
}

fn token_method() -> AuthMethod {
    let how = "Send authenticate with your token in _meta.token.".to_owned();
    AuthMethod::Agent(AuthMethodAgent::new(TOKEN_METHOD, "Token").description(how))
}
