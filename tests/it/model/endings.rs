//! Whatever a turn meets, and whatever the operator then changes, its ending is told as it was and
//! the next plain turn works.

use std::sync::Arc;

use partywall_agent_model::{ModelAgent, Settings};
use partywall_core::{
    content::Part,
    sessions::Sessions,
    task::{State, StopReason, TaskView},
};
use partywall_store_memory::MemoryStore;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{from_value, json};

use super::{
    Chat, DONE, has_failed,
    mcp::Mcp,
    strict::{Api, CONTEXT, Strict},
};
use crate::support::eventually;

const SEEDS: u64 = 12;
const TURNS: usize = 24;
const APIS: [Api; 3] = [Api::Chat, Api::Responses, Api::Messages];

/// An order, how its turn must end (`None` is a failure), its reply, and how many of its calls run.
const PLAYS: [(&str, Option<State>, Option<&str>, usize); 15] = [
    ("call", Some(DONE), None, 1),
    ("long", Some(DONE), None, 0),
    ("cut", Some(State::Completed(StopReason::MaxTokens)), Some("half"), 0),
    ("nightshade", Some(State::Completed(StopReason::Filtered)), Some("First"), 0),
    ("loop", Some(State::Completed(StopReason::MaxRequests)), Some(""), 3),
    ("hang", Some(State::Canceled), Some(""), 0),
    ("empty", None, Some(""), 0),
    ("odd", None, Some("half"), 0),
    ("break", None, Some("half"), 0),
    ("stop", None, Some("half"), 0),
    ("overload", None, Some(""), 0),
    ("stumble", None, Some(""), 1),
    ("corrupt", None, Some(""), 0),
    ("poison", None, Some(""), 0),
    ("huge", None, Some(""), 0),
];

struct Deployment {
    model: Strict,
    /// The second has a tool with an odd schema, and instructions.
    tools: [Mcp; 2],
    store: Arc<MemoryStore>,
}

impl Deployment {
    async fn new() -> Self {
        let tools = [Mcp::offering(&["read"]).await, Mcp::offering(&["read", "union"]).await];
        Self { model: Strict::serve().await, tools, store: Arc::default() }
    }

    /// The same conversation, at a server that has been configured anew.
    async fn configured(&self, api: Api, random: &mut StdRng) -> Chat {
        let mut settings: Settings = from_value(json!({
            "base_url": self.model.base_url,
            "model": (["small", "large"].choose(random)),
            "instructions": (["Be brief.", "Be kind."].choose(random)),
            "context_budget_tokens": ([2_500, 32_000].choose(random)),
            "tools": {"files": {"url": self.tools.choose(random).unwrap().url, "allow": ["*"]}},
            "max_steps": 3,
        }))
        .unwrap();
        settings.api = (api == Api::Responses).then_some(partywall_agent_model::Api::Responses);
        let agent = if api == Api::Messages {
            ModelAgent::anthropic(settings)
        } else {
            ModelAgent::openai(settings)
        };
        let sessions =
            Sessions::builder(self.store.clone()).agent("model", Arc::new(agent.unwrap()));
        Chat::at(&sessions.start(), "alice", "chat").await
    }

    async fn play(&self, chat: &Chat, message: &str) -> TaskView {
        self.model.take_requests();
        if !message.starts_with("hang") {
            return chat.say(message).await;
        }
        let task = chat.begin(vec![Part::text(message)]).await.view.task.id;
        eventually(async || !self.model.take_requests().is_empty()).await;
        chat.caller.cancel(task).await.unwrap().view
    }

    fn calls(&self) -> usize {
        self.tools.iter().map(|server| server.ran().len()).sum()
    }
}

#[tokio::test]
async fn every_ending_is_told_as_it_was_and_the_next_plain_turn_works() {
    for seed in 0..SEEDS {
        let (mut random, deployment) = (StdRng::seed_from_u64(seed), Deployment::new().await);
        let mut api = APIS[usize::try_from(seed).unwrap() % APIS.len()];
        let mut chat = deployment.configured(api, &mut random).await;
        for turn in 0..TURNS {
            let (order, state, reply, calls) = PLAYS.choose(&mut random).unwrap();
            let padding = match *order {
                "long" => CONTEXT / 7,
                "huge" => CONTEXT,
                _ => 0,
            };
            let (message, before) =
                (format!("{order} {turn}{}", "x".repeat(padding)), deployment.calls());
            let view = deployment.play(&chat, &message).await;
            let place = format!("seed {seed}, turn {turn}, {order} at {api:?}: {:?}", view.state());
            assert!(
                state.as_ref().map_or(has_failed(&view), |state| state == view.state()),
                "{place}"
            );
            assert_eq!(
                view.reply(),
                reply.map_or(format!("you said: {message}"), Into::into),
                "{place}"
            );
            assert_eq!(deployment.calls() - before, *calls, "{place}");

            if random.random_ratio(1, 3) {
                api = if random.random_ratio(1, 4) {
                    *APIS.choose(&mut random).unwrap()
                } else {
                    api
                };
                chat = deployment.configured(api, &mut random).await;
            }
            if random.random_ratio(1, 2) {
                let plain = chat.say("walnuts").await;
                assert_eq!(
                    (plain.state(), &*plain.reply()),
                    (&DONE, "you said: walnuts"),
                    "after {place}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_message_that_failed_for_a_passing_reason_stays_and_a_refused_one_goes() {
    for api in APIS {
        let deployment = Deployment::new().await;
        let chat = deployment.configured(api, &mut StdRng::seed_from_u64(0)).await;
        for order in ["first", "overload", "nightshade", "corrupt", "break", "try again"] {
            deployment.play(&chat, order).await;
        }
        let requests = deployment.model.take_requests();
        let has = |word| requests[0].to_string().contains(word);
        assert_eq!(requests.len(), 1, "{api:?}");
        assert_eq!(
            ["first", "overload", "break", "nightshade", "corrupt"].map(has),
            [true, true, true, false, false],
            "{api:?}"
        );
    }
}

#[tokio::test]
async fn a_context_that_is_smaller_than_the_budget_is_learnt_once() {
    let deployment = Deployment::new().await;
    let settings = json!({"base_url": deployment.model.base_url, "model": "m", "tools": {"files": {"url": deployment.tools[1].url}}});
    let chat = Chat::with(ModelAgent::openai(from_value(settings).unwrap()).unwrap()).await;
    for _ in 0..20 {
        assert_eq!(chat.say(&"x".repeat(CONTEXT / 10)).await.state(), &DONE);
    }
    let requests = deployment.model.take_requests();
    assert_eq!(requests.len(), 21);
    assert!(
        requests[0]["messages"][0]["content"].as_str().unwrap().contains("Count from the floor.")
    );
}
