//! `partywall admin`.

use std::num::NonZeroUsize;

use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::Value;

use super::{own::cell, site::SiteFlags};
use crate::terminal::{note, one_line, print, print_json, print_table, say};

pub(crate) const EXAMPLES: &str = "\
Examples:
  partywall admin tasks
  partywall admin cancel TASK
  partywall admin suspend mallory
  partywall admin usage --by group --from 2030-01-01 --to 2030-01-31 --csv
  partywall admin audit --subject alice";

const MAX_PAGE: usize = 1000;

#[derive(Subcommand)]
pub(crate) enum Admin {
    /// List the unfinished tasks of your tenant, the latest first
    #[command(after_help = EXAMPLES)]
    Tasks(List),
    /// Stop a task. Its owner is told that an operator did
    #[command(after_help = EXAMPLES)]
    Cancel(OneTask),
    /// Lock someone and her actors out, and stop their tasks
    #[command(after_help = EXAMPLES)]
    Suspend(Someone),
    /// Let someone in again
    #[command(after_help = EXAMPLES)]
    Reinstate(Someone),
    /// List who is suspended
    #[command(after_help = EXAMPLES)]
    Suspensions(List),
    /// Sum turns, tokens and cost
    #[command(after_help = EXAMPLES)]
    Usage(Usage),
    /// List approvals, cancels, deletions and suspensions, the latest first
    #[command(after_help = EXAMPLES)]
    Audit(List),
}

#[derive(Args)]
pub(crate) struct OneTask {
    /// The task's id
    task: String,
    #[command(flatten)]
    site: SiteFlags,
}

#[derive(Args)]
pub(crate) struct Someone {
    /// The person, exactly as her credential names her
    subject: String,
    #[command(flatten)]
    site: SiteFlags,
}

#[derive(Args)]
pub(crate) struct List {
    /// Only this person's
    #[arg(long)]
    subject: Option<String>,
    /// The most to list [default: 100 in a table, and otherwise all]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub(crate) struct Usage {
    /// What to sum by
    #[arg(long, default_value = "subject", value_parser = ["subject", "group", "agent", "day"])]
    by: String,
    /// The first day, in UTC
    #[arg(long, value_name = "DATE")]
    from: Option<String>,
    /// The last day, in UTC
    #[arg(long, value_name = "DATE")]
    to: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
struct Output {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV that is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    site: SiteFlags,
}

impl Admin {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Tasks(list) => {
                list.show("tasks", ["id", "subject", "actor", "agent", "state", "started_at"]).await
            }
            Self::Suspensions(list) => list.show("suspensions", ["subject", "by", "at"]).await,
            Self::Audit(list) => {
                let columns = [
                    "at",
                    "action",
                    "outcome",
                    "subject",
                    "actor",
                    "by",
                    "by_actor",
                    "agent",
                    "tool",
                    "task",
                    "arguments_sha256",
                ];
                list.show("audit", columns).await
            }
            Self::Usage(Usage { by, from, to, output }) => {
                let query = vec![("by", Some(by)), ("from", from), ("to", to)];
                output
                    .show(
                        "usage",
                        query,
                        usize::MAX,
                        ["key", "turns", "input_tokens", "output_tokens", "cost"],
                    )
                    .await
            }
            Self::Cancel(OneTask { task, site }) => {
                site.find()?
                    .json(Method::POST, &["admin", "tasks", task.trim(), "cancel"], &[])
                    .await?;
                say("Cancelled.");
                Ok(())
            }
            Self::Suspend(someone) => someone.change(Method::PUT, "is suspended").await,
            Self::Reinstate(someone) => someone.change(Method::DELETE, "is not suspended").await,
        }
    }
}

impl Someone {
    async fn change(self, method: Method, outcome: &str) -> anyhow::Result<()> {
        self.site.find()?.json(method, &["admin", "suspensions", &self.subject], &[]).await?;
        say(format!("{} {outcome}.", one_line(&self.subject)));
        Ok(())
    }
}

impl List {
    async fn show<const N: usize>(self, list: &str, columns: [&str; N]) -> anyhow::Result<()> {
        let usual = if self.output.json || self.output.csv { usize::MAX } else { 100 };
        self.output
            .show(
                list,
                vec![("subject", self.subject)],
                self.limit.map_or(usual, NonZeroUsize::get),
                columns,
            )
            .await
    }
}

impl Output {
    async fn show<const N: usize>(
        self,
        list: &str,
        query: Vec<(&str, Option<String>)>,
        limit: usize,
        columns: [&str; N],
    ) -> anyhow::Result<()> {
        let (site, mut items, mut cursor) = (self.site.find()?, Vec::new(), None);
        loop {
            let paging = [
                ("limit", Some((limit - items.len()).min(MAX_PAGE).to_string())),
                ("cursor", cursor),
            ];
            let mut page =
                site.json(Method::GET, &["admin", list], &[&query[..], &paging].concat()).await?;
            let found: Vec<Value> = serde_json::from_value(page["items"].take())?;
            cursor = page["next"].as_str().filter(|_| !found.is_empty()).map(Into::into);
            items.extend(found);
            if cursor.is_none() || items.len() >= limit {
                break;
            }
        }
        if self.json {
            print_json(&items)?;
        } else if self.csv {
            print(&csv(columns, &items)?)?;
        } else if items.is_empty() {
            note("None.");
        } else {
            let heading = columns.map(str::to_uppercase);
            print_table(
                heading.each_ref().map(String::as_str),
                items.iter().map(|it| columns.map(|key| shown(&it[key]))),
            )?;
        }
        if cursor.is_some() {
            note("There are more: raise --limit.");
        }
        Ok(())
    }
}

/// A small cost is written out in full, where JSON would give it an exponent.
fn shown(value: &Value) -> String {
    value
        .as_f64()
        .filter(|_| value.is_f64())
        .map_or_else(|| cell(value), |number| number.to_string())
}

fn csv<const N: usize>(columns: [&str; N], items: &[Value]) -> anyhow::Result<String> {
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    writer.write_record(columns)?;
    for item in items {
        writer.write_record(
            columns.map(|key| item[key].as_str().map_or_else(|| shown(&item[key]), as_text)),
        )?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A name is chosen by others, and a spreadsheet would run one that begins like a formula.
fn as_text(name: &str) -> String {
    let name = one_line(name);
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{name}") } else { name }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn no_name_becomes_a_formula_or_another_cell() {
        let items = ["=1+1", " @SUM(A1)", "a;=1,\"b\""]
            .map(|key| json!({ "key": key, "cost": 0.000_000_5 }));
        let expected = "\"key\",\"cost\"\n\"'=1+1\",0.0000005\n\"' @SUM(A1)\",0.0000005\n\"a;=1,\"\"b\"\"\",0.0000005\n";
        assert_eq!(super::csv(["key", "cost"], &items).unwrap(), expected);
    }
}
