//! An editor that prompts, sometimes cancels, and loads its session again wherever it reconnects.

use partywall_core::task::Stage;
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

use super::{World, breathe, new_marker, socket::Socket};
use crate::checker::{Door, Heard};

pub(super) async fn converse(world: World, user: &'static str, mut dice: StdRng) {
    while !world.stop.is_raised() {
        let mut session = None;
        for _ in 0..3 {
            breathe(&mut dice).await;
            visit(&world, user, &mut dice, &mut session).await;
        }
    }
}

async fn visit(
    world: &World,
    user: &str,
    dice: &mut StdRng,
    session: &mut Option<Value>,
) -> Option<()> {
    let mut socket = Socket::open(&world.any_replica(dice), "/acp/model", user).await?;
    call(&mut socket, "initialize", json!({ "protocolVersion": 1 }), None).await?;
    let method = if session.is_some() { "session/load" } else { "session/new" };
    let (opened, _) = call(
        &mut socket,
        method,
        json!({ "sessionId": session, "cwd": "/", "mcpServers": [] }),
        None,
    )
    .await?;
    assert_ne!(opened["error"]["code"], -32002, "an acknowledged session was not found");
    let opened = opened.get("result")?;
    let id = session.get_or_insert_with(|| opened["sessionId"].clone());

    for _ in 0..3 {
        let marker = new_marker(dice);
        let prompt = json!({ "sessionId": id, "prompt": [{ "type": "text", "text": marker }] });
        let cancel =
            json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": id } });
        let (response, text) =
            call(&mut socket, "session/prompt", prompt, dice.random_bool(0.2).then_some(cancel))
                .await?;
        // An error promises nothing: the prompt may or may not have become a task.
        let ending = match response["result"]["stopReason"].as_str()? {
            "end_turn" => Stage::Completed,
            _ => Stage::Canceled,
        };
        let text = text.rsplit("[Starting again:]\n\n").next()?.to_owned();
        world.note(|told| {
            told.add(Door::Acp, Heard { ending: Some(ending), text, ..Heard::new(&marker) })
        });
    }
    Some(())
}

/// The response, and the text that came before it. `interruption` is sent at the first chunk.
async fn call(
    socket: &mut Socket,
    method: &str,
    params: Value,
    mut interruption: Option<Value>,
) -> Option<(Value, String)> {
    socket.send(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })).await?;
    let mut text = String::new();
    loop {
        let message = socket.receive().await?;
        if message["id"] == 1 {
            return Some((message, text));
        }
        text += message["params"]["update"]["content"]["text"].as_str().unwrap_or_default();
        if let Some(interruption) = interruption.take() {
            socket.send(interruption).await?;
        }
    }
}
