//! A session's modes, options and commands.

use partywall_acp_wire::{
    Payload,
    schema::{Error, SetSessionConfigOptionRequest, SetSessionModeRequest},
};
use partywall_core::{
    agent::{Adjustment, Controls},
    session::Session,
    sessions::Caller,
};
use serde_json::{Map, Value, json};

use super::Connection;
use crate::{fault, narrator::Narrator};

impl Connection {
    /// The fields of an answer that opens a session. Its commands follow in an update.
    pub(super) async fn offer(
        &mut self,
        caller: &Caller,
        session: &Session,
    ) -> Result<Map<String, Value>, Error> {
        let id = &session.context_id;
        let mut controls = caller.controls(session).await.map_err(fault::about(id))?;
        let fields = [("modes", controls.modes.take()), ("configOptions", controls.options.take())];
        self.untold = Some((id.clone(), controls));
        Ok(fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect())
    }

    pub(super) async fn set_mode(&mut self, params: &Payload) -> Result<Value, Error> {
        let caller = self.sign_in.caller()?;
        let SetSessionModeRequest { session_id, mode_id, .. } = params.parse()?;
        let controls =
            self.adjust(&caller, &session_id.0, Adjustment::Mode(mode_id.to_string())).await?;
        self.untold = Some((session_id.to_string(), controls));
        Ok(json!({}))
    }

    pub(super) async fn set_option(&mut self, params: &Payload) -> Result<Value, Error> {
        let caller = self.sign_in.caller()?;
        let SetSessionConfigOptionRequest { session_id, config_id, value, .. } = params.parse()?;
        let change = Adjustment::Option(config_id.to_string(), json!(value)["value"].take());
        let mut controls = self.adjust(&caller, &session_id.0, change).await?;
        let options = controls.options.take().unwrap_or(json!([]));
        self.untold = Some((session_id.to_string(), controls));
        Ok(json!({ "configOptions": options }))
    }

    pub(super) async fn tell_controls(&mut self) {
        if let Some((session_id, controls)) = self.untold.take() {
            Narrator::new(self.peer.clone(), &session_id).tell_controls(&controls).await;
        }
    }

    async fn adjust(
        &self,
        caller: &Caller,
        id: &str,
        change: Adjustment,
    ) -> Result<Controls, Error> {
        let attached = self.attached.get(id).ok_or_else(|| fault::no_session(id))?;
        let adjusted = caller.adjust(&attached.session, attached.workspace.as_ref(), &change).await;
        let mut controls = adjusted.map_err(fault::about(id))?;
        controls.commands = None;
        Ok(controls)
    }
}
