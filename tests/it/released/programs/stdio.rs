//! Serves an agent of your own to an editor. Build it, and give the editor the binary's path.

use std::sync::Arc;

use partywall_acp_stdio::{Access, AcpDoor};
use partywall_core::{
    BoxError,
    agent::{Agent, Ending, Turn},
    async_trait,
    identity::{Credential, Gate, Principal},
    sessions::Sessions,
};
use partywall_store_memory::MemoryStore;
use tokio::io::{stdin, stdout};

struct Shout;

#[async_trait]
impl Agent for Shout {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        turn.say(turn.message().text().to_uppercase())?;
        Ok(Ending::DONE)
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let store = Arc::new(MemoryStore::default());
    let sessions = Sessions::builder(store).agent("shout", Arc::new(Shout)).start();
    let user = Gate::new(Principal::local()).admit(Credential::default()).await?;
    AcpDoor::new(sessions).serve("shout", Access::Launcher(user), stdin(), stdout()).await?;
    Ok(())
}
