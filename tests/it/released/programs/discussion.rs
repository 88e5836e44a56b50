//! Three agents hold a discussion over a hub of their own. Each takes its turn when it has heard
//! the one before it.
#![expect(clippy::print_stdout, reason = "the transcript is the example's output")]

use std::sync::Arc;

use partywall_core::{
    BoxError,
    hub::{AgentId, ChannelType, Hub, HubError, Registration},
    identity::{Gate, Principal},
};
use partywall_hub_ws::{Entrance, HubClient, HubDoor, Identity};
use partywall_store_memory::MemoryStore;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let hub = Hub::builder(Arc::new(MemoryStore::new())).start();
    let entrance = Entrance::new(Gate::new(Principal::local())).loopback_only();
    let door = HubDoor::new(hub.clone(), entrance);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("ws://{}/hub", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, door.clone().into_router()).into_future());

    // One agent lives beside the hub. The other two share a WebSocket.
    let (near, far) =
        (HubClient::in_process(&door, None).await?, HubClient::connect(&url, None).await?);
    let planner = near.register(Registration::new("planner")).await?;
    let critic = far.register(Registration::new("critic")).await?;
    let builder = far.register(Registration::new("builder")).await?;
    let ids = [planner.id(), critic.id(), builder.id()];

    let channel = planner.open(ChannelType::Discussion, ids).await?;
    println!("planner: Shall we cache the directory?");
    planner.say(channel.channel_id, "Shall we cache the directory?").await?;
    tokio::try_join!(
        take_turns(critic, ids[0], &["A stale name would reach the wrong agent.", "Agreed."]),
        take_turns(builder, ids[1], &["Ids are never reused, so cache by id.", "I will build it."]),
        take_turns(planner, ids[2], &["By id it is. Any objection?"]),
    )?;
    hub.stop().await;
    Ok(())
}

async fn take_turns(mut agent: Identity, after: AgentId, lines: &[&str]) -> Result<(), HubError> {
    let mut lines = lines.iter().peekable();
    while lines.peek().is_some() {
        let heard = agent.receive_content().await?;
        if let Some(line) = lines.next_if(|_| heard.sender_id == after) {
            println!("{}: {line}", agent.passport().name);
            agent.say(heard.channel_id, *line).await?;
        }
        agent.acknowledge(&heard).await?;
    }
    Ok(())
}
