//! Asking a model over HTTP, whichever provider it is.

mod events;
mod retry;
mod sse;

use std::time::Duration;

use bytes::Bytes;
use events::Events;
use partywall_core::{
    agent::{Charge, Output, Turn},
    offload,
};
use partywall_remote::{LazyClient, headers::redact, settings};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use retry::Retries;
use secrecy::ExposeSecret;
use serde_json::{Map, Value};
use tokio::time::timeout;
use url::Url;

use crate::{
    InvalidSetting, Settings,
    error::Error,
    provider::{Provider, Reader, Reply, Request, Stage},
};

/// The body's fields that make a request what it is.
const RESERVED: [&str; 7] =
    ["model", "messages", "input", "system", "instructions", "stream", "tools"];
/// How long to wait for a complete reply's cost.
const LINGER: Duration = Duration::from_secs(2);

/// Takes a reply's output as it comes.
pub(crate) type Sink<'a> = dyn FnMut(Output) -> Result<(), Error> + Send + 'a;

/// The turn that a request counts against, and about how many tokens the request is.
#[derive(Clone, Copy)]
pub(crate) struct Payer<'a>(pub(crate) &'a Turn, pub(crate) usize);

pub(crate) struct Endpoint {
    provider: &'static dyn Provider,
    client: LazyClient,
    url: Url,
    headers: HeaderMap,
    model: String,
    extra: Map<String, Value>,
    omit: Vec<String>,
    silence: Duration,
}

impl Endpoint {
    pub(crate) fn new(
        provider: &'static dyn Provider,
        settings: &Settings,
    ) -> Result<Self, InvalidSetting> {
        let url = settings::http_url("base_url", &settings.base_url)?;
        let url = settings::below(url, provider.path());
        if settings.model.trim().is_empty() {
            return Err(InvalidSetting::new("model", &settings.model, "expected a model's name"));
        }
        let added = settings.body.keys().map(|field| ("body", field));
        let mut changed = added.chain(settings.omit.iter().map(|field| ("omit", field)));
        if let Some((key, field)) = changed.find(|(_, field)| RESERVED.contains(&field.as_str())) {
            return Err(InvalidSetting::new(key, field, "partywall sets that field itself"));
        }
        let connect = InvalidSetting::seconds("connect_timeout_s", settings.connect_timeout_s)?;
        Ok(Self {
            provider,
            client: LazyClient::new(&url, connect),
            url,
            headers: headers(provider, settings)?,
            model: settings.model.clone(),
            extra: settings.body.clone(),
            omit: settings.omit.clone(),
            silence: InvalidSetting::seconds("silence_timeout_s", settings.silence_timeout_s)?,
        })
    }

    pub(crate) fn provider(&self) -> &'static str {
        self.provider.name()
    }

    pub(crate) fn model(&self) -> &str {
        &self.model
    }

    /// Streams one reply into `sink`, trying again only while nothing has gone there. Dropping the
    /// future hangs up, which stops the model.
    pub(crate) async fn complete(
        &self,
        request: &Request<'_>,
        payer: Payer<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<Reply, Error> {
        let (body, mut retries, mut has_begun) = (self.body(request), Retries::new(), false);
        loop {
            let mut sink = |output: Output| {
                has_begun |= !matches!(output, Output::Usage(_));
                sink(output)
            };
            match self.ask(body.clone(), Some(payer), &mut sink).await {
                Err(error) if !has_begun => retries.after(error).await?,
                outcome => return outcome,
            }
        }
    }

    /// Asks once, and hangs up at the first word of a reply.
    pub(crate) async fn probe(
        &self,
        request: &Request<'_>,
        payer: Option<Payer<'_>>,
    ) -> Result<(), Error> {
        match self.ask(self.body(request), payer, &mut |_| Err(Error::Unwanted)).await {
            Ok(_) | Err(Error::Unwanted) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn ask(
        &self,
        body: Bytes,
        payer: Option<Payer<'_>>,
        sink: &mut Sink<'_>,
    ) -> Result<Reply, Error> {
        let charge = match payer {
            Some(Payer(turn, tokens)) => {
                Some(turn.reserve(tokens).await.map_err(|_| Error::Unwanted)?)
            }
            None => None,
        };
        let mut reader = self.provider.reader();
        let read = async {
            let events = self.send(body).await.inspect_err(|error| {
                if matches!(error, Error::Client(_) | Error::Unreached(_) | Error::Refused { .. }) {
                    charge.iter().for_each(Charge::waive);
                }
            })?;
            read(events, &mut *reader, charge.as_ref(), sink).await
        };
        let (read, usage) = (read.await, reader.usage());
        let reply = read.and_then(|()| reader.finish()).map_err(|error| self.fit_for_log(error));
        // What a reply cost is owed however it ended.
        let told = usage.map(Output::Usage).map(sink).transpose();
        if let Some(charge) = charge {
            charge.settle(reply.is_ok()).await;
        }
        told.and(reply)
    }

    fn body(&self, request: &Request<'_>) -> Bytes {
        let mut body = self.provider.body(&self.model, request);
        if let Some(fields) = body.as_object_mut() {
            fields.extend(self.extra.clone());
            fields.retain(|field, _| !self.omit.contains(field));
        }
        if !self.omit.iter().any(|field| field == "cache_control") {
            self.provider.mark_for_caching(&mut body);
        }
        body.to_string().into()
    }

    async fn send(&self, body: Bytes) -> Result<Events, Error> {
        let request = self.client.get().await?.post(self.url.clone()).headers(self.headers.clone());
        let reply = partywall_remote::Reply::to(request.body(body), self.silence).await?;
        Events::open(reply).await
    }

    /// A server's complaint may quote the credential that it was sent.
    fn fit_for_log(&self, mut error: Error) -> Error {
        if let Error::Refused { message, .. } | Error::Reported(message) = &mut error {
            *message = redact(message, &self.url, &self.headers);
        }
        error
    }
}

async fn read(
    mut events: Events,
    reader: &mut dyn Reader,
    charge: Option<&Charge>,
    sink: &mut Sink<'_>,
) -> Result<(), Error> {
    while reader.stage() != Stage::Closed {
        let data = if reader.stage() == Stage::Open {
            events.next().await?.ok_or(Error::Unfinished)?
        } else if let Ok(Ok(Some(data))) = timeout(LINGER, events.next()).await {
            data
        } else {
            break;
        };
        let call_bytes = reader.call_bytes();
        let outputs = offload(data.len(), || reader.read(&data));
        if let Some(charge) = charge {
            charge.wrote(reader.call_bytes().saturating_sub(call_bytes));
            reader.usage().inspect(|usage| charge.report(*usage));
            for output in outputs.iter().flatten() {
                if let Output::Text(text) | Output::Thought(text) = output {
                    charge.wrote(text.len());
                }
            }
        }
        match outputs {
            Err(Error::Unreadable(_)) if reader.stage() != Stage::Open => break,
            outputs => outputs?.into_iter().try_for_each(&mut *sink)?,
        }
    }
    Ok(())
}

fn headers(provider: &dyn Provider, settings: &Settings) -> Result<HeaderMap, InvalidSetting> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let key =
        settings::secret("api_key", settings.api_key.as_ref(), settings.api_key_env.as_deref())?;
    for (name, value) in provider.headers(key.as_ref().map(ExposeSecret::expose_secret)) {
        headers.insert(name, settings::header_value("api_key", &value)?);
    }
    headers.extend(settings::headers(&settings.headers, &settings.headers_env)?);
    Ok(headers)
}
