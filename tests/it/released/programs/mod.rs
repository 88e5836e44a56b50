//! The examples of 0.1, and the code in its manual. Never edit them: if they stop building, so do
//! users' programs.

mod discussion;
mod shout;
mod stdio;

use std::sync::Arc;

use partywall_core::BoxError;

async fn editors(
    store: Arc<partywall_store_memory::MemoryStore>,
    shout: impl partywall_core::agent::Agent,
) -> Result<(), BoxError> {
    use partywall_acp_stdio::{Access, AcpDoor};
    use partywall_core::{
        identity::{Credential, Gate, Principal},
        sessions::Sessions,
    };
    use tokio::io::{stdin, stdout};

    let sessions = Sessions::builder(store).agent("shout", Arc::new(shout)).start();
    let user = Gate::new(Principal::local()).admit(Credential::default()).await?;
    AcpDoor::new(sessions).serve("shout", Access::Launcher(user), stdin(), stdout()).await?;
    Ok(())
}

async fn hub(token: &str) -> Result<(), BoxError> {
    use partywall_core::hub::{ChannelType, Registration};
    use partywall_hub_ws::HubClient;
    use serde_json::json;

    let client = HubClient::connect("ws://127.0.0.1:7700/hub", Some(token)).await?;
    let mut ana = client.register(Registration::new("ana")).await?;
    let bob = client.call("find_agent_id", json!({"name": "bob"})).await?;

    let channel = ana.open(ChannelType::Consulting, [bob]).await?;
    ana.say(channel.channel_id, "6 x 7?").await?;
    let answer = ana.receive_content().await?;
    ana.acknowledge(&answer).await?;
    Ok(())
}

fn models() -> Result<partywall_agent_model::ModelAgent, BoxError> {
    use partywall_agent_model::{ModelAgent, Settings, ToolServer};
    use partywall_child::Host;

    let host = Host::new("/usr/local/bin/partywall", ["confine"]).protect("agents.db");
    let mut settings =
        Settings::new("http://127.0.0.1:11434/v1", "qwen3").hosted(&host, "assistant");
    settings.tools.insert("files".into(), ToolServer::command(["mcp-server-filesystem", "."]));
    let agent = ModelAgent::openai(settings)?;
    Ok(agent)
}
