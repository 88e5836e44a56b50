//! Matches, and the settings made of them: `auth.operators` and `[[budgets]]`. Also `[audit]`.

use std::time::Duration;

use partywall_core::{
    identity::{Audience, Match},
    sessions::Governance,
    usage::{Budget, Limit, Period, Price},
};
use serde::{Deserialize, de::IgnoredAny};

use super::retention;
use crate::{
    agents::Configured,
    setting::{self, Node},
};

#[derive(Deserialize)]
struct BudgetEntry {
    #[serde(default, rename = "who")]
    _who: IgnoredAny,
    per: Period,
    tokens: Option<u64>,
    cost: Option<f64>,
}

#[derive(Deserialize)]
struct Audit {
    retain_s: Option<u64>,
}

/// How long records are kept, if that is set.
pub(super) fn read_retention(node: &Node) -> setting::Result<Option<Option<Duration>>> {
    Ok(node.read::<Audit>()?.retain_s.map(retention))
}

pub(super) fn read(root: &Node, agents: &[Configured]) -> setting::Result<Governance> {
    let (mut governance, operators) = (Governance::default(), root.at("auth").at("operators"));
    governance.operators = audience(&operators)?.unwrap_or(Audience::NOBODY);
    if let Some(actor) = operators.items().iter().map(|it| it.at("actor")).find(Node::is_set) {
        return Err(
            actor.error("it could never fit: an operator is the person, and never her actor")
        );
    }
    let is_priced = agents.iter().any(|agent| agent.profile.price != Price::default());
    for node in list(&root.at("budgets"))? {
        let budget = read_budget(&node, is_priced)?;
        if let Some(earlier) = governance.budgets.iter().position(|it| it.who.covers(&budget.who)) {
            let reason = format!(
                "it could never fit: each subject has the first that fits her, and budgets[{earlier}] comes first"
            );
            return Err(node.error(reason));
        }
        governance.budgets.push(budget);
    }
    Ok(governance)
}

/// A list of matches, if it is set.
pub(crate) fn audience(node: &Node) -> setting::Result<Option<Audience>> {
    let matches = list(node)?.iter().map(read_match).collect::<Result<_, _>>()?;
    Ok(node.is_set().then_some(Audience::Only(matches)))
}

pub(crate) fn price(node: &Node) -> setting::Result<Price> {
    let price: Price = node.read()?;
    for (key, value) in [
        ("input", price.input),
        ("output", price.output),
        ("cached_input", price.cached_input.unwrap_or_default()),
    ] {
        amount(&node.at(key), value)?;
    }
    Ok(price)
}

fn list<'a>(node: &Node<'a>) -> setting::Result<Vec<Node<'a>>> {
    // A variable's items would not be in the file, and so would be passed over.
    if node.is_set() && node.read::<Vec<IgnoredAny>>()?.len() != node.items().len() {
        return Err(node.error("expected a list of tables, in the file"));
    }
    Ok(node.items())
}

fn read_match(node: &Node) -> setting::Result<Match> {
    let given: Match = node.read()?;
    for (key, name) in
        [("group", &given.group), ("subject", &given.subject), ("actor", &given.actor)]
    {
        if name.as_ref().is_some_and(|name| name.as_str() == "*") {
            return Err(node
                .at(key)
                .error("it could never fit: only a tenant can be \"*\", so leave this out"));
        }
    }
    Ok(given)
}

fn read_budget(node: &Node, is_priced: bool) -> setting::Result<Budget> {
    let BudgetEntry { per, tokens, cost, .. } = node.read()?;
    let who = audience(&node.at("who"))?.unwrap_or(Audience::Everyone);
    if who == Audience::NOBODY {
        return Err(node.at("who").error("it could never fit; leave it out to mean everyone"));
    }
    let limit = match (tokens, cost) {
        (Some(tokens), None) => Limit::Tokens(tokens),
        (None, Some(cost)) if is_priced => Limit::Cost(amount(&node.at("cost"), cost)?),
        (None, Some(_)) => {
            return Err(node
                .at("cost")
                .error("it could never be spent, since no agent has a price"));
        }
        _ => return Err(node.error("give exactly one of tokens and cost")),
    };
    Ok(Budget::new(who, per, limit))
}

fn amount(node: &Node, value: f64) -> setting::Result<f64> {
    if value.is_finite() && value >= 0.0 {
        Ok(value)
    } else {
        Err(node.error("expected a number from 0 up"))
    }
}
