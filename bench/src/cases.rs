//! What is measured, and beside whom.

use crate::{
    figures::Figures,
    load::{a2a, acp, chat, hub},
    neighbours::{self, Hostile},
    scale::{crowd, filters, length, report, streams},
    server::{
        Programs,
        Server::{self, *},
        Site,
    },
    wall,
};

pub(crate) struct Case {
    pub(crate) name: &'static str,
    workload: Workload,
    peers: &'static [Server],
}

#[derive(Clone, Copy)]
enum Workload {
    Send,
    Stream,
    Get,
    List { tasks: usize },
    Filters { tasks: usize },
    Chat,
    Post,
    Fanout,
    Tail { envelopes: usize },
    Idle,
    Acp,
    Wall,
    SlowStreams { users: usize },
    Crowd { owners: usize },
    Reply { bytes: usize },
    Session { turns: usize },
    Neighbour(Hostile),
    IdleWatchers,
    Report,
}

pub(crate) const ALL: &[Case] = &[
    case("send", Workload::Send, &[RustSdk, JsSdk, PythonPostgres]),
    case("stream", Workload::Stream, &[RustSdk]),
    case("get", Workload::Get, &[RustSdk]),
    case("list-1k", Workload::List { tasks: 1000 }, &[RustSdk]),
    case("list-10k", Workload::List { tasks: 10_000 }, &[RustSdk]),
    case("chat", Workload::Chat, &[Litellm]),
    case("post", Workload::Post, &[Ag2Hub]),
    case("fanout", Workload::Fanout, &[Ag2Hub]),
    case("tail-1k", Workload::Tail { envelopes: 1000 }, &[Ag2Hub]),
    case("tail-10k", Workload::Tail { envelopes: 10_000 }, &[Ag2Hub]),
    case("idle", Workload::Idle, &[Ag2Hub]),
    case("acp", Workload::Acp, &[Ag2Acp]),
    case("wall", Workload::Wall, &[]),
    case("scale-users-500", Workload::SlowStreams { users: 500 }, &[]),
    case("scale-users-5k", Workload::SlowStreams { users: 5000 }, &[]),
    case("scale-reply-1mb", Workload::Reply { bytes: 1_000_000 }, &[]),
    case("scale-reply-10mb", Workload::Reply { bytes: 10_000_000 }, &[]),
    case("scale-turns-250", Workload::Session { turns: 250 }, &[]),
    case("scale-turns-1k", Workload::Session { turns: 1000 }, &[]),
    case("scale-lists-1k", Workload::Filters { tasks: 1000 }, &[]),
    case("scale-lists-100k", Workload::Filters { tasks: 100_000 }, &[]),
    case("scale-tasks-10k", Workload::Crowd { owners: 100 }, &[]),
    case("scale-tasks-1m", Workload::Crowd { owners: 10_000 }, &[]),
    case("scale-usage", Workload::Report, &[]),
    case("neighbours-hang-ups", Workload::Neighbour(Hostile::AbandonedLists), &[]),
    case("neighbours-patterns", Workload::Neighbour(Hostile::Patterns), &[]),
    case("neighbours-dense-a2a", Workload::Neighbour(Hostile::DenseMessages), &[]),
    case("neighbours-dense-acp", Workload::Neighbour(Hostile::DenseInitialize), &[]),
    case("neighbours-dense-model", Workload::Neighbour(Hostile::DenseModelEvents), &[]),
    case("neighbours-pages", Workload::Neighbour(Hostile::LargePages), &[]),
    case("neighbours-webhooks", Workload::Neighbour(Hostile::SilentWebhooks), &[]),
    case("neighbours-inbox", Workload::Neighbour(Hostile::FullInbox), &[]),
    case("neighbours-hoard", Workload::Neighbour(Hostile::Hoard), &[]),
    case("neighbours-consoles", Workload::Neighbour(Hostile::Consoles), &[]),
    case("neighbours-idle", Workload::IdleWatchers, &[]),
];

const fn case(name: &'static str, workload: Workload, peers: &'static [Server]) -> Case {
    Case { name, workload, peers }
}

impl Case {
    pub(crate) fn is_slow(&self) -> bool {
        ["scale-", "neighbours-"].iter().any(|start| self.name.starts_with(start))
    }

    pub(crate) fn servers(&self) -> impl Iterator<Item = Server> {
        let stores: &[Server] = match self.workload {
            Workload::Idle | Workload::Wall => &[Memory],
            Workload::Acp => &[Sqlite],
            Workload::Chat => &[Postgres],
            Workload::Neighbour(_)
            | Workload::IdleWatchers
            | Workload::Report
            | Workload::Filters { .. } => &[Sqlite, Postgres],
            _ => &[Memory, Sqlite, Postgres],
        };
        self.peers.iter().chain(stores).copied()
    }

    pub(crate) async fn measure(
        &self,
        server: Server,
        programs: &Programs,
    ) -> anyhow::Result<Figures> {
        let site = &Site::new(server, programs).await?;
        match self.workload {
            Workload::Send => a2a::send(site).await,
            Workload::Stream => a2a::stream(site).await,
            Workload::Get => a2a::get(site).await,
            Workload::List { tasks } => a2a::list(site, tasks).await,
            Workload::Filters { tasks } => filters::lists(site, tasks).await,
            Workload::Chat => chat::replies(site).await,
            Workload::Post => hub::post(site).await,
            Workload::Fanout => hub::fanout(site).await,
            Workload::Tail { envelopes } => hub::tail(site, envelopes).await,
            Workload::Idle => hub::idle(site).await,
            Workload::Acp => acp::prompt(site).await,
            Workload::Wall => wall::cost(&programs.partywall).await,
            Workload::SlowStreams { users } => streams::slow(site, users).await,
            Workload::Crowd { owners } => crowd::crowd(site, owners).await,
            Workload::Reply { bytes } => length::reply(site, bytes).await,
            Workload::Session { turns } => length::session(site, turns).await,
            Workload::Neighbour(load) => neighbours::beside(site, load).await,
            Workload::Report => report::usage(site).await,
            Workload::IdleWatchers => neighbours::idle(site).await,
        }
    }
}
