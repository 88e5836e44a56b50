//! Plays a story against a real server, and checks each step against the model.
//!
//! Everything that leaves the server arrives here as a [`Frame`]. Each frame is searched for
//! markers that its reader may not see, and boiled down to a gist, which must be the next thing
//! that the model expects at that ear. A step is over when all that was expected has been heard
//! and is stored, so no step races another.

mod a2a;
mod a2a_params;
mod acp;
mod agent;
mod console;
mod credentials;
mod database;
mod far;
mod frame;
mod hub;
mod hub_extras;
mod hub_params;
pub(crate) mod log;
mod marks;
mod positions;
mod socket;
mod stored;
mod world;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use frame::{Frame, Frames};
use marks::{CREDENTIAL, Ids, Marks};
use partywall_core::BoxError;
use positions::Positions;
use serde_json::Value;
use socket::Socket;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;
pub(crate) use world::{Store, World};

use crate::{
    model::{Ear, Line, Link, Model, Reader, Topic},
    story::{Act, Event, Extras, FAR, Label, Route, Step, Story, Who},
};

/// Long enough for a busy machine. Only a failing test ever waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future).await.expect("still waiting")
}

/// A property that does not hold, and how.
pub(crate) struct Breach(pub(crate) &'static str, pub(crate) String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Door {
    A2a,
    Acp,
    Hub,
    Console,
}

/// A use of a door's method or route.
pub(crate) struct Sent {
    pub(crate) who: Who,
    pub(crate) door: Door,
    pub(crate) method: String,
    pub(crate) params: Value,
}

/// What a play showed.
pub(crate) struct Record {
    pub(crate) sent: Vec<Sent>,
    heard: BTreeMap<Ear, Vec<Value>>,
    marks: Marks,
    ids: Ids,
}

struct Play<'a> {
    world: &'a mut World,
    story: &'a Story,
    model: Model,
    now: Label,
    extras: Option<Extras>,
    expected: Vec<(Ear, String)>,
    heard: BTreeMap<Ear, Vec<Value>>,
    sent: Vec<Sent>,
    positions: Positions,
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
        play.withdraw_former_token().await;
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
        let Play { sent, heard, marks, ids, .. } = play;
        Ok(Record { sent, heard, marks, ids })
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
        let speakers =
            story.0.iter().map(|step| step.who.person()).filter(|who| !who.is_turned_away());
        let people = BTreeSet::from_iter(speakers).into_iter().map(|who| marks.principal(who));
        world.replace_people(people.collect()).await;
        log::take();
        Self {
            world,
            story,
            model: Model::default(),
            now: Label(0),
            extras: None,
            expected: Vec::new(),
            heard: BTreeMap::new(),
            sent: Vec::new(),
            positions: Positions::default(),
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
        (self.now, self.extras, self.expected) = (step.label, step.extras, outcome.heard);
        self.positions.begin(step.label);
        if let Act::A2a(Route { agent: FAR, .. }, ..) | Act::Console(FAR, ..) = step.act {
            self.dial_far_in().await;
        }
        match &step.act {
            Act::A2a(route, call, options) => self.call(step.who, *route, *call, *options),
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
        self.locate_new_session().await;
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
            _ if frame.gist.is_some() => frame.gist,
            Reader::Editor(line) => self.hear_editor(line, &mut frame.json),
            Reader::Hub(link) => self.hear_link(link, &frame.json),
            _ => None,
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

    /// What clients are told as the server goes down is searched, but not compared.
    async fn restart(&mut self) -> Result<(), Breach> {
        self.world.stop().await;
        self.requests.shutdown().await;
        self.editors.clear();
        self.links.clear();
        self.far = None;
        while let Ok(frame) = self.inbox.try_recv() {
            self.search(&frame)?;
        }
        self.world.start().await;
        Ok(())
    }

    fn note(&mut self, who: Who, door: Door, method: impl Into<String>, params: Value) {
        self.sent.push(Sent { who, door, method: method.into(), params });
    }

    /// The tenant and the subject that this step's extras name.
    fn others_names(&self) -> Option<[String; 2]> {
        let other = self.marks.principal(self.extras?.names_of);
        Some([other.tenant(), other.subject()].map(ToString::to_string))
    }

    fn act(&self, label: Label) -> Option<&'a Act> {
        self.story.0.iter().find(|step| step.label == label).map(|step| &step.act)
    }

    /// Expects the answer to a request that only shows that a connection has caught up.
    fn expect_echo(&mut self, reader: Reader) {
        self.expected.push(((reader, Topic::Connection), ECHO.into()));
    }
}

/// Adds the fields of `more`, at any depth.
fn merge(json: &mut Value, more: Value) {
    match more {
        Value::Object(fields) if json.is_object() => {
            fields.into_iter().for_each(|(name, value)| merge(&mut json[name], value));
        }
        value => *json = value,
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
