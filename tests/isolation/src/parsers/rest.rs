//! Whatever is posted to A2A's REST routes, they blame the caller and not themselves.

use serde_json::{Value, json};

use super::{damage, doors::new_dialect, robustness::withstands};
use crate::stage::{Store, World};

#[tokio::test]
async fn posted_bodies() {
    let world = World::new(Store::Memory).await;
    let (address, token) = world.guest();
    let url = format!("http://{address}/a2a/desk");
    let post = async |route: &str, body: &[u8]| {
        let request = world.http.post(format!("{url}/{route}")).bearer_auth(token);
        let request = request.header("content-type", "application/json").body(body.to_vec());
        let response = request.header("a2a-version", "1.0").send().await.unwrap();
        let (status, answer) = (response.status(), response.text().await.unwrap());
        assert!(!status.is_server_error(), "{answer}");
        status.is_success().then_some(answer)
    };
    let sending = new_dialect(&url)[0]["params"].take();
    let sent = post("message:send", sending.to_string().as_bytes()).await.unwrap();
    let task = format!("tasks/{}", sent.parse::<Value>().unwrap()["task"]["id"].as_str().unwrap());
    let mut hook = sending["configuration"]["taskPushNotificationConfig"].clone();
    hook["id"] = "h".into();
    for (route, good) in [
        ("message:send".to_owned(), sending.clone()),
        ("message:stream".to_owned(), sending),
        (format!("{task}/pushNotificationConfigs"), hook),
        (format!("{task}:cancel"), json!({ "metadata": { "why": "late" } })),
    ] {
        let accepts = async |body: &[u8]| post(&route, body).await.is_some();
        withstands(&good.to_string(), (80, damage::body(&good)), accepts).await;
    }
}
