//! Rolling restarts behind the shipped proxy, under long turns with tools.

use std::{env, time::Duration};

use futures_util::future::join_all;
use partywall_core::Signal as Flag;
use reqwest::{Client, Response};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use crate::{
    proxy::{Proxy, free_address},
    support::{
        eventually,
        program::{Home, Server, http, message},
        stores::Storage,
    },
    worker::{STEPS, Worker, whole_reply},
};

const COMPLETED: &str = "TASK_STATE_COMPLETED";

/// In a soak a turn takes two minutes, and otherwise six seconds.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Postgres and nginx: run `cargo xtask test-matrix`"]
async fn no_request_fails_every_turn_completes_and_no_tool_runs_twice() {
    let minutes = env::var("SOAK_MINUTES").ok().map(|it| it.parse::<u64>().unwrap());
    let (pace, drain_s) =
        minutes.map_or((Duration::from_millis(250), 3), |_| (Duration::from_secs(5), 25));
    let (storage, worker) = (Storage::postgres().await, Worker::start(pace).await);
    let home = Home::configured(&format!(
        "auth.policy = 'header'
         server.drain_s = {drain_s}
         store = {{ url = '{}', lease_ttl_s = 600 }}
         agents.echo.kind = 'echo'
         [agents.model]
         kind = 'openai'
         base_url = '{1}'
         model = 'm'
         tools.worker = {{ url = '{1}/mcp', allow = ['*'] }}",
        storage.url(),
        worker.url,
    ));
    let addresses = [free_address(), free_address()];
    let mut replicas = join_all(addresses.iter().map(|address| serve(&home, address))).await;
    let (proxy, done) = (Proxy::start(&addresses).await, Flag::new());
    let user = |name| User { http: http(), url: &proxy.url, name, done: &done };

    let deploy = async {
        let (end, mut restarts) =
            (Instant::now() + Duration::from_secs(60 * minutes.unwrap_or(0)), 0);
        while restarts == 0 || Instant::now() < end {
            let calls_so_far = worker.calls.lock().unwrap().len();
            eventually(async || worker.calls.lock().unwrap().len() > calls_so_far).await;
            for (replica, address) in replicas.iter_mut().zip(&addresses) {
                replica.signal(Signal::TERM);
                assert!(replica.exit_within(Duration::from_secs(drain_s + 10)).await.success());
                *replica = serve(&home, address).await;
                restarts += 1;
            }
            if Instant::now() < end {
                sleep(pace * 2 * u32::try_from(STEPS).unwrap()).await;
            }
        }
        done.raise();
        restarts
    };
    let waiting = join_all(["ana", "ben", "cy"].map(|name| user(name).repeat(User::wait_for_turn)));
    let streaming = join_all(["di", "eve", "fay"].map(|name| user(name).repeat(User::stream_turn)));
    let (restarts, waited, streamed, echoed) =
        tokio::join!(deploy, waiting, streaming, user("gus").repeat(User::echo));

    let (turns, calls) =
        (waited.iter().chain(&streamed).sum::<usize>(), worker.calls.lock().unwrap().clone());
    println!(
        "{restarts} restarts, {turns} long turns with {} calls, and {echoed} short turns",
        calls.len()
    );
    assert_eq!((calls.len(), calls.values().max()), (turns * (STEPS - 1), Some(&1)));
    drop(replicas);
    storage.remove().await;
}

async fn serve(home: &Home, address: &str) -> Server {
    let server = home.launch(&mut home.partywall(&["serve", "--listen", address])).await;
    eventually(async || server.status("/readyz").await == Some(200)).await;
    server
}

/// She repeats no request, so any that fails is seen.
struct User<'a> {
    http: Client,
    url: &'a str,
    name: &'static str,
    done: &'a Flag,
}

impl User<'_> {
    async fn repeat(self, turn: impl AsyncFn(&Self, &str)) -> usize {
        let mut turns = 0;
        while !self.done.is_raised() {
            turn(&self, &Uuid::new_v4().to_string()).await;
            turns += 1;
        }
        turns
    }

    async fn call(&self, agent: &str, method: &str, params: Value, last_event: &str) -> Response {
        let request =
            self.http.post(format!("{}/a2a/{agent}", self.url)).header("x-user", self.name);
        let request = request.header("a2a-version", "1.0").header("last-event-id", last_event);
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let response = request.json(&body).send().await.unwrap();
        assert_eq!(response.status(), 200, "{method}: {}", response.text().await.unwrap());
        response
    }

    async fn reply(&self, agent: &str, text: &str) -> Value {
        let answer: Value =
            self.call(agent, "SendMessage", message(text), "").await.json().await.unwrap();
        assert_eq!(answer["result"]["task"]["status"]["state"], COMPLETED, "{answer}");
        answer["result"]["task"]["artifacts"][0]["parts"][0]["text"].clone()
    }

    async fn echo(&self, marker: &str) {
        assert_eq!(self.reply("echo", marker).await, marker);
        sleep(Duration::from_millis(20)).await;
    }

    async fn wait_for_turn(&self, marker: &str) {
        assert_eq!(self.reply("model", marker).await, whole_reply(marker));
    }

    /// A stream ends with its replica, and says so. She resumes it from its last event.
    async fn stream_turn(&self, marker: &str) {
        let mut response = self.call("model", "SendStreamingMessage", message(marker), "").await;
        let (mut id, mut last_event, mut reply) = (Value::Null, String::new(), String::new());
        loop {
            let mut last = Value::Null;
            for line in response.text().await.unwrap().lines() {
                last_event = line.strip_prefix("id: ").map_or(last_event, Into::into);
                let Some(data) = line.strip_prefix("data: ") else { continue };
                last = data.parse().unwrap();
                let (task, chunk) = (&last["result"]["task"], &last["result"]["artifactUpdate"]);
                if task.is_object() || (chunk.is_object() && chunk["append"] != true) {
                    reply.clear();
                }
                id = task.get("id").cloned().unwrap_or(id);
                for artifact in [&task["artifacts"][0], &chunk["artifact"]] {
                    reply += artifact["parts"][0]["text"].as_str().unwrap_or_default();
                }
            }
            if [&last["result"]["statusUpdate"], &last["result"]["task"]]
                .iter()
                .any(|it| it["status"]["state"] == COMPLETED)
            {
                return assert_eq!(reply, whole_reply(marker));
            }
            assert!(last["error"].to_string().contains("goes on"), "{last}");
            response =
                self.call("model", "SubscribeToTask", json!({ "id": id }), &last_event).await;
        }
    }
}
