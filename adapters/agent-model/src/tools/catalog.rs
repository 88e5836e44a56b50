//! The tools of one turn, under the names that its model is given.

use std::collections::{HashMap, HashSet};

use rmcp::model::Tool;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{outcome::cut, schema};
use crate::{
    conversation::{Target, tokens_in},
    error::Error,
};

const MAX_NAME_CHARS: usize = 64;
const MAX_INSTRUCTION_BYTES: usize = 16 << 10;

/// What one server offers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Listing {
    pub(super) tools: Vec<Tool>,
    pub(super) instructions: Option<String>,
}

/// A tool as a model is told of it.
pub(crate) struct Offer {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) schema: Value,
    target: Target,
}

pub(crate) struct Catalog {
    pub(crate) offers: Vec<Offer>,
    /// What each server says about using it.
    instructions: Vec<String>,
}

impl Catalog {
    /// A tool keeps its own name, unless two servers share it: then each is `server__tool`.
    pub(super) fn new(listings: Vec<(String, Listing)>) -> Self {
        let tools =
            || listings.iter().flat_map(|(server, l)| l.tools.iter().map(move |t| (server, t)));
        let mut uses = HashMap::<_, usize>::new();
        tools().for_each(|(_, tool)| *uses.entry(&tool.name).or_default() += 1);
        let mut taken = HashSet::new();
        let offer = |(server, tool): (&String, &Tool)| {
            let own = tool.name.to_string();
            let wanted =
                if uses[&tool.name] > 1 { format!("{server}__{own}") } else { own.clone() };
            let Some(schema) = schema::adapted(&tool.input_schema) else {
                tracing::warn!(
                    server,
                    tool = own,
                    "a tool is left out, since its arguments are not an object"
                );
                return None;
            };
            Some(Offer {
                name: claim(&fit_name(&wanted), &mut taken),
                description: tool.description.as_deref().unwrap_or_default().to_owned(),
                schema,
                target: Target { server: server.clone(), tool: own },
            })
        };
        let instructions =
            listings.iter().filter_map(|(server, Listing { tools, instructions })| {
                let text = instructions
                    .clone()
                    .filter(|text| !text.trim().is_empty() && !tools.is_empty())?;
                Some(format!(
                    "The tool server {server:?} says of its tools:\n{}",
                    cut(text, MAX_INSTRUCTION_BYTES)
                ))
            });
        Self { offers: tools().filter_map(offer).collect(), instructions: instructions.collect() }
    }

    /// The operator's instructions, and then the servers'.
    pub(crate) fn instructions_after(&self, own: Option<&str>) -> Option<String> {
        let all =
            Vec::from_iter(own.into_iter().chain(self.instructions.iter().map(String::as_str)));
        (!all.is_empty()).then(|| all.join("\n\n"))
    }

    /// Leaves out the tool that a complaint names by its place, and returns whether there was one.
    pub(crate) fn leave_out_blamed(&mut self, error: &Error) -> bool {
        // Gemini puts all its functions in one tool.
        let list = if error.mentions("function_declarations[") {
            "function_declarations"
        } else {
            "tools"
        };
        let blamed =
            (0..self.offers.len()).find(|at| error.mentions(&format!("{list}[{at}]|{list}.{at}.")));
        let Some(Target { server, tool }) = blamed.map(|at| self.offers.remove(at).target) else {
            return false;
        };
        tracing::warn!(
            server,
            tool,
            "a tool is left out, since the model refuses it; add it to `hide`"
        );
        true
    }

    pub(crate) fn target(&self, name: &str) -> Option<Target> {
        self.offers.iter().find(|offer| offer.name == name).map(|offer| offer.target.clone())
    }

    pub(crate) fn tokens(&self) -> usize {
        let of =
            |offer: &Offer| tokens_in(&offer.description) + tokens_in(&offer.schema.to_string());
        self.offers.iter().map(of).chain(self.instructions.iter().map(|text| tokens_in(text))).sum()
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
