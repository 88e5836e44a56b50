//! An A2A client that sends, streams, subscribes and cancels on either replica, and repeats a
//! message until it has been acknowledged.

use partywall_core::task::Stage;
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

use super::{World, breathe, new_marker};
use crate::{
    checker::{Door, Heard},
    support::program::http,
};

struct Client {
    world: World,
    user: &'static str,
    dice: StdRng,
    http: reqwest::Client,
    marker: String,
}

pub(super) async fn converse(world: World, user: &'static str, dice: StdRng) {
    let mut client = Client { world, user, dice, http: http(), marker: String::new() };
    while !client.world.stop.is_raised() {
        client.marker = new_marker(&mut client.dice);
        client.one_task().await;
    }
}

impl Client {
    async fn one_task(&mut self) {
        let context = self
            .dice
            .random_bool(0.5)
            .then(|| format!("{}-{}", self.user, self.dice.random_range(0..2)));
        let parts = [json!({ "text": self.marker })];
        let message = json!({ "messageId": self.marker, "contextId": context, "role": "ROLE_USER", "parts": parts });
        let (method, then) = [
            ("SendMessage", None),
            ("SendStreamingMessage", None),
            ("SendMessage", Some("SubscribeToTask")),
            ("SendMessage", Some("CancelTask")),
        ][self.dice.random_range(0..4)];
        let params =
            json!({ "message": message, "configuration": { "returnImmediately": then.is_some() } });
        let id = loop {
            breathe(&mut self.dice).await;
            if let Some(id) = self.call(method, &params).await {
                break id;
            }
        };
        for method in then.into_iter().chain(["GetTask"]) {
            breathe(&mut self.dice).await;
            self.call(method, &json!({ "id": id })).await;
        }
    }

    /// Notes whatever arrives, however the call ends, and returns the task's id if that did.
    async fn call(&mut self, method: &str, params: &Value) -> Option<String> {
        let url = format!("http://{}/a2a/model", self.world.any_replica(&mut self.dice));
        let request = self.http.post(url).header("x-user", self.user).header("a2a-version", "1.0");
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let (mut response, mut body) = (request.json(&body).send().await.ok()?, Vec::new());
        while let Ok(Some(chunk)) = response.chunk().await {
            body.extend(chunk);
        }

        let mut heard = Heard::new(&self.marker);
        let lines = String::from_utf8_lossy(&body).into_owned();
        let replies = lines
            .lines()
            .filter_map(|line| serde_json::from_str(line.trim_start_matches("data:")).ok());
        replies.for_each(|reply: Value| hear(&mut heard, &reply["result"]));
        assert!(
            method != "GetTask" || !lines.contains("-32001"),
            "{} was acknowledged, then not found",
            params["id"]
        );
        let id = heard.task?.to_string();
        self.world.note(|told| told.add(Door::A2a, heard));
        Some(id)
    }
}

fn hear(heard: &mut Heard, result: &Value) {
    let task = result.get("task").unwrap_or(result);
    let status = task.get("status").unwrap_or(&result["statusUpdate"]["status"]);
    heard.task = heard.task.or_else(|| task["id"].as_str()?.parse().ok());
    if result.get("artifactUpdate").is_some_and(|chunk| chunk["append"] != true) {
        heard.text.clear();
    }
    for artifact in [&task["artifacts"][0], &result["artifactUpdate"]["artifact"]] {
        heard.text += artifact["parts"][0]["text"].as_str().unwrap_or_default();
    }
    heard.ending = heard.ending.or(match status["state"].as_str() {
        Some("TASK_STATE_COMPLETED") => Some(Stage::Completed),
        Some("TASK_STATE_FAILED") => Some(Stage::Failed),
        Some("TASK_STATE_CANCELED") => Some(Stage::Canceled),
        _ => None,
    });
}
