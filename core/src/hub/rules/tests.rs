//! The rules, stepped by hand through one channel.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, from_value, json};
use uuid::Uuid;

use super::{
    Stamp,
    change::{Action, Change, Facts, NoStep},
    channel::ChannelRecord,
    member::{Member, Tally},
    opening::Proposal,
    workflow::equal_in_python,
};
use crate::{
    ambient::Timestamp,
    hub::{
        AgentId, ChannelId, ChannelType, EndpointId, Envelope, ErrorCode, HubError, NewChannel,
        Time, event,
    },
    principal::Principal,
};

fn agent(seat: u8) -> AgentId {
    Uuid::from_u128(u128::from(seat) + 1).into()
}

struct Table {
    channel: Option<ChannelRecord>,
    members: Vec<Member>,
    log: Vec<Arc<Envelope>>,
    now_s: i64,
}

impl Table {
    fn invite(kind: ChannelType, seats: u8, knobs: Value) -> Result<Self, HubError> {
        let member = |seat| Member {
            id: agent(seat),
            name: format!("agent{seat}").parse().unwrap(),
            owner: Principal::local(),
            rule: Arc::default(),
            endpoint: Some(EndpointId::default()),
            tally: Tally::default(),
        };
        let members = (0..seats).map(member).collect();
        let mut table = Self { channel: None, members, log: Vec::new(), now_s: 1000 };
        let mut request = NewChannel::new(kind, agent(0), Vec::from_iter((1..seats).map(agent)));
        request.knobs = from_value(knobs).unwrap();
        table.act(Action::Open(Proposal::new(request, Duration::from_secs(60))?.into()))?;
        Ok(table)
    }

    fn open(kind: ChannelType, seats: u8, knobs: Value) -> Self {
        let mut table = Self::invite(kind, seats, knobs).unwrap();
        (1..seats).for_each(|seat| table.post(seat, event::INVITE_ACK, json!({})).unwrap());
        table
    }

    fn act(&mut self, action: Action) -> Result<(), HubError> {
        let stamp = Stamp { now: Time(Timestamp::from_micros(self.now_s * 1_000_000)), random: 7 };
        let facts = Facts {
            channel: self.channel.clone(),
            members: self.members.clone(),
            ..Facts::default()
        };
        let change =
            Change { channel: ChannelId::default(), action, stamp, answers: Arc::default() };
        let step = change.decide(facts).map_err(|why| match why {
            NoStep::Refused(refusal) => refusal,
            NoStep::Unscreened(question) => panic!("{question:?}"),
        })?;
        self.log.extend(step.entries.into_iter().map(|entry| entry.logged.envelope));
        (self.channel, self.members) = (Some(step.channel), step.members);
        Ok(())
    }

    fn post(&mut self, seat: u8, event_type: &str, data: Value) -> Result<(), HubError> {
        let envelope =
            Envelope::new(ChannelId::default(), agent(seat), event_type, from_value(data).unwrap());
        self.act(Action::Post(envelope.into(), EndpointId::default()))
    }

    /// The close reason after a sweep this many seconds later.
    fn wait(&mut self, seconds: i64) -> &str {
        self.now_s += seconds;
        self.act(Action::MeetDeadline).unwrap();
        &self.channel.as_ref().unwrap().course.close_reason
    }

    fn speaker(&self) -> Option<AgentId> {
        self.channel.as_ref().unwrap().speaker()
    }
}

fn call(name: &str, args: Value) -> Value {
    json!({"name": name, "args": args})
}

fn graph(mut graph: Value) -> Value {
    graph["initial_speaker"] = json!(agent(0));
    json!({ "graph": graph })
}

#[test]
fn ids_sort_in_log_order_when_the_clock_goes_back() {
    let mut table = Table::open(ChannelType::Conversation, 2, json!({}));
    table.now_s -= 500;
    (0..3).for_each(|_| table.post(0, event::TEXT, json!({})).unwrap());
    assert_eq!(table.log.len(), 6);
    assert!(table.log.is_sorted_by(|a, b| a.envelope_id < b.envelope_id));
}

#[test]
fn a_consultation_closes_when_an_expectation_is_missed() {
    let mut unaccepted = Table::invite(ChannelType::Consulting, 2, json!({})).unwrap();
    assert_eq!(unaccepted.wait(29), "");
    assert_eq!(unaccepted.wait(1), "expectation_violated:acks_within");

    let mut unanswered = Table::open(ChannelType::Consulting, 2, json!({}));
    assert_eq!(unanswered.wait(700), "");
    unanswered.post(0, event::TEXT, json!({})).unwrap();
    assert_eq!(unanswered.wait(599), "");
    assert_eq!(unanswered.wait(1), "expectation_violated:reply_within");
    unanswered.wait(10_000);
    assert_eq!(unanswered.log.iter().filter(|e| e.event_type == event::CLOSED).count(), 1);
    assert_eq!(unanswered.log.last().unwrap().event_type, event::CLOSED);
}

#[test]
fn silence_falls_due_once_and_closes_nothing() {
    let mut table = Table::open(ChannelType::Conversation, 2, json!({}));
    let due_s =
        |table: &Table| table.channel.as_ref().unwrap().due_at().unwrap().as_micros() / 1_000_000;
    table.wait(60);
    assert_eq!(due_s(&table), 1000 + 3600);
    assert_eq!(table.wait(3600), "");
    assert_eq!(due_s(&table), 1000 + 7200);
    assert_eq!(table.wait(3600), "ttl_expired");
}

#[test]
fn a_bucket_refills_evenly_up_to_its_burst() {
    let mut table = Table::open(ChannelType::Conversation, 2, json!({}));
    table.members[0].replace_rule(
        from_value(json!({"limits": {"rate": {"per_minute": 6, "burst": 2}}})).unwrap(),
    );
    for (pause, accepted) in [(0, 2), (9, 0), (1, 1), (600, 2)] {
        table.now_s += pause;
        (0..accepted).for_each(|_| table.post(0, event::TEXT, json!({})).unwrap());
        assert_eq!(
            table.post(0, event::TEXT, json!({})).unwrap_err().code(),
            ErrorCode::RateLimited
        );
    }
}

#[test]
fn a_workflow_tries_low_priorities_first_and_ties_in_order() {
    let when = call("context_equals", json!({"key": "go", "value": 1}));
    let to = |seat, priority| json!({"when": when, "then": call("agent", json!({"agent_id": agent(seat)})), "priority": priority});
    let knobs = graph(
        json!({"transitions": [to(1, 5), to(2, 0), to(3, 0)], "default_target": {"name": "stay"}}),
    );
    let mut table = Table::open(ChannelType::Workflow, 4, knobs);
    table.post(0, event::TEXT, json!({})).unwrap();
    assert_eq!(table.speaker(), Some(agent(0)));
    let change = json!({"context_updates": {"delete": ["go"], "set": {"go": true}}});
    table.post(0, event::PACKET, change).unwrap();
    assert_eq!(table.speaker(), Some(agent(2)));
    table.post(2, event::PACKET, json!({"routing": {"kind": "finish", "reason": ""}})).unwrap();
    assert_eq!(table.wait(0), "finished");
}

#[test]
fn a_graph_that_a_client_could_not_replay_is_refused() {
    let with = |when, then| graph(json!({"transitions": [{"when": when, "then": then}]}));
    let (always, stay) = (call("always", json!({})), call("stay", Value::Null));
    assert!(Table::invite(ChannelType::Workflow, 2, with(always.clone(), stay.clone())).is_ok());
    for knobs in [
        json!({}),
        json!({"graph": {"initial_speaker": agent(5)}}),
        json!({"graph": {"initial_speaker": agent(0)}, "context_vars": null}),
        graph(json!({"transitions": [[always, stay]]})),
        graph(json!({"transitions": [{"when": always, "then": stay, "priority": null}]})),
        graph(json!({"max_turns": "3"})),
        with(call("always", json!({"extra": 1})), stay.clone()),
        with(call("context_equals", json!({"key": "k"})), stay.clone()),
        with(always.clone(), call("terminate", json!({"why": "x"}))),
    ] {
        let refusal = Table::invite(ChannelType::Workflow, 2, knobs.clone()).err();
        assert_eq!(refusal.map(|error| error.code()), Some(ErrorCode::ProtocolError), "{knobs}");
    }
}

#[test]
fn values_compare_as_in_python() {
    for (a, b, equal) in [
        (json!(1), json!(1.0), true),
        (json!({"a": [true], "b": -0.0}), json!({"b": false, "a": [1]}), true),
        (json!(0), Value::Null, false),
        (json!("1"), json!(1), false),
        (json!([1]), json!([1, 1]), false),
        (json!(9_007_199_254_740_993_u64), json!(9_007_199_254_740_992.0), false),
    ] {
        assert_eq!((equal_in_python(&a, &b), equal_in_python(&b, &a)), (equal, equal), "{a} {b}");
    }
}
