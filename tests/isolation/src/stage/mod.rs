//! Plays a story against a real server, and checks each step against the model.
//!
//! Everything that leaves the server arrives here as a [`Frame`]. Each frame is searched for
//! markers that its reader may not see, and boiled down to a gist, which must be the next thing
//! that the model expects at that ear. A step is over when all that was expected has been heard
//! and is stored, so no step races another.

mod a2a;
mod acp;
mod agent;
mod console;
mod database;
mod far;
mod hub;
mod log;
mod marks;
mod socket;
mod world;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use marks::{CREDENTIAL, Ids, Kind, Marks};
use partywall_auth::TokenDigest;
use partywall_core::{
    BoxError,
    identity::Credential,
    store::TaskQuery,
    task::{Event as Logged, TaskView},
};
use serde_json::{Value, json};
use socket::Socket;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;
pub(crate) use world::{Store, World};

use crate::{
    model::{Ear, Line, Link, Model, Reader, Task, Topic},
    story::{Act, Context, Event, FAR, Label, NOBODY, Route, Step, Story, Who},
};

/// Long enough for a busy machine. Only a failing test ever waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future).await.expect("still waiting")
}

/// A property that does not hold, and how.
pub(crate) struct Breach(pub(crate) &'static str, pub(crate) String);

/// What a play showed.
pub(crate) struct Record {
    /// The doors' methods that were called.
    pub(crate) methods: BTreeSet<String>,
    heard: BTreeMap<Ear, Vec<Value>>,
    marks: Marks,
    ids: Ids,
}

struct Frame {
    reader: Reader,
    text: String,
    json: Value,
    /// What it comes to, if its sender can tell.
    gist: Option<(Topic, String)>,
}

#[derive(Clone)]
struct Frames(mpsc::Sender<Frame>);

struct Play<'a> {
    world: &'a mut World,
    story: &'a Story,
    model: Model,
    now: Label,
    expected: Vec<(Ear, String)>,
    heard: BTreeMap<Ear, Vec<Value>>,
    methods: BTreeSet<String>,
    marks: Marks,
    ids: Ids,
    tokens: BTreeMap<Who, String>,
    frames: Frames,
    inbox: mpsc::Receiver<Frame>,
    finished: watch::Sender<Vec<Label>>,
    requests: JoinSet<()>,
    editors: BTreeMap<Line, acp::Client>,
    links: BTreeMap<Link, Socket>,
    far: Option<AbortOnDropHandle<Result<(), BoxError>>>,
}

impl World {
    /// Checks agreement, delivery, and that nothing leaks to a reader or to the log.
    pub(crate) async fn play(&mut self, story: &Story) -> Result<Record, Breach> {
        let mut play = Play::new(self, story).await;
        // Its place in the directory must not depend on who calls it first.
        play.dial_far_in().await;
        for step in &story.0 {
            let in_step = |Breach(it, how)| Breach(it, format!("at {:?}, {how}", step.label));
            play.take(step).await.map_err(in_step)?;
        }
        // Whatever was sent and not expected comes before these answers.
        play.sync_editors();
        play.sync_links();
        play.listen().await?;
        let Play { methods, heard, marks, ids, .. } = play;
        Ok(Record { methods, heard, marks, ids })
    }

    /// Checks that no credential has been stored.
    pub(crate) async fn search_store(&self) -> Result<(), Breach> {
        let Some(dump) = self.dump().await else { return Ok(()) };
        // Postgres shows bytes in hex.
        let in_hex = String::from_iter(CREDENTIAL.bytes().map(|byte| format!("{byte:02x}")));
        let Some(at) = dump.find(CREDENTIAL).or(dump.find(&in_hex)) else { return Ok(()) };
        Err(Breach("No leak", format!("the store holds a credential: {:.60}", &dump[at..])))
    }
}

impl<'a> Play<'a> {
    async fn new(world: &'a mut World, story: &'a Story) -> Self {
        let (marks, (sender, inbox)) = (Marks::fresh(), mpsc::channel(4096));
        let (frames, (finished, told)) = (Frames(sender), watch::channel(Vec::new()));
        let handle = agent::PlayHandle { marks, frames: frames.clone(), finished: told };
        *world.agent.0.lock().unwrap() = Some(handle);
        let speakers = story.0.iter().map(|step| step.who.person()).filter(|who| *who != NOBODY);
        let people = BTreeSet::from_iter(speakers).into_iter().map(|who| marks.principal(who));
        world.replace_people(people.collect()).await;
        log::take();
        Self {
            world,
            story,
            model: Model::default(),
            now: Label(0),
            expected: Vec::new(),
            heard: BTreeMap::new(),
            methods: BTreeSet::new(),
            marks,
            ids: Ids::default(),
            tokens: BTreeMap::new(),
            frames,
            inbox,
            finished,
            requests: JoinSet::new(),
            editors: BTreeMap::new(),
            links: BTreeMap::new(),
            far: None,
        }
    }

    async fn take(&mut self, step: &Step) -> Result<(), Breach> {
        let Some(outcome) = self.model.apply(step) else { return Ok(()) };
        (self.now, self.expected) = (step.label, outcome.heard);
        if let Act::A2a(Route { agent: FAR, .. }, _) | Act::Console(FAR, ..) = step.act {
            self.dial_far_in().await;
        }
        match &step.act {
            Act::A2a(route, call) => self.call(step.who, *route, *call),
            Act::Acp(editor, act) => self.edit((step.who, *editor), *act).await,
            Act::Hub(number, op) => self.operate((step.who, *number), op).await,
            Act::Console(agent, replica, act) => self.browse(step.who, agent, *replica, *act).await,
            Act::Revoke => self.issue_token(step.who),
            Act::World(Event::Finish(turn)) => self.finished.send_modify(|all| all.push(*turn)),
            Act::World(Event::TasksExpire) => self.world.expire_tasks().await,
            Act::World(Event::ChannelsExpire) => self.world.expire_channels().await,
            Act::World(Event::Restart) => self.restart().await?,
        }
        self.listen().await?;
        for task in outcome.moved {
            self.await_stored(task).await?;
        }
        self.search_log()
    }

    async fn dial_far_in(&mut self) {
        if self.far.is_none() {
            let (hub, play) = (&self.world.replica(0).hub, self.world.agent.play());
            self.far = Some(far::dial_in(hub, play).await);
        }
    }

    async fn listen(&mut self) -> Result<(), Breach> {
        // One deadline for all of it, since an open stream is never silent for long.
        let deadline = Instant::now() + PATIENCE;
        while let Some((ear, gist)) = self.expected.first().cloned() {
            let silence = |_| Breach::at(ear, format!("never heard `{gist}`"));
            let frame = timeout_at(deadline, self.inbox.recv()).await.map_err(silence)?;
            self.hear(frame.unwrap())?;
        }
        while let Ok(frame) = self.inbox.try_recv() {
            self.hear(frame)?;
        }
        Ok(())
    }

    fn hear(&mut self, mut frame: Frame) -> Result<(), Breach> {
        self.search(&frame)?;
        let gist = match frame.reader {
            Reader::Editor(line) => self.hear_editor(line, &mut frame.json),
            Reader::Hub(link) => self.hear_link(link, &frame.json),
            _ => frame.gist,
        };
        let Some((topic, gist)) = gist else { return Ok(()) };
        let ear = (frame.reader, topic);
        let next = self.expected.iter().position(|(at, _)| *at == ear);
        let expected = next.map(|at| self.expected.remove(at).1);
        if expected.as_ref() != Some(&gist) {
            let expected = expected.unwrap_or("nothing".into());
            let how = format!("heard `{gist}` and not `{expected}`, in {}", frame.json);
            return Err(Breach::at(ear, how));
        }
        if topic != Topic::Connection {
            self.heard.entry(ear).or_default().push(frame.json);
        }
        Ok(())
    }

    fn search(&self, Frame { reader, text, .. }: &Frame) -> Result<(), Breach> {
        let mut markers = self.marks.read(text).into_iter();
        let leaked = match markers.find(|marker| !self.model.may_read(*reader, *marker)) {
            Some(marker) => format!("the marker of {marker:?}"),
            None if text.contains(CREDENTIAL) => "a credential".into(),
            None => return Ok(()),
        };
        Err(Breach("No leak", format!("{reader:?} was sent {leaked}, in {text}")))
    }

    fn search_log(&self) -> Result<(), Breach> {
        let log = log::take();
        let leaks = |line: &&str| line.contains(CREDENTIAL) || !self.marks.read(line).is_empty();
        let Some(line) = log.lines().find(leaks) else { return Ok(()) };
        Err(Breach("No leak", format!("the log holds a marker or a credential: {line}")))
    }

    /// Waits until the store has a task as the model does, and learns its ids.
    async fn await_stored(&mut self, label: Label) -> Result<(), Breach> {
        let Some(task) = self.model.tasks.get(&label) else { return Ok(()) };
        let stored = timeout(PATIENCE, async {
            loop {
                match self.look_up(label, task).await {
                    Some(view) => return view.task,
                    None => sleep(Duration::from_millis(1)).await,
                }
            }
        });
        let lost = |_| Breach("Agreement", format!("{label:?} never became {}", task.state.name()));
        let stored = stored.await.map_err(lost)?;
        self.ids.learn(Kind::Task, label, &stored.id.to_string());
        if task.context == Context::Of(label) {
            self.ids.learn(Kind::Context, label, &stored.context_id);
        }
        if let Some(approval) = stored.approval() {
            self.ids.learn(Kind::Approval, task.turn, &approval.id.to_string());
        }
        Ok(())
    }

    async fn look_up(&self, label: Label, task: &Task) -> Option<TaskView> {
        let scope = self.world.gate.admit(Credential::bearer(&self.tokens[&task.owner])).await;
        let owner = self.world.replica(0).sessions.caller(&scope.ok()?, task.agent)?;
        let candidates = match self.ids.get(Kind::Task, label) {
            Some(id) => vec![owner.task(id.parse().ok()?).await.ok()?],
            None => {
                let mut latest = TaskQuery::first(6);
                latest.with_logs = true;
                owner.tasks(latest).await.ok()?.tasks
            }
        };
        candidates.into_iter().find(|view| {
            let said = view.log.iter().filter(|event| matches!(event, Logged::Message(_)));
            view.state().stage().as_str().replace('_', "-") == task.state.name()
                && said.flat_map(|event| self.marks.within(&json!(event))).eq(task.messages.clone())
        })
    }

    /// What clients are told as the server goes down is searched, but not compared.
    async fn restart(&mut self) -> Result<(), Breach> {
        self.world.stop().await;
        self.requests.shutdown().await;
        self.editors.clear();
        self.links.clear();
        self.far = None;
        self.world.start().await;
        while let Ok(frame) = self.inbox.try_recv() {
            self.search(&frame)?;
        }
        Ok(())
    }

    fn token(&mut self, who: Who) -> Option<String> {
        if who != NOBODY && !self.tokens.contains_key(&who) {
            self.issue_token(who);
        }
        self.tokens.get(&who).cloned()
    }

    fn issue_token(&mut self, who: Who) {
        self.tokens.insert(who, self.marks.token(who, self.now.0));
        let entry = |(who, token): (&Who, _)| (TokenDigest::of(token), self.marks.principal(*who));
        self.world.tokens.replace(self.tokens.iter().map(entry));
    }

    fn act(&self, label: Label) -> Option<&'a Act> {
        self.story.0.iter().find(|step| step.label == label).map(|step| &step.act)
    }

    /// Expects the answer to a request that only shows that a connection has caught up.
    fn expect_echo(&mut self, reader: Reader) {
        self.expected.push(((reader, Topic::Connection), ECHO.into()));
    }
}

/// The id of such a request, and the gist of its answer.
const ECHO: &str = "echo";

impl Record {
    /// Every answer, delivery and request to the back end in full, but for ids and times.
    pub(crate) fn heard(&self, matters: impl Fn(&Ear) -> bool) -> BTreeMap<Ear, String> {
        let blur = |frame| self.ids.blur(self.marks, frame);
        let ears = self.heard.iter().filter(|(ear, _)| matters(ear));
        ears.map(|(ear, frames)| (*ear, frames.iter().map(blur).collect())).collect()
    }
}

impl Frame {
    fn new(reader: Reader, json: Value) -> Self {
        Self { reader, text: json.to_string(), json, gist: None }
    }

    fn parse(reader: Reader, text: &str) -> Self {
        let json = serde_json::from_str(text).unwrap_or_else(|_| text.into());
        Self { reader, text: text.into(), json, gist: None }
    }

    fn meaning(self, step: Label, gist: impl Into<String>) -> Self {
        Self { gist: Some((Topic::Step(step), gist.into())), ..self }
    }
}

impl Frames {
    /// A frame is dropped only once its play is over.
    fn put(&self, frame: Frame) {
        let sent = self.0.try_send(frame);
        assert!(sent.is_ok() || self.0.is_closed(), "the server sends without end");
    }
}

impl Breach {
    fn at((reader, topic): Ear, how: String) -> Self {
        let property = if matches!(topic, Topic::Inbox { .. }) { "Delivery" } else { "Agreement" };
        Self(property, format!("{reader:?}, about {topic:?}, {how}"))
    }
}

impl fmt::Debug for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is broken: {}", self.0, self.1)
    }
}
