//! Loads on the hub.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::ensure;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Endless, HOSTILE, Stage, model};
use crate::load::{
    hub::Channel,
    hub_client::{Agent, TEXT},
    text,
};

const IDENTITIES: usize = 120;
const GLOBS: usize = 480;

/// Every name nearly matches every pattern.
pub(super) async fn patterns(stage: &Stage<'_>) -> Endless {
    let near_misses = (0..GLOBS).map(|n| format!("*{}z{n}", "a".repeat(117)));
    let rule =
        json!({ "access": { "inbound_from": Vec::from_iter(near_misses.chain(["*".into()])) } });
    let mut members = Vec::new();
    for _ in 0..IDENTITIES {
        members.push(Agent::named(stage.site, HOSTILE, &"a".repeat(214), &Value::Null).await?);
    }
    let mut channel = Channel::among(members, "discussion").await?;
    for member in &mut channel.members {
        member.request("set_rule", json!({ "agent_id": member.id, "rule": rule })).await?;
    }
    stage.repeat([channel], Channel::post).await
}

/// She keeps asking the served agent, and takes none of its answers.
pub(super) async fn full_inbox(stage: &Stage<'_>) -> Endless {
    let askers = inattentive(stage, json!({ "limits": { "inbox": { "max_pending": 1 } } })).await?;
    stage.repeat(askers, async |asker| {
        let channel = try_to_open(asker).await?;
        for _ in 0..2 {
            let envelope = json!({
                "channel_id": channel, "sender_id": asker.id, "event_type": TEXT, "event_data": { "text": text() },
            });
            asker.attempt("post_envelope", json!({ "envelope": envelope })).await?;
        }
        ensure!(!model::WAS_ASKED_AGAIN.load(Relaxed), "a text reached the model twice");
        Ok(())
    })
    .await
}

/// Checkpoints of a megabyte, and channels, until each is refused and beyond.
pub(super) async fn hoard(stage: &Stage<'_>) -> Endless {
    let state = json!({ "text": "x".repeat(1_000_000) });
    stage
        .repeat(inattentive(stage, Value::Null).await?, async |agent| {
            let checkpoint = json!({ "task_id": Uuid::new_v4(), "state": state });
            within_limits(agent.attempt("checkpoint_task", checkpoint).await?)?;
            try_to_open(agent).await.map(drop)
        })
        .await
}

async fn inattentive(stage: &Stage<'_>, rule: Value) -> anyhow::Result<Vec<Agent>> {
    let mut agents = Vec::new();
    for _ in 0..stage.workers {
        let mut agent = Agent::register(stage.site, HOSTILE, &rule).await?;
        agent.is_attentive = false;
        agents.push(agent);
    }
    Ok(agents)
}

/// The id of a new channel with the served agent, or null.
async fn try_to_open(agent: &mut Agent) -> anyhow::Result<Value> {
    let served = agent.request("find_agent_id", json!({ "name": "model" })).await?;
    let params = json!({ "creator_id": agent.id, "manifest_type": "conversation", "participants": [served] });
    Ok(within_limits(agent.attempt("create_channel", params).await?)?["result"]["channel_id"]
        .take())
}

fn within_limits(response: Value) -> anyhow::Result<Value> {
    let names_a_limit = response["error_message"].as_str().is_some_and(|it| it.contains("limits."));
    ensure!(response["ok"] == true || names_a_limit, "it got {response}");
    Ok(response)
}
