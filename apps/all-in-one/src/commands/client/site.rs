//! Which server to call and as whom, and its routes that speak no agent's protocol.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use partywall_remote::{Body, LazyClient, Reply};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;
use url::Url;

use crate::{
    config::{DEFAULT_LISTEN, is_plain_http},
    first_user::FirstUser,
    login::Login,
    running::Running,
    terminal::{one_line, shell_word},
};

const SILENCE: Duration = Duration::from_secs(60);
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_DOCUMENT_BYTES: usize = 16 << 20;

#[derive(Args)]
#[command(next_help_heading = "The server")]
pub(super) struct SiteFlags {
    /// Its address [default: your own running server, your latest login, or http://127.0.0.1:7700]
    #[arg(long, env = "PARTYWALL_URL", hide_env_values = true)]
    pub(super) url: Option<String>,
    /// Your token [default: your login's, or the first user's at your own running server]
    #[arg(long, env = "PARTYWALL_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

pub(super) struct Site {
    pub(super) url: Url,
    /// The server there, if it is this user's own.
    pub(super) own: Option<Running>,
    pub(super) login: Option<Login>,
    pub(super) token: Option<String>,
    http: LazyClient,
}

impl SiteFlags {
    pub(super) fn find(self) -> anyhow::Result<Site> {
        let (asked, own) = locate(self.url.as_deref())?;
        let url = own.as_ref().map_or(asked.clone(), |own| own.url.clone());
        let login = Login::existing(&asked).filter(|_| self.token.is_none());
        let token = match (self.token, &own) {
            // An unset shell variable must not turn one user into another.
            (Some(token), _) if token.trim().is_empty() => bail!("the token is empty"),
            (None, Some(_)) => FirstUser::load()?.map(|first_user| first_user.token),
            (given, _) => given,
        };
        Ok(Site { own, login, token, ..Site::anonymous(url) })
    }
}

/// The address that was asked for, and the server there if it is this user's own.
fn locate(given: Option<&str>) -> anyhow::Result<(Url, Option<Running>)> {
    let mut running = Running::all();
    let Some(given) = given else {
        let urls = Vec::from_iter(running.iter().map(|server| server.url.as_str())).join(", ");
        ensure!(running.len() < 2, "several servers are running; choose with --url: {urls}");
        let own = running.pop();
        let known = own
            .as_ref()
            .map(|own| own.url.clone())
            .or_else(|| Some(Login::all().first()?.server.clone()));
        return Ok((known.unwrap_or(format!("http://{DEFAULT_LISTEN}").parse()?), own));
    };
    let url = parse_url(given).context("--url")?;
    let own = running.into_iter().find(|server| server.is_at(&url));
    Ok((url, own))
}

pub(super) fn parse_url(text: &str) -> anyhow::Result<Url> {
    Url::parse(text.trim())
        .ok()
        .filter(is_plain_http)
        .context("expected an http or https URL with no user or query")
}

impl Site {
    pub(super) fn anonymous(url: Url) -> Self {
        Self { http: LazyClient::new(&url, SILENCE), url, own: None, login: None, token: None }
    }

    pub(super) async fn token(&self) -> anyhow::Result<Option<String>> {
        match &self.login {
            Some(login) => login.token().await.map(Some),
            None => Ok(self.token.as_deref().map(|token| token.trim().into())),
        }
    }

    /// A request with her token. What is `None` is left out of the query.
    pub(super) async fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, Option<String>)],
    ) -> anyhow::Result<RequestBuilder> {
        let mut url = partywall_remote::settings::below(self.url.clone(), path);
        for (name, value) in query {
            value.iter().for_each(|value| _ = url.query_pairs_mut().append_pair(name, value));
        }
        let request = self.http.get().await?.request(method, url);
        Ok(self.token().await?.into_iter().fold(request, RequestBuilder::bearer_auth))
    }

    /// The answer, if it is a success.
    pub(super) async fn send(&self, request: RequestBuilder) -> anyhow::Result<Reply> {
        self.send_within(request, SILENCE).await
    }

    pub(super) async fn send_within(
        &self,
        request: RequestBuilder,
        patience: Duration,
    ) -> anyhow::Result<Reply> {
        let reply =
            Reply::to(request, patience).await.map_err(|error| self.unreached(error.into()))?;
        let status = reply.status();
        if !status.is_success() {
            return Err(
                self.refusal(status, &reply.body(MAX_ERROR_BYTES).text().await.unwrap_or_default())
            );
        }
        Ok(reply)
    }

    pub(super) async fn open(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, Option<String>)],
        limit: usize,
    ) -> anyhow::Result<Body> {
        Ok(self.send(self.request(method, path, query).await?).await?.body(limit))
    }

    pub(super) async fn json(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, Option<String>)],
    ) -> anyhow::Result<Value> {
        let text = self.open(method, path, query, MAX_DOCUMENT_BYTES).await?.text().await?;
        serde_json::from_str(&text).map_err(|_| anyhow!("{} is not partywall", self.url))
    }

    pub(super) fn refusal(&self, status: StatusCode, said: &str) -> anyhow::Error {
        let body = serde_json::from_str::<Value>(said).unwrap_or_default();
        let advice = match status.as_u16() {
            300..=399 => " (give the final address in --url)".into(),
            401 => format!(
                " (give a token that it knows in PARTYWALL_TOKEN or --token, or run `partywall login {}`)",
                shell_word(self.url.as_str())
            ),
            404 if body["detail"].is_null() || body["detail"] == "No such agent." => {
                " (check --agent and --url)".into()
            }
            _ => String::new(),
        };
        anyhow!(one_line(&format!(
            "{} answered {status}{advice}: {}",
            self.url,
            body["detail"].as_str().unwrap_or(said)
        )))
    }

    pub(super) fn unreached(&self, error: anyhow::Error) -> anyhow::Error {
        // The causes in between are the HTTP library's own layers.
        let cause = error.source().map(|_| format!(": {}", error.root_cause())).unwrap_or_default();
        anyhow!(one_line(&format!("{}: {error}{cause}", self.url)))
    }
}
