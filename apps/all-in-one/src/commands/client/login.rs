//! `partywall login` and `partywall logout`.

use std::{env, net::Ipv4Addr, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use axum::{Router, extract::Query, routing::get};
use clap::Args;
use partywall_auth::sign_in::{Client, Resource, TokenSet};
use partywall_core::address::is_loopback;
use reqwest::Method;
use serde::Deserialize;
use tokio::{net::TcpListener, sync::mpsc, time::timeout};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::{
    own::who,
    site::{Site, parse_url},
};
use crate::{
    login::Login,
    terminal::{note, one_line, say},
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  partywall login https://agents.example.com
  partywall login --device https://agents.example.com
  partywall whoami
  partywall logout";

const TIME_AT_ISSUER: Duration = Duration::from_secs(900);

#[derive(Args)]
pub(crate) struct LogIn {
    /// The server's address
    url: String,
    /// Confirm a code on another device, even if there is a browser here
    #[arg(long)]
    device: bool,
    /// The port on 127.0.0.1 that the browser comes back to, for an issuer that needs a fixed one
    #[arg(long, default_value_t = 0, hide_default_value = true, conflicts_with = "device")]
    port: u16,
}

#[derive(Args)]
pub(crate) struct LogOut {
    /// The server's address [default: your latest login]
    url: Option<String>,
}

#[derive(Deserialize)]
struct Callback {
    #[serde(default)]
    state: String,
    code: Option<String>,
    error: Option<String>,
}

impl LogIn {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let mut site = Site::anonymous(parse_url(&self.url)?);
        let url = site.url.clone();
        ensure!(
            url.scheme() == "https" || url.host_str().is_some_and(is_loopback),
            "{url} would be sent your token unencrypted: use https"
        );
        let path = Vec::from_iter(Resource::PATH.split('/').skip(1));
        let found = site.json(Method::GET, &path, &[]).await;
        let found = found.map_err(|error| match error.to_string().contains("answered 404") {
            true => {
                anyhow!("{url} has no identity provider: ask for a token, or check the address")
            }
            false => error,
        });
        let resource: Resource = serde_json::from_value(found?)?;
        ensure!(
            resource.resource == url.as_str().trim_end_matches('/'),
            "{url} calls itself {}: log in there, or have server.public_url corrected",
            one_line(&resource.resource)
        );
        let registration = resource.partywall_cli.context(
            "the server has no client for the command line: it needs auth.jwt.cli_client_id",
        )?;
        let client = Client::new(registration.clone(), None).context("the server's issuer")?;
        let audience = registration.audience.as_deref().unwrap_or("any audience");
        note(one_line(&format!(
            "Signing in at {}. {url} will be given your token for {audience}.",
            registration.issuer
        )));
        let in_browser = if self.device || !has_browser() {
            None
        } else {
            by_browser(&client, self.port).await?
        };
        let tokens = match in_browser {
            Some(tokens) => tokens,
            None => by_device(&client).await?,
        };

        site.token = tokens.access_token().map(Into::into);
        let her = site
            .json(Method::GET, &["whoami"], &[])
            .await
            .context("the server does not take the issuer's token")?;
        Login::at(&url)?.keep(registration, tokens).await?;
        say(format!("Signed in to {url} as {}.", who(&her)));
        Ok(())
    }
}

impl LogOut {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let login = match self.url.as_deref().map(parse_url).transpose()? {
            Some(url) => Login::existing(&url),
            None => Login::all().into_iter().next(),
        };
        let login = login.context("you are not signed in there")?;
        if let Err(error) = login.end().await? {
            note(format!("The issuer was not told: {error:#}"));
        }
        say(format!("Signed out of {}.", login.server));
        Ok(())
    }
}

/// Without a display, a text browser would take over the terminal.
fn has_browser() -> bool {
    let is_set = |name: &str| env::var_os(name).is_some_and(|value| !value.is_empty());
    ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(is_set)
        || cfg!(target_os = "macos") && !is_set("SSH_CONNECTION")
}

/// `None` if no browser opens.
async fn by_browser(client: &Client, port: u16) -> anyhow::Result<Option<TokenSet>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .context("cannot listen for the browser")?;
    let redirect: Url = format!("http://{}/callback", listener.local_addr()?).parse()?;
    let (address, pending) = client.authorize(redirect, false).await?;
    let ((sender, mut arrivals), state) = (mpsc::channel(1), pending.state.clone());
    let arrive = async move |Query(callback): Query<Callback>| {
        let is_ours = callback.state == state && sender.try_send(callback).is_ok();
        if is_ours {
            "You can close this tab, and go back to the terminal."
        } else {
            "This is not the sign-in that is under way."
        }
    };
    let serving = axum::serve(listener, Router::new().route("/callback", get(arrive)));
    let _serving = AbortOnDropHandle::new(tokio::spawn(serving.into_future()));
    if webbrowser::open(address.as_str()).is_err() {
        return Ok(None);
    }
    note(format!("Go on in your browser. If none has opened, visit:\n\n  {address}\n"));
    let callback = timeout(TIME_AT_ISSUER, arrivals.recv()).await.ok().flatten();
    match callback.ok_or_else(|| anyhow!("the browser did not come back in time"))? {
        Callback { code: Some(code), .. } => Ok(Some(client.redeem(pending, code).await?)),
        Callback { error, .. } => {
            bail!("the issuer refused: {}", one_line(&error.unwrap_or_default()))
        }
    }
}

async fn by_device(client: &Client) -> anyhow::Result<TokenSet> {
    let code = client.device_code().await?;
    note(format!(
        "On any device, visit {} and enter {}",
        one_line(code.address()),
        one_line(code.user_code())
    ));
    Ok(client.await_device(&code).await?)
}
