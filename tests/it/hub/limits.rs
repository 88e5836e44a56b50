//! What one subject may keep on the hub.

use std::{sync::Arc, time::Duration};

use partywall_core::hub::{ChannelType::Conversation, ErrorCode::*, NewChannel, TaskId};
use serde_json::json;

use super::{Agent, JumpingClock, object, refused, replica};
use crate::support::{eventually, stores::Storage};

on_every_store!(
    live_channels_are_counted_over_a_subjects_identities,
    checkpoints_are_counted_in_bytes,
    what_an_identity_leaves_behind_is_swept,
);

fn id(text: &str) -> TaskId {
    text.parse().unwrap()
}

async fn live_channels_are_counted_over_a_subjects_identities(storage: &Storage) {
    let hub = replica(storage).await.max_channels_per_subject(1).start();
    let (ana, ben) = (Agent::new(&hub, "ana").await, Agent::new(&hub, "ben").await);
    let helper = Agent::named(&hub, "helper for ana", "helper", json!({})).await;
    let channel = ana.open(Conversation, &[&ben]).await;
    let refusal = helper.create_channel(NewChannel::new(Conversation, helper.id, [ben.id])).await;
    assert!(refusal.err().unwrap().to_string().contains("limits.channels_per_subject"));
    ben.open(Conversation, &[&ana]).await;
    ana.close_channel(channel, "").await.unwrap();
    helper.open(Conversation, &[&ben]).await;
}

async fn checkpoints_are_counted_in_bytes(storage: &Storage) {
    let hub = replica(storage).await.max_checkpoint_bytes_per_subject(10_000).start();
    let (ana, ben) = (Agent::new(&hub, "ana").await, Agent::new(&hub, "ben").await);
    let write = async |agent: &Agent, task, bytes| {
        agent.write_checkpoint(id(task), object(json!({ "text": "x".repeat(bytes) }))).await
    };
    write(&ana, "first", 6000).await.unwrap();
    write(&ana, "first", 6000).await.expect("it takes the place of the last");
    let refusal = write(&ana, "second", 6000).await.unwrap_err();
    assert!(refusal.to_string().contains("limits.checkpoint_bytes_per_subject"), "{refusal}");
    write(&ben, "his", 6000).await.unwrap();
    write(&ana, "first", 10).await.unwrap();
    write(&ana, "second", 6000).await.unwrap();
}

async fn what_an_identity_leaves_behind_is_swept(storage: &Storage) {
    let clock = Arc::new(JumpingClock::default());
    let hub = replica(storage)
        .await
        .clock(clock.clone())
        .retention(Some(Duration::from_secs(10)))
        .start();
    let (ana, ben, cy) = (
        Agent::new(&hub, "ana").await,
        Agent::new(&hub, "ben").await,
        Agent::new(&hub, "cy").await,
    );
    ana.write_checkpoint(id("hers"), object(json!({}))).await.unwrap();
    cy.write_checkpoint(id("kept"), object(json!({}))).await.unwrap();
    assert_eq!(refused(ben.read_checkpoint(&id("hers")).await), AccessDenied);
    ana.unregister(ana.id).await.unwrap();
    eventually(async || {
        clock.jump(11);
        ben.read_checkpoint(&id("hers")).await == Ok(None)
    })
    .await;
    assert!(cy.read_checkpoint(&id("kept")).await.unwrap().is_some());
}
