//! Calls to an agent whose card has been read.

use std::sync::Arc;

use partywall_a2a_wire::{
    Dialect, Fields, Json, Malformed, Method, Outgoing, Role,
    reply::{Event, Task},
};
use partywall_core::{agent::Lent, content::Message, identity::Principal};
use partywall_remote::headers::name_principal;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::{Card, Client, Error, Own, error::object};

/// Bounds what is read of one answer. A streamed token takes some 300 bytes as an event.
const MAX_ANSWER_BYTES: usize = 128 << 20;

pub struct Connection<'a> {
    pub(crate) client: &'a Client,
    card: Arc<Card>,
    headers: HeaderMap,
    own: Option<Own<'a>>,
}

/// The events of one answer. Dropping it hangs up, which cancels nothing.
pub struct Events<'a> {
    client: &'a Client,
    dialect: Dialect,
    data: partywall_remote::Events,
    /// What was sent, and must not come back.
    lent: Option<Lent>,
}

impl<'a> Connection<'a> {
    pub(super) fn new(client: &'a Client, card: Arc<Card>, own: Option<Own<'a>>) -> Self {
        let own = own.filter(|_| card.elsewhere.is_none());
        let headers = card.elsewhere.is_none().then(|| client.credentials.clone());
        let mut connection = Self { client, card, headers: headers.unwrap_or_default(), own };
        connection.tell("a2a-version", connection.card.dialect.version());
        connection
    }

    pub fn card(&self) -> &Card {
        &self.card
    }

    /// Like the credentials, this goes to the configured origin alone.
    pub(crate) fn name_principal(&mut self, who: &Principal) {
        if self.card.elsewhere.is_none() {
            name_principal(&mut self.headers, who);
        }
    }

    /// Presents this token in place of the client's own.
    pub fn authorize(&mut self, token: &str) {
        if self.card.elsewhere.is_none() {
            self.tell("authorization", &format!("Bearer {token}"));
        }
    }

    /// Adds a header, unless no header can hold the value.
    pub(crate) fn tell(&mut self, name: &'static str, value: &str) {
        if let Ok(value) = HeaderValue::from_str(value) {
            self.headers.insert(name, value);
        }
    }

    /// Sends a message. If the agent does not stream, there is one event, which does not wait
    /// for the task to end.
    pub async fn send(
        &self,
        message: &Message,
        context_id: Option<&str>,
        task_id: Option<&str>,
    ) -> Result<Events<'a>, Error> {
        let dialect = self.card.dialect;
        let message = Outgoing { message, role: Role::User, context_id, task_id };
        let mut params = json!({ "message": Json(dialect, &message) });
        if self.card.streams {
            return self.open(Method::Stream, params).await;
        }
        params["configuration"] =
            dialect.pick(json!({ "returnImmediately": true }), json!({ "blocking": false }));
        self.open(Method::Send, params).await
    }

    pub async fn task(&self, id: &str) -> Result<Task, Error> {
        Ok(self.card.dialect.read_task(self.call(Method::Get, json!({ "id": id })).await?)?)
    }

    pub async fn cancel(&self, id: &str) -> Result<Task, Error> {
        Ok(self.card.dialect.read_task(self.call(Method::Cancel, json!({ "id": id })).await?)?)
    }

    /// Calls a method that does not stream. `params` is an object.
    pub async fn call(&self, method: Method, params: Value) -> Result<Fields, Error> {
        let result = self.open(method, params).await?.next_result().await?;
        Ok(result.ok_or(Malformed::missing("result"))?)
    }

    /// Calls any method. `params` is an object.
    pub async fn open(&self, method: Method, mut params: Value) -> Result<Events<'a>, Error> {
        let Card { dialect, endpoint, tenant, elsewhere, .. } = &*self.card;
        if let (Some(tenant), Some(params)) = (tenant, params.as_object_mut()) {
            params.insert("tenant".into(), json!(tenant));
        }
        let streams = matches!(method, Method::Stream | Method::Subscribe);
        let mut body = json!({ "jsonrpc": "2.0", "id": 1, "method": dialect.method_name(method) });
        body["params"] = params;
        let http = elsewhere.as_ref().unwrap_or(&self.client.http).get().await?;
        let request = || {
            (http.post(endpoint.clone()).json(&body))
                .header(ACCEPT, if streams { "text/event-stream" } else { "application/json" })
                .headers(self.headers.clone())
        };
        let (reply, lent) = self.client.send(request, self.own).await?;
        let data = reply.body(MAX_ANSWER_BYTES).events().await?;
        Ok(Events { client: self.client, dialect: *dialect, data, lent })
    }
}

impl Events<'_> {
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        let result = self.next_result().await?;
        Ok(result.map(|result| self.dialect.read_event(result)).transpose()?)
    }

    /// The next event, from a server that is known to answer with a task.
    pub async fn next_task(&mut self) -> Result<Task, Error> {
        match self.next().await? {
            Some(Event::Task(task)) => Ok(task),
            _ => Err(Malformed::missing("task").into()),
        }
    }

    async fn next_result(&mut self) -> Result<Option<Fields>, Error> {
        let Some(data) = self.data.next().await? else { return Ok(None) };
        let mut reply = object(&data, self.lent.as_ref())?;
        if let Some(mut error) = reply.object("error")? {
            let said = self.client.redact(&error.string("message")?.unwrap_or_default());
            return Err(Error::Rpc { code: error.integer("code")?.unwrap_or_default(), said });
        }
        Ok(Some(reply.nested("result")?))
    }
}
