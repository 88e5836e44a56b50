//! A session's modes, options and commands.

use partywall_acp_wire::{
    Id, Payload,
    schema::{Error, SetSessionConfigOptionRequest, SetSessionModeRequest},
};
use partywall_core::{Signal, agent::Adjustment, conversation::Session, sessions::Caller};
use serde_json::{Map, Value, json};
use tracing::Instrument;

use super::Connection;
use crate::{fault, updates::Updates};

/// How many changes may wait for their answers before the connection waits too.
const MAX_ADJUSTMENTS: usize = 32;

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

    pub(super) async fn set_mode(&mut self, request: &Id, params: &Payload) -> Result<(), Error> {
        let caller = self.sign_in.caller()?;
        let SetSessionModeRequest { session_id, mode_id, .. } = params.parse()?;
        self.adjust(request.clone(), caller, &session_id.0, Adjustment::Mode(mode_id.to_string()))
            .await
    }

    pub(super) async fn set_option(&mut self, request: &Id, params: &Payload) -> Result<(), Error> {
        let caller = self.sign_in.caller()?;
        let SetSessionConfigOptionRequest { session_id, config_id, value, .. } = params.parse()?;
        let change = Adjustment::Option(config_id.to_string(), json!(value)["value"].take());
        self.adjust(request.clone(), caller, &session_id.0, change).await
    }

    pub(super) async fn tell_controls(&mut self) {
        if let Some((session_id, controls)) = self.untold.take() {
            Updates::new(self.peer.clone(), &session_id).tell_controls(&controls).await;
        }
    }

    /// Answers later: the agent may be busy, and a cancel must not wait for it.
    async fn adjust(
        &mut self,
        request: Id,
        caller: Caller,
        id: &str,
        change: Adjustment,
    ) -> Result<(), Error> {
        while self.adjustments.len() >= MAX_ADJUSTMENTS {
            self.adjustments.join_next().await;
        }
        let attached = self.attached.get_mut(id).ok_or_else(|| fault::no_session(id))?;
        let (earlier, answered) =
            (attached.adjusted(), attached.adjusting.insert(Signal::new()).clone());
        let (session, workspace) = (attached.session.clone(), attached.workspace.clone());
        let updates = Updates::new(self.peer.clone(), id);
        let answering = async move {
            earlier.await;
            match caller.adjust(&session, workspace.as_ref(), &change).await {
                Ok(mut controls) => {
                    let answer = match change {
                        Adjustment::Mode(_) => json!({}),
                        _ => {
                            json!({ "configOptions": controls.options.take().unwrap_or(json!([])) })
                        }
                    };
                    controls.commands = None;
                    updates.peer().respond(&request, Ok(answer)).await;
                    updates.tell_controls(&controls).await;
                }
                Err(error) => {
                    updates.peer().refuse(&request, fault::about(&session.context_id)(error)).await
                }
            }
            answered.raise();
        };
        self.adjustments.spawn(answering.in_current_span());
        Ok(())
    }
}
