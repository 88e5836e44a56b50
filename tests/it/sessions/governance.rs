//! Budgets, usage, groups and suspension, across replicas and restarts.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use partywall_core::{
    BoxError,
    agent::{Agent, Turn, Usage},
    async_trait,
    audit::Deed,
    identity::{Audience, AuthError, Credential, Gate},
    sessions::{Governance, Operator},
    store::{Days, Grouping, Selection},
    usage::{Budget, Limit, Period},
};
use serde_json::{Value, from_value, json};
use tokio::sync::Semaphore;

use super::*;
use crate::support::people::{gate, principal};

on_every_store!(
    a_turn_waits_for_reservations_and_fails_once_the_budget_is_spent,
    tokens_count_however_their_turn_ends,
    an_actor_with_no_groups_goes_by_hers,
    a_turn_is_taken_up_with_the_groups_last_seen,
    a_suspension_reaches_every_replica_and_a_later_one,
    erasing_her_leaves_her_records_under_another_name,
    her_conversations_outlast_their_agent,
);

struct Governed {
    replica: Replica,
    gate: Gate,
}

fn only(given: Value) -> Audience {
    Audience::Only(vec![from_value(given).unwrap()])
}

fn all() -> Selection {
    Selection { limit: 100, ..Selection::default() }
}

impl Governed {
    /// Those in `trial` have 1,000 tokens, and the agent is not for those in no group unless they are actors.
    async fn start(storage: &Storage) -> Self {
        let (gate, agent, mut profile) = (gate(), Puppet::resuming(true), Profile::from("puppet"));
        let matches = json!([{ "group": "staff" }, { "group": "trial" }, { "actor": "bot" }]);
        profile.access = Audience::Only(from_value(matches).unwrap());
        let mut governance = Governance::default();
        governance.operators = only(json!({ "subject": "olga" }));
        governance.budgets = vec![Budget::new(
            only(json!({ "group": "trial" })),
            Period::Month,
            Limit::Tokens(1000),
        )];
        let builder = Sessions::builder(storage.open().await.sessions())
            .gate(gate.clone())
            .governance(governance);
        Self {
            replica: Replica { sessions: builder.agent(profile, agent.clone()).start(), agent },
            gate,
        }
    }

    async fn caller(&self, who: &str) -> Caller {
        let scope = self.gate.admit(Credential::bearer(who)).await.unwrap();
        self.replica.sessions.caller(&scope, "puppet").unwrap()
    }

    async fn begin(&self, who: &str) -> Accepted {
        self.caller(who).await.submit(saying("hello").in_context(None)).await.unwrap()
    }

    async fn operator(&self) -> Operator {
        self.replica.sessions.operator(&scope("olga").await).unwrap()
    }

    async fn usage(&self, by: Grouping) -> BTreeMap<String, [u64; 3]> {
        let sums = self.operator().await.usage(by, Days::default()).await.unwrap().into_iter();
        sums.map(|(key, it)| (key, [it.turns, it.input_tokens, it.output_tokens])).collect()
    }

    async fn spend(&self, tokens: u64) {
        let turn = self.replica.agent.turn().await;
        turn.emit(Output::Usage(Usage::new(tokens - 1, 1))).unwrap();
        turn.reply("done");
    }
}

/// Makes one request to a model for each turn, which uses what its message says.
struct Requesting(Semaphore);

#[async_trait]
impl Agent for Requesting {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        let charge = turn.reserve(1).await?;
        turn.say("begun")?;
        turn.flush().await?;
        self.0.acquire().await?.forget();
        charge.report(Usage::new(1, turn.message().text().parse::<u64>()? - 1));
        charge.settle(true).await;
        Ok(Ending::DONE)
    }

    fn reserves(&self) -> bool {
        true
    }
}

async fn a_turn_waits_for_reservations_and_fails_once_the_budget_is_spent(storage: &Storage) {
    let (model, mut alice) = (Arc::new(Requesting(Semaphore::new(0))), Vec::new());
    let servers = [Governed::start(storage).await, Governed::start(storage).await];
    // A turn that is charged as a whole may wait for the others, so it holds none of them back.
    let _waiting =
        (servers[0].begin("alice in trial").await, servers[0].replica.agent.turn().await);
    for server in &servers {
        server
            .replica
            .sessions
            .replace_agents([("puppet".into(), model.clone() as Arc<dyn Agent>)]);
        alice.push(server.caller("alice in trial").await);
    }
    let mut tasks = Vec::new();
    for caller in alice.iter().cycle().take(6) {
        tasks.push(caller.submit(saying("400").in_context(None)).await.unwrap().view.task.id);
    }
    let count = async |is_counted: fn(&TaskView) -> bool| {
        let views = join_all(tasks.iter().map(|id| alice[0].task(*id))).await;
        views.iter().filter(|view| is_counted(view.as_ref().unwrap())).count()
    };
    eventually(async || count(|view| !view.reply().is_empty()).await == 1).await;
    assert_eq!(count(|view| view.state().has_ended()).await, 0);
    model.0.add_permits(6);
    eventually(async || count(|view| view.state().has_ended()).await == 6).await;
    assert_eq!(count(|view| *view.state() == DONE).await, 3);
    assert_eq!(
        count(|view| *view.state() != DONE && failure(view) == FailureCode::OverBudget).await,
        3
    );
    assert_eq!(servers[0].usage(Grouping::Subject).await["alice"], [7, 3, 1197]);
}

async fn tokens_count_however_their_turn_ends(storage: &Storage) {
    let server = Governed::start(storage).await;
    for (who, how) in [("alice", "fails"), ("bob", "is cancelled"), ("carol", "is deleted")] {
        let token = format!("{who} in staff");
        let (caller, task) = (server.caller(&token).await, server.begin(&token).await.view.task);
        let turn = server.replica.agent.turn().await;
        turn.say("x".repeat(300)).unwrap();
        match how {
            "fails" => turn.end_by(|| Err("told to".into())),
            "is cancelled" => assert!(!caller.cancel(task.id).await.unwrap().too_late),
            _ => assert!(caller.delete_session(&task.context_id).await.unwrap()),
        }
        eventually(async || server.usage(Grouping::Subject).await[who] == [1, 2, 100]).await;
    }
    assert_eq!(server.usage(Grouping::Group).await["staff"], [3, 6, 300]);
}

async fn an_actor_with_no_groups_goes_by_hers(storage: &Storage) {
    let (east, west) = (Governed::start(storage).await, Governed::start(storage).await);
    let hers = east.begin("alice in trial").await;
    east.spend(1000).await;
    settled(hers).await;
    assert_eq!(failure(&settled(west.begin("bot for alice").await).await), FailureCode::OverBudget);
    let his = west.begin("bot for bob").await;
    west.spend(5000).await;
    assert_eq!(settled(his).await.state(), &DONE);
}

async fn a_turn_is_taken_up_with_the_groups_last_seen(storage: &Storage) {
    let first = Governed::start(storage).await;
    let (hers, his) = (
        first.begin("alice in staff").await.view.task.id,
        first.begin("bob in staff").await.view.task.id,
    );
    let _running = [first.replica.agent.turn().await, first.replica.agent.turn().await];
    let alice = first.caller("alice in staff").await;
    for who in ["alice in alumni", "bot for bob in bots"] {
        first.gate.admit(Credential::bearer(who)).await.unwrap();
    }
    first.replica.sessions.drain(Duration::ZERO).await;

    let second = Governed::start(storage).await;
    assert_eq!(second.replica.agent.turn().await.task(), his);
    eventually(async || state(&alice, hers).await.has_ended()).await;
    assert_eq!(failure(&alice.task(hers).await.unwrap()), FailureCode::Forbidden);
}

async fn a_suspension_reaches_every_replica_and_a_later_one(storage: &Storage) {
    let (east, west) = (Governed::start(storage).await, Governed::start(storage).await);
    let (connected, task) =
        (west.caller("bot for alice").await, west.begin("bot for alice").await.view.task.id);
    let turn = west.replica.agent.turn().await;
    east.operator().await.suspend("alice".parse().unwrap()).await.unwrap();
    soon(async { tokio::join!(connected.scope().suspended(), turn.stopped().raised()) }).await;

    let later = Governed::start(storage).await;
    let refusal = async |who| later.gate.admit(Credential::bearer(who)).await.err();
    assert_eq!(
        [refusal("alice").await, refusal("alice@globex").await],
        [Some(AuthError::Suspended), None]
    );
    east.operator().await.reinstate("alice".parse().unwrap()).await.unwrap();
    eventually(async || refusal("alice").await.is_none()).await;
    let status = later.caller("alice in staff").await.task(task).await.unwrap().task.status;
    assert!(
        status.state == State::Canceled
            && status.remark().is_some_and(|it| it.contains("operator"))
    );
}

async fn erasing_her_leaves_her_records_under_another_name(storage: &Storage) {
    let server = Governed::start(storage).await;
    for who in ["alice in staff", "bob in staff"] {
        let accepted = server.begin(who).await;
        server.spend(10).await;
        let task = settled(accepted).await.task;
        server.caller(who).await.delete_session(&task.context_id).await.unwrap();
    }
    server.replica.sessions.erase(&principal("alice")).await.unwrap();

    let (usage, audit) = (
        server.usage(Grouping::Subject).await,
        server.operator().await.audit(all()).await.unwrap(),
    );
    let [erasure, his, hers] = &audit.items[..] else { panic!("{audit:?}") };
    assert!(!format!("{usage:?} {audit:?}").contains("alice"));
    assert_eq!(
        (&erasure.deed, &erasure.owner, &hers.by),
        (&Deed::Erase, &hers.owner, &Some(hers.owner.clone()))
    );
    assert_eq!(
        [usage[hers.owner.subject().as_str()], usage[his.owner.subject().as_str()]],
        [[1, 9, 1]; 2]
    );
    assert_eq!(his.owner, principal("bob"));
}

async fn her_conversations_outlast_their_agent(storage: &Storage) {
    let Replica { sessions, .. } = Replica::start(storage).await;
    let opened = sessions
        .caller(&scope("bot for alice").await, "puppet")
        .unwrap()
        .open_session("/")
        .await
        .unwrap();
    sessions.replace_agents([]);
    for (who, count) in [("alice", 1), ("bot for alice", 1), ("billing for alice", 0), ("bob", 0)] {
        assert_eq!(sessions.past_callers(&scope(who).await).await.unwrap().len(), count, "{who}");
    }
    let alice = sessions.past_caller(&scope("alice").await, "puppet").await.unwrap().unwrap();
    assert!(!alice.has_access() && alice.submit(saying("more")).await.is_err());
    assert!(alice.delete_session(&opened.context_id).await.unwrap());
}
