//! The door on real sockets, and the bridge to it.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use partywall_acp_stdio::{AcpDoor, BridgeError, bridge};
use partywall_core::{Signal, identity::Gate, quota::Quota};
use partywall_http::Entrance;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async_with_config,
    tungstenite::{self, Message, client::IntoClientRequest, protocol::WebSocketConfig},
};

use super::{
    AGENT, Rig,
    editor::Editor,
    handshake::Revocable,
    wire::{Lines, initialize, new_session, prompt, request},
};
use crate::support::{
    people::{BAD_TOKEN, gate},
    soon,
};

const ALICE: &[(&str, &str)] = &[("authorization", "Bearer alice")];

/// Serves a door until the test ends, and returns the agent's URL.
async fn serve(door: &AcpDoor, gate: Gate) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}/acp/{AGENT}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, door.router(Entrance::new(gate))).into_future());
    url
}

/// A client that, like the Python SDK's, takes no message over 1 MiB.
struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Socket {
    async fn dial(url: &str, headers: &[(&'static str, &str)]) -> Result<Self, u16> {
        let mut request = url.into_client_request().unwrap();
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        let config = WebSocketConfig::default().max_message_size(Some(1 << 20));
        match connect_async_with_config(request, Some(config), true).await {
            Ok((socket, accepted)) => {
                assert!(accepted.headers().contains_key("acp-connection-id"));
                Ok(Self(socket))
            }
            Err(tungstenite::Error::Http(refusal)) => Err(refusal.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }

    async fn send(&mut self, message: &Value) {
        self.0.send(Message::text(message.to_string())).await.unwrap();
    }

    /// The next message, or the code that the socket closed with.
    async fn receive(&mut self) -> Result<Value, u16> {
        loop {
            match soon(self.0.next()).await.unwrap().unwrap() {
                Message::Text(text) => return Ok(serde_json::from_str(&text).unwrap()),
                Message::Close(frame) => return Err(frame.unwrap().code.into()),
                _ => {}
            }
        }
    }

    /// Sends a request, and returns its updates and its response.
    async fn exchange(&mut self, request: Value) -> (Vec<Value>, Value) {
        self.send(&request).await;
        let mut updates = Vec::new();
        loop {
            match self.receive().await.unwrap() {
                response if response["id"] == request["id"] => return (updates, response),
                mut told => updates.push(told["params"]["update"].take()),
            }
        }
    }

    async fn open_session(&mut self) -> Value {
        self.exchange(initialize()).await;
        self.exchange(new_session()).await.1["result"]["sessionId"].take()
    }
}

fn sign_in(token: &str) -> Value {
    request("in", "authenticate", json!({"methodId": "token", "_meta": {"token": token}}))
}

/// An `initialize` of exactly this size.
fn padded(bytes: usize) -> Message {
    let hello = initialize().to_string();
    Message::text(format!("{hello}{}", " ".repeat(bytes - hello.len())))
}

fn texts(updates: &[Value]) -> String {
    updates.iter().filter_map(|update| update["content"]["text"].as_str()).collect()
}

#[tokio::test]
async fn the_upgrade_checks_origin_then_credential_then_agent_then_quota() {
    let door = Rig::in_memory().await.door.connections(Quota::new("limits.connections", 1));
    let url = serve(&door, gate()).await;
    let (missing, bad) = (format!("{url}-not"), format!("Bearer {BAD_TOKEN}"));
    let foreign = [("origin", "https://other.example"), ("authorization", &*bad)];
    assert_eq!(Socket::dial(&missing, &foreign).await.err(), Some(403));
    assert_eq!(Socket::dial(&missing, &foreign[1..]).await.err(), Some(401));
    assert_eq!(Socket::dial(&missing, ALICE).await.err(), Some(404));
    let mut socket = Socket::dial(&url, ALICE).await.unwrap();
    assert_eq!(Socket::dial(&url, ALICE).await.err(), Some(429));

    socket.0.send(Message::binary(initialize().to_string())).await.unwrap();
    let (earlier, early) = socket.exchange(new_session()).await;
    assert_eq!((earlier.len(), &early["error"]["code"]), (0, &json!(-32600)));
    assert!(socket.open_session().await.is_string());
}

#[tokio::test]
async fn the_size_limit_is_small_until_sign_in() {
    let url = serve(&Rig::in_memory().await.door.max_message_bytes(1 << 20), gate()).await;
    for (signed_in, bytes, taken) in [
        (false, 64 << 10, true),
        (false, (64 << 10) + 1, false),
        (false, 1 << 20, false),
        (true, 1 << 20, true),
        (true, (1 << 20) + 1, false),
    ] {
        let mut socket = Socket::dial(&url, &[]).await.unwrap();
        socket.exchange(initialize()).await;
        if signed_in {
            socket.exchange(sign_in("alice")).await;
        }
        socket.0.send(padded(bytes)).await.unwrap();
        assert_eq!(socket.receive().await.err(), (!taken).then_some(1009), "{bytes}");
    }
}

#[tokio::test]
async fn a_strangers_large_message_is_refused_before_it_is_all_sent() {
    let url = serve(&Rig::in_memory().await.door, gate()).await;
    let mut socket = Socket::dial(&url, &[]).await.unwrap();
    // A text frame's header, with a length of 1 MiB and a mask of zeros.
    let header = [&[0x81, 0xff][..], &(1_u64 << 20).to_be_bytes(), &[0; 4]].concat();
    socket.0.get_mut().write_all(&[header, vec![b' '; 80 << 10]].concat()).await.unwrap();
    assert_eq!(socket.receive().await, Err(1009));
}

#[tokio::test]
async fn the_fifth_refused_token_closes_the_socket() {
    let url = serve(&Rig::in_memory().await.door, gate()).await;
    for (last_token, closed) in [("alice", None), (BAD_TOKEN, Some(1008))] {
        let mut socket = Socket::dial(&url, &[]).await.unwrap();
        socket.exchange(initialize()).await;
        for token in [BAD_TOKEN; 4].into_iter().chain([last_token]) {
            socket.exchange(sign_in(token)).await;
        }
        socket.send(&new_session()).await;
        assert_eq!(socket.receive().await.err(), closed);
    }
}

#[tokio::test]
async fn a_socket_without_a_good_credential_is_closed_after_a_minute() {
    let revoked = Signal::new();
    let url = serve(&Rig::in_memory().await.door, Gate::new(Revocable(revoked.clone()))).await;
    let mut stranger = Socket::dial(&url, &[]).await.unwrap();
    let mut lapsed = Socket::dial(&url, ALICE).await.unwrap();
    let mut member = Socket::dial(&url, &[("authorization", "Bearer fresh")]).await.unwrap();
    revoked.raise();
    for socket in [&mut stranger, &mut lapsed, &mut member] {
        socket.exchange(initialize()).await;
    }
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(61)).await;
    tokio::time::resume();
    assert_eq!((stranger.receive().await, lapsed.receive().await), (Err(1008), Err(1008)));
    assert!(member.open_session().await.is_string());
}

#[tokio::test]
async fn nothing_sent_passes_a_mebibyte() {
    let url = serve(&Rig::in_memory().await.door, gate()).await;
    let mut socket = Socket::dial(&url, ALICE).await.unwrap();
    let session = socket.open_session().await;
    let text = "\u{1}é".repeat(300_000);
    let mut long = prompt(1, &session, &text);
    let image = json!({"type": "image", "mimeType": "image/png", "data": "AAAA".repeat(300_000)});
    long["params"]["prompt"].as_array_mut().unwrap().push(image);
    assert!(texts(&socket.exchange(long).await.0) == format!("heard {text}"));

    let load = |id: &Value| request(2, "session/load", json!({"sessionId": id, "cwd": "/"}));
    let replay = texts(&socket.exchange(load(&session)).await.0);
    assert!(replay == format!("{text}[attachment: image/png, 900000 bytes]heard {text}"));

    let (updates, _) = socket.exchange(prompt(3, &session, "big work")).await;
    assert_eq!(updates[3]["status"], "completed");
    assert_eq!(socket.exchange(load(&text.into())).await.1["error"]["code"], -32002);
}

#[tokio::test]
async fn at_shutdown_prompts_are_answered_before_the_socket_closes() {
    let rig = Rig::in_memory().await;
    let url = serve(&rig.door, gate()).await;
    let mut sockets = Vec::new();
    for command in ["slow", "park"] {
        let mut socket = Socket::dial(&url, ALICE).await.unwrap();
        let session = socket.open_session().await;
        socket.send(&prompt("turn", &session, command)).await;
        socket.receive().await.unwrap();
        sockets.push(socket);
    }
    let stop = async {
        rig.sessions.drain(Duration::ZERO).await;
        rig.door.shut_down().await;
    };
    let listen = async {
        let mut answers = Vec::new();
        for mut socket in sockets {
            let closed = loop {
                match socket.receive().await {
                    Ok(message) => answers.extend((message["id"] == "turn").then_some(message)),
                    Err(code) => break code,
                }
            };
            assert_eq!(closed, 1001);
        }
        answers
    };
    let ((), answers) = tokio::join!(stop, listen);
    assert_eq!(answers[0]["error"]["code"], -32603);
    assert!(answers[1]["error"].to_string().contains("goes on"), "{}", answers[1]);
    assert_eq!(Socket::dial(&url, ALICE).await.err(), Some(503));
}

fn bridged(url: &str, token: &'static str) -> (DuplexStream, JoinHandle<Result<(), BridgeError>>) {
    let (editor, ours) = tokio::io::duplex(64 << 10);
    let (url, (input, output)) = (url.to_owned(), tokio::io::split(ours));
    (editor, tokio::spawn(async move { bridge(&url, Some(token), input, output).await }))
}

#[tokio::test]
async fn the_bridge_carries_a_conversation_until_the_server_goes() {
    let rig = Rig::in_memory().await;
    let (stream, bridge) = bridged(&serve(&rig.door, gate()).await, "alice");
    let editor = Editor::over(stream).await;
    let session = editor.new_session().await;
    let turn = editor.prompt(&session, "park");
    editor.question().await.choose("allow");
    turn.await.unwrap();
    assert_eq!(rig.editor("alice").await.transcript(&session).await, ["park", "true"]);

    rig.door.shut_down().await;
    assert!(matches!(soon(bridge).await.unwrap(), Err(BridgeError::Closed(1001, _))));
}

#[tokio::test]
async fn the_bridge_ends_as_a_local_door_does() {
    let (stream, bridge) = bridged(&serve(&Rig::in_memory().await.door, gate()).await, "alice");
    let mut lines = Lines(BufReader::new(stream));
    for bad in [&b"\xff"[..], b"not JSON"] {
        lines.write(bad).await;
        assert_eq!(lines.response().await["error"]["code"], -32700);
    }
    lines.end_with_work_open().await;
    soon(bridge).await.unwrap().unwrap();
}

#[tokio::test]
async fn the_bridge_never_cuts_a_slow_editor_off_in_mid_message() {
    let url = serve(&Rig::in_memory().await.door, gate()).await;
    let (mut editor, narrow) = tokio::io::duplex(16);
    let input = format!("{}\n", initialize());
    let reading_late = async {
        tokio::time::sleep(Duration::from_secs(6)).await;
        let mut output = String::new();
        editor.read_to_string(&mut output).await.map(|_| output)
    };
    let bridging = bridge(&url, Some("alice"), input.as_bytes(), narrow);
    let (bridged, output) = soon(async { tokio::join!(bridging, reading_late) }).await;
    bridged.unwrap();
    let answer: Value = serde_json::from_str(&output.unwrap()).unwrap();
    assert_eq!(answer["result"]["protocolVersion"], 1);
}

#[tokio::test]
async fn a_refused_bridge_says_why_without_waiting_for_input() {
    let url = serve(&Rig::in_memory().await.door, gate()).await;
    for (url, token, why) in [
        (url.clone(), BAD_TOKEN, "HTTP 401"),
        (format!("{}-not", url.replace("ws:", "http:")), "alice", "HTTP 404"),
        (url.replace("//", "//user:secret@"), "alice", "no user name or password"),
        (url.replace("ws:", "wss:"), "alice", "cannot be reached"),
        (url, "two\nlines", "HTTP header"),
    ] {
        let (_still_open, bridge) = bridged(&url, token);
        let complaint = soon(bridge).await.unwrap().unwrap_err().to_string();
        assert!(complaint.contains(why) && !complaint.contains(token), "{complaint}");
    }
}
