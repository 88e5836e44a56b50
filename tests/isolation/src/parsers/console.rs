//! Whatever the console is sent, it blames the caller and not itself, and goes on serving.

use serde_json::{Value, json};

use super::{PAGE_TOKEN, damage, inputs};
use crate::{
    soon,
    stage::{Store, World},
};

const CASES: usize = 150;

#[tokio::test]
async fn calls_and_paths() {
    let world = World::new(Store::Memory).await;
    let (address, token) = world.guest();
    let url = format!("http://{address}/console");
    let call = async |name: &str, body: &str| {
        let request = world.http.post(format!("{url}/calls/{name}")).bearer_auth(token);
        let request = request.header("content-type", "application/json").body(body.to_owned());
        let response = soon(request.send()).await.expect(body);
        let (status, answer) = (response.status(), soon(response.text()).await.expect(body));
        assert!(!status.is_server_error(), "{name} {body}\n{answer}");
        (status.as_u16(), answer)
    };
    let sent: Value = call("send", r#"{"agent": "desk", "text": "hi"}"#).await.1.parse().unwrap();
    let (task, conversation) = (&sent["task"], &sent["conversation"]);
    for (name, status, mut good) in [
        ("list", 200, json!({ "after": PAGE_TOKEN })),
        ("send", 200, json!({ "conversation": conversation, "text": "hi" })),
        ("read", 200, json!({ "conversation": conversation, "first": 1, "last": 2 })),
        ("rename", 200, json!({ "conversation": conversation, "title": "Plans" })),
        ("retry", 404, json!({ "conversation": conversation, "turn": 0 })),
        ("follow", 200, json!({ "task": task })),
        ("cancel", 200, json!({ "task": task })),
        ("decide", 409, json!({ "task": task, "approval": "a", "approved": true })),
        ("delete", 200, json!({ "conversation": conversation })),
    ] {
        good["agent"] = "desk".into();
        assert_eq!(call(name, &good.to_string()).await.0, status, "{name}");
        let mut unfit = good.clone();
        unfit["$serde_json::private::RawValue"] = "1".into();
        assert_eq!(call(name, &unfit.to_string()).await.0, 400, "{name}");
        for body in inputs(CASES, damage::document(vec![good])) {
            call(name, &body).await;
        }
    }
    for name in inputs(CASES, damage::text(vec!["list".into(), "main.js".into()])) {
        call(&name, "{}").await;
        let file = soon(world.http.get(format!("{url}/{name}")).send()).await.expect(&name);
        assert!(!file.status().is_server_error(), "{name}");
    }
}
