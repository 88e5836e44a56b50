//! `partywall whoami`, `agents` and `export`.

use std::{io::Write, path::PathBuf};

use anyhow::Context;
use clap::{Args, ValueEnum};
use reqwest::Method;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::site::SiteFlags;
use crate::{
    files,
    terminal::{note, one_line, print, print_json, print_table, say},
};

pub(crate) const AGENTS_EXAMPLES: &str = "\
Examples:
  partywall agents
  partywall agents --url https://agents.example.com --json";

pub(crate) const EXPORT_EXAMPLES: &str = "\
Examples:
  partywall export --output conversations.json
  partywall export --format markdown --agent assistant";

#[derive(Args)]
pub(crate) struct Show {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    site: SiteFlags,
}

#[derive(Args)]
pub(crate) struct Export {
    /// The form to write
    #[arg(long, value_enum, default_value = "json")]
    format: Format,
    /// Only those with this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Write this file, whole or not at all [default: standard output]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    site: SiteFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Markdown,
}

impl Show {
    pub(crate) async fn whoami(self) -> anyhow::Result<()> {
        let site = self.site.find()?;
        let her = site.json(Method::GET, &["whoami"], &[]).await?;
        if self.json {
            return print_json(&her);
        }
        let role = if her["operator"] == true { ", an operator" } else { "" };
        say(format!("{}{role}, at {}", who(&her), site.url));
        let groups = Vec::from_iter(her["groups"].as_array().into_iter().flatten().map(cell));
        if !groups.is_empty() {
            say(one_line(&format!("Groups: {}", groups.join(", "))));
        }
        Ok(())
    }

    pub(crate) async fn agents(self) -> anyhow::Result<()> {
        let items = self.site.find()?.json(Method::GET, &["agents"], &[]).await?["items"].take();
        if self.json {
            return print_json(&items);
        }
        let rows = items
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| ["name", "title", "description"].map(|key| cell(&it[key])));
        print_table(["NAME", "TITLE", "DESCRIPTION"], rows)
    }
}

impl Export {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let format = self.format.to_possible_value().map(|it| it.get_name().into());
        let (site, query) = (self.site.find()?, [("format", format), ("agent", self.agent)]);
        let output = self.output.map(std::path::absolute).transpose()?;
        let file =
            output.as_deref().map(|it| NamedTempFile::new_in(files::folder_of(it))).transpose();
        let mut file = file.context("--output: cannot write in that folder")?;
        let (mut body, mut unprinted) =
            (site.open(Method::GET, &["export"], &query, usize::MAX).await?, Vec::new());
        while let Some(chunk) = body.chunk().await.context("the export was cut short")? {
            if let Some(file) = &mut file {
                file.write_all(&chunk)?;
                continue;
            }
            // A chunk may end within a character, and a line never does.
            let lines = chunk
                .iter()
                .rposition(|byte| *byte == b'\n')
                .map_or(0, |last| unprinted.len() + last + 1);
            unprinted.extend(chunk);
            print(&String::from_utf8_lossy(unprinted.drain(..lines).as_slice()))?;
        }
        if let Some((file, path)) = file.zip(output) {
            file.persist(&path).context("--output")?;
            note(format!("Wrote {}.", path.display()));
        }
        Ok(())
    }
}

/// The answer of `/whoami`, in words.
pub(super) fn who(her: &Value) -> String {
    let actor = her["actor"].as_str().map(|actor| format!("{actor} for ")).unwrap_or_default();
    let tenant = her["tenant"].as_str().filter(|it| *it != "default").map(|it| format!(" of {it}"));
    one_line(&format!("{actor}{}{}", cell(&her["subject"]), tenant.unwrap_or_default()))
}

pub(super) fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
