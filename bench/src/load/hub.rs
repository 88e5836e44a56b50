//! Agents in channels on a hub.

use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::{try_join, try_join_all};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    WORKERS,
    hub_client::{Agent, TEXT},
};
use crate::{
    figures::{EACH, Figures},
    meter::{MOST_OPERATIONS, measure, patiently, repeat},
    server::Site,
    usage::Usage,
};

const RECIPIENTS: usize = 50;
const TAIL: usize = 10;
const IDLE: usize = 2000;

/// A post, its response, its delivery and its receipt.
pub(crate) async fn post(site: &Site<'_>) -> anyhow::Result<Figures> {
    let server = site.serve().await?;
    let mut channels = Vec::new();
    for user in 0..WORKERS {
        channels.push(patiently(Channel::conversation(site, user)).await?);
    }
    measure(server.watched, &mut channels, Channel::post).await
}

pub(crate) async fn fanout(site: &Site<'_>) -> anyhow::Result<Figures> {
    let server = site.serve().await?;
    // In AG2 an inbox shrinks by one for each post of its owner, so here it only grows.
    let rule = json!({ "limits": { "inbox": { "max_pending": 2 * MOST_OPERATIONS } } });
    let channel = patiently(Channel::open(site, 0, "discussion", RECIPIENTS + 1, rule)).await?;
    measure(server.watched, &mut [channel], Channel::post).await
}

/// The last few envelopes of a long log.
pub(crate) async fn tail(site: &Site<'_>, envelopes: usize) -> anyhow::Result<Figures> {
    let server = site.serve().await?;
    let channels = &mut [patiently(Channel::conversation(site, 0)).await?];
    repeat(envelopes, channels, Channel::post).await?;
    // The log also holds the handshake, whose length is the hub's business.
    let since = envelopes + channels[0].log(envelopes).await?.len() - TAIL;
    measure(server.watched, channels, async |channel| {
        let tail = channel.log(since).await?;
        let is_right = tail.len() == TAIL && tail[TAIL - 1]["envelope_id"] == channel.last_posted;
        ensure!(is_right, "the wrong tail: {tail:?}");
        Ok(())
    })
    .await
}

/// The memory of a registered connection on which nothing happens.
pub(crate) async fn idle(site: &Site<'_>) -> anyhow::Result<Figures> {
    let server = site.serve().await?;
    // The first connection pays for whatever the server sets up on first use.
    patiently(Agent::register(site, 0, &Value::Null)).await?;
    let (before, mut agents) = (Usage::of(server.watched.server)?, Vec::new());
    for number in 0..IDLE {
        agents.push(patiently(Agent::register(site, number % WORKERS, &Value::Null)).await?);
    }
    sleep(Duration::from_secs(1)).await;
    let after = Usage::of(server.watched.server)?;
    patiently(try_join_all(agents.iter_mut().map(Agent::ping))).await?;
    Ok(Figures::default().and((after.kib - before.kib) / IDLE as f64, EACH))
}

/// Its members speak in turn.
pub(crate) struct Channel {
    id: Value,
    pub(crate) members: Vec<Agent>,
    last_posted: Value,
}

impl Channel {
    async fn conversation(site: &Site<'_>, user: usize) -> anyhow::Result<Self> {
        Self::open(site, user, "conversation", 2, Value::Null).await
    }

    async fn open(
        site: &Site<'_>,
        user: usize,
        kind: &str,
        size: usize,
        rule: Value,
    ) -> anyhow::Result<Self> {
        let mut members = Vec::new();
        for _ in 0..size {
            members.push(Agent::register(site, user, &rule).await?);
        }
        Self::among(members, kind).await
    }

    pub(crate) async fn among(mut members: Vec<Agent>, kind: &str) -> anyhow::Result<Self> {
        let ids = Vec::from_iter(members.iter().map(|member| member.id.clone()));
        let (creator, invited) = members.split_first_mut().context("nobody is in it")?;
        let params = json!({ "creator_id": ids[0], "manifest_type": kind, "participants": ids });
        let accepted = try_join_all(invited.iter_mut().map(Agent::accept_invite));
        let (mut channel, _) =
            try_join(creator.request("create_channel", params), accepted).await?;
        ensure!(channel["state"] == "active", "it did not open: {channel}");
        Ok(Self { id: channel["channel_id"].take(), members, last_posted: Value::Null })
    }

    pub(crate) async fn post(&mut self) -> anyhow::Result<()> {
        let data = json!({ "text": super::text() });
        let (speaker, others) = self.members.split_first_mut().context("nobody is in it")?;
        let post = json!({ "channel_id": self.id, "event_type": TEXT, "event_data": data });
        let received = try_join_all(others.iter_mut().map(|member| member.receive(TEXT)));
        let (id, received) = try_join(speaker.post(post), received).await?;
        for envelope in received {
            let is_it = envelope["envelope_id"] == id
                && envelope["channel_id"] == self.id
                && envelope["sender_id"] == speaker.id
                && envelope["event_data"] == data;
            ensure!(is_it, "posted {id}, and received {envelope}");
        }
        self.members.rotate_left(1);
        self.last_posted = id;
        Ok(())
    }

    async fn log(&mut self, since: usize) -> anyhow::Result<Vec<Value>> {
        let params = json!({ "channel_id": self.id, "since": since });
        Ok(serde_json::from_value(self.members[0].request("read_wal", params).await?)?)
    }
}
