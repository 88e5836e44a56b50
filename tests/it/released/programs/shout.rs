//! A multi-user A2A agent from the core, one store and this door. Each bearer token is taken to
//! be a user's name; a real server would check it. An argument names another address.

use std::sync::Arc;

use partywall_a2a_http::{A2aDoor, Entrance};
use partywall_core::{
    BoxError,
    agent::{Agent, Ending, Turn},
    async_trait,
    identity::{AuthError, Authenticator, Credential, Gate, Grant, Principal},
    sessions::Sessions,
};
use partywall_store_memory::MemoryStore;

struct Shout;

#[async_trait]
impl Agent for Shout {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        turn.say(format!(
            "{}, {}!",
            turn.message().text().to_uppercase(),
            turn.caller().subject()
        ))?;
        Ok(Ending::DONE)
    }
}

struct TokenIsName;

#[async_trait]
impl Authenticator for TokenIsName {
    async fn authenticate(&self, credential: Credential<'_>) -> Result<Grant, AuthError> {
        let name = credential.token().ok_or(AuthError::Missing)?.parse();
        Ok(Grant::new(Principal::new(name.map_err(|_| AuthError::Invalid("not a name"))?)))
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let sessions = Sessions::builder(Arc::new(MemoryStore::new())).agent("shout", Arc::new(Shout));
    let entrance = Entrance::new(Gate::new(TokenIsName));
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:7700".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    let url = format!("http://{}", listener.local_addr()?);
    eprintln!("Serving at {url}");
    let door = A2aDoor::new(sessions.start(), entrance, url.parse()?);
    Ok(axum::serve(listener, door.into_router()).await?)
}
