//! `partywall connect`.

use std::io::{self, IsTerminal};

use anyhow::{Context, bail};
use clap::Args;
use reqwest::Method;
use serde_json::json;
use url::form_urlencoded::Serializer;

use super::{own::cell, send::read_input, site::SiteFlags};
use crate::terminal::{note, one_line, print_json, print_table, say};

pub(crate) const EXAMPLES: &str = "\
Examples:
  partywall connect
  partywall connect assistant.crm
  gh auth token | partywall connect coder.GIT_TOKEN
  partywall connect assistant.crm --actor concierge --remove";

#[derive(Args)]
pub(crate) struct Connect {
    /// The connection to make. A secret is asked for, or read from standard input [default: list them]
    name: Option<String>,
    /// Make it for this actor of yours, and not for yourself
    #[arg(long, value_name = "NAME", requires = "name")]
    actor: Option<String>,
    /// Remove it
    #[arg(long, requires = "name")]
    remove: bool,
    /// Print the list as JSON
    #[arg(long, conflicts_with = "name")]
    json: bool,
    #[command(flatten)]
    site: SiteFlags,
}

impl Connect {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let site = self.site.find()?;
        let listed = site.json(Method::GET, &["connections"], &[]).await?["items"].take();
        let mut items = listed.as_array().into_iter().flatten();
        let Some(name) = self.name else {
            let rows =
                items.map(|it| ["name", "kind", "actor", "connected"].map(|key| cell(&it[key])));
            return if self.json {
                print_json(&listed)
            } else {
                print_table(["NAME", "KIND", "ACTOR", "CONNECTED"], rows)
            };
        };
        let (path, shown) = (["connections", &name], one_line(&name));
        if self.remove {
            match items.find(|it| it["name"] == name && it["actor"] == json!(self.actor)) {
                None => bail!("there is no such connection: `partywall connect` lists them"),
                Some(it) if it["kind"] == "exchange" => {
                    bail!("{shown} is made from your sign-in, and cannot be removed")
                }
                Some(_) => {}
            }
            site.send(site.request(Method::DELETE, &path, &[("actor", self.actor)]).await?).await?;
            note(format!("Removed {shown}."));
            return Ok(());
        }
        let secret = match items.find(|it| it["name"] == name).and_then(|it| it["kind"].as_str()) {
            Some("personal") if io::stdin().is_terminal() => Some(
                rpassword::prompt_password(format!("Your secret for {shown}: "))
                    .context("cannot read it")?,
            ),
            Some("personal") => Some(read_input()?),
            Some("oauth") => {
                let her = site.json(Method::GET, &["whoami"], &[]).await?;
                let mut fields = Serializer::new(String::new());
                fields.append_pair("connect", &name).append_pair("for", &cell(&her["subject"]));
                fields.append_pair("tenant", &cell(&her["tenant"]));
                fields.extend_pairs(self.actor.map(|actor| ("actor", actor)));
                let link =
                    format!("{}/#{}", site.url.as_str().trim_end_matches('/'), fields.finish());
                note("Open this in a browser, and sign in as yourself:");
                say(link);
                return Ok(());
            }
            Some(_) => None,
            None => bail!("there is no connection {shown}: `partywall connect` lists them"),
        };
        let (is_stored, request) = (secret.is_some(), site.request(Method::PUT, &path, &[]).await?);
        site.send(request.json(&json!({ "secret": secret, "actor": self.actor }))).await?;
        note(if is_stored {
            format!("Connected {shown}.")
        } else {
            format!("What waits for {shown} will try again.")
        });
        Ok(())
    }
}
