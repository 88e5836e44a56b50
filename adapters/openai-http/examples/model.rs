//! An agent behind OpenAI's API, from the core, one store and this door.
//! It asks for no credential, and so listens on loopback. An argument names another port there.

use std::sync::Arc;

use partywall_core::{
    BoxError,
    agent::{Agent, Ending, Turn},
    async_trait,
    identity::{Gate, Principal},
    sessions::Sessions,
};
use partywall_openai_http::{Entrance, OpenAiDoor};
use partywall_store_memory::MemoryStore;

struct Counter;

#[async_trait]
impl Agent for Counter {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        turn.say(format!("Message {} was: {}", turn.number(), turn.message().text()))?;
        Ok(Ending::DONE)
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let sessions =
        Sessions::builder(Arc::new(MemoryStore::new())).agent("counter", Arc::new(Counter));
    let entrance = Entrance::new(Gate::new(Principal::local())).loopback_only();
    let port = std::env::args().nth(1).map_or(Ok(7700), |port| port.parse())?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    eprintln!("Serving at http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, OpenAiDoor::new(sessions.start(), entrance).into_router()).await?)
}
