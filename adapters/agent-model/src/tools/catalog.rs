//! The tools of one turn, under the names that its model is given.

use std::collections::{HashMap, HashSet};

use rmcp::model::Tool;
use serde_json::{Value, json};

use crate::conversation::{Target, tokens_in};

const MAX_NAME_CHARS: usize = 64;

/// A tool as a model is told of it.
pub(crate) struct Offer {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) schema: Value,
    target: Target,
}

pub(crate) struct Catalog {
    pub(crate) offers: Vec<Offer>,
}

impl Catalog {
    /// A tool keeps its own name, unless two servers share it: then each is `server__tool`.
    pub(super) fn new(listings: Vec<(String, Vec<Tool>)>) -> Self {
        let tools = || listings.iter().flat_map(|(server, l)| l.iter().map(move |t| (server, t)));
        let mut uses = HashMap::<_, usize>::new();
        tools().for_each(|(_, tool)| *uses.entry(&tool.name).or_default() += 1);
        let mut taken = HashSet::new();
        let offer = |(server, tool): (&String, &Tool)| {
            let own = tool.name.to_string();
            let wanted =
                if uses[&tool.name] > 1 { format!("{server}__{own}") } else { own.clone() };
            Offer {
                name: claim(&fit_name(&wanted), &mut taken),
                description: tool.description.as_deref().unwrap_or_default().to_owned(),
                schema: schema(tool),
                target: Target { server: server.clone(), tool: own },
            }
        };
        Self { offers: tools().map(offer).collect() }
    }

    pub(crate) fn target(&self, name: &str) -> Option<Target> {
        self.offers.iter().find(|offer| offer.name == name).map(|offer| offer.target.clone())
    }

    pub(crate) fn tokens(&self) -> usize {
        let of =
            |offer: &Offer| tokens_in(&offer.description) + tokens_in(&offer.schema.to_string());
        self.offers.iter().map(of).sum()
    }
}

/// The nearest name that providers take: MCP allows more characters, and longer names.
pub(crate) fn fit_name(name: &str) -> String {
    let fit = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "_".into() } else { name.chars().map(fit).take(MAX_NAME_CHARS).collect() }
}

/// Takes `wanted`, with a number at its end if that is needed to make it unique.
fn claim(wanted: &str, taken: &mut HashSet<String>) -> String {
    let (mut name, mut number) = (wanted.to_owned(), 1);
    while taken.contains(&name) {
        number += 1;
        let suffix = format!("_{number}");
        name = wanted.chars().take(MAX_NAME_CHARS - suffix.len()).chain(suffix.chars()).collect();
    }
    taken.insert(name.clone());
    name
}

/// OpenAI refuses an object without `properties`, and Gemini one with `$schema`.
fn schema(tool: &Tool) -> Value {
    let mut schema = (*tool.input_schema).clone();
    schema.retain(|key, _| key != "$schema");
    schema.entry("type").or_insert(json!("object"));
    schema.entry("properties").or_insert(json!({}));
    schema.into()
}
