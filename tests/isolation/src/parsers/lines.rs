//! However an editor's bytes are damaged and split, the ACP door finds the next line.

use std::sync::Arc;

use partywall_acp_stdio::{Access, AcpDoor};
use partywall_agent_echo::Echo;
use partywall_core::{
    identity::{Credential, Gate, Principal},
    sessions::Sessions,
};
use partywall_store_memory::MemoryStore;
use serde_json::json;
use tokio::io::{AsyncWriteExt, duplex};

use super::{
    damage,
    doors::{INTERNAL_ERROR, rpc},
    robustness::withstands,
};

/// It has no line ending, as the last line need not.
const KNOCK: &[u8] = br#"{"jsonrpc":"2.0","id":"last","method":"session/list","params":{}}"#;

#[tokio::test]
async fn acp_framing() {
    let sessions = Sessions::builder(Arc::new(MemoryStore::new()));
    let door = AcpDoor::new(sessions.agent("echo", Arc::new(Echo::new())).start());
    let door = door.manage_sessions(true).max_message_bytes(200);
    let user = Gate::new(Principal::local()).admit(Credential::default()).await.unwrap();
    let answers = async |sent: &[u8], piece_bytes| {
        let ((mut editor, input), mut output) = (duplex(piece_bytes), Vec::new());
        let writing = async move { editor.write_all(&[sent, b"\n", KNOCK].concat()).await };
        let serving = door.serve("echo", Access::Admitted(user.clone()), input, &mut output);
        let (written, served) = tokio::join!(writing, serving);
        written.unwrap();
        served.unwrap();
        String::from_utf8(output).unwrap()
    };
    let hello = rpc("initialize", json!({ "protocolVersion": 1 }));
    let good = format!("{hello}\r\n\n{}", rpc("session/list", json!({ "cwd": "/é🦀" })));
    withstands(&good, (150, damage::bytes(&good)), async |sent| {
        let heard = answers(sent, 4096).await;
        assert!(heard.contains(r#""id":"last""#) && !heard.contains(INTERNAL_ERROR), "{heard}");
        for piece_bytes in [1, 7] {
            assert_eq!(answers(sent, piece_bytes).await, heard);
        }
        !heard.contains(r#""error""#)
    })
    .await;
}
