//! How one play's labels, principals and ids are spelled on the wire.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
};

use partywall_core::identity::{Name, Principal};
use serde_json::Value;
use uuid::Uuid;

use crate::story::{Context, Label, Who};

/// Every credential holds this, and nothing else does.
pub(super) const CREDENTIAL: &str = "sesame";

/// What a marker from some other play reads as.
const STRAY: Label = Label(usize::MAX);

/// Tells one play's markers and tenants from every other's, so that plays can share a server.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Marks(usize);

impl Marks {
    pub(super) fn fresh() -> Self {
        static PLAYS: AtomicUsize = AtomicUsize::new(0);
        Self(PLAYS.fetch_add(1, Ordering::Relaxed))
    }

    pub(super) fn marker(self, label: Label) -> String {
        format!("~{}_{}_", self.0, label.0)
    }

    /// The markers in a text, in order.
    pub(super) fn read(self, text: &str) -> Vec<Label> {
        let marker = |rest: &str| {
            let mut numbers = rest.splitn(3, '_').map(str::parse::<usize>);
            let (play, label) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
            Some(if play == self.0 { Label(label) } else { STRAY })
        };
        text.split('~').skip(1).filter_map(marker).collect()
    }

    pub(super) fn within(self, json: &Value) -> Vec<Label> {
        self.read(&json.to_string())
    }

    /// The same, with a marker that several fields of one message hold given once.
    pub(super) fn distinct(self, json: &Value) -> Vec<Label> {
        let mut markers = self.within(json);
        markers.dedup();
        markers
    }

    pub(super) fn is_stray(label: Label) -> bool {
        label == STRAY
    }

    pub(super) fn token(self, who: Who, issue: usize) -> String {
        let name = format!("{who:?}").replace([' ', '@'], ".").replace('%', "+");
        format!("{CREDENTIAL}.{}.{name}.{issue}", self.0)
    }

    pub(super) fn principal(self, who: Who) -> Principal {
        let name = |text: &str| text.parse::<Name>().unwrap();
        let tenant = name(&format!("{}/{}", self.0, who.tenant));
        Principal::new(name(who.subject)).with_tenant(tenant).with_actor(who.actor.map(name))
    }

    /// A principal, as a story would show it.
    pub(super) fn show(self, principal: &Principal) -> String {
        let tenant = principal.tenant().as_str().replace(&format!("{}/", self.0), "");
        let actor = principal.actor().map(|actor| format!("{actor} for ")).unwrap_or_default();
        format!("{actor}{}@{tenant}", principal.subject())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Task,
    Context,
    Approval,
    Identity,
    Channel,
    Envelope,
}

/// The ids that the server has issued, by the step that they came from.
#[derive(Default)]
pub(super) struct Ids {
    by_label: BTreeMap<(Kind, Label), String>,
    by_id: BTreeMap<String, (Kind, Label)>,
}

impl Ids {
    pub(super) fn learn(&mut self, kind: Kind, label: Label, id: &str) {
        if self.get(kind, label).is_none() && !self.by_id.contains_key(id) {
            self.by_label.insert((kind, label), id.to_owned());
            self.by_id.insert(id.to_owned(), (kind, label));
        }
    }

    pub(super) fn get(&self, kind: Kind, label: Label) -> Option<&str> {
        self.by_label.get(&(kind, label)).map(String::as_str)
    }

    /// The id for a label, or else a well-formed one that was never issued.
    pub(super) fn of(&mut self, kind: Kind, label: Label) -> String {
        if let Some(id) = self.get(kind, label) {
            return id.to_owned();
        }
        let id = match kind {
            Kind::Task | Kind::Context | Kind::Approval => Uuid::new_v4().to_string(),
            Kind::Identity | Kind::Channel | Kind::Envelope => Uuid::new_v4().simple().to_string(),
        };
        self.learn(kind, label, &id);
        // A turn that is still queued may yet ask for an approval, whose real id must then count.
        if kind == Kind::Approval {
            self.by_label.remove(&(kind, label));
        }
        id
    }

    pub(super) fn context(&mut self, context: Context) -> String {
        match context {
            Context::Named(name) => name.to_owned(),
            Context::Of(label) => self.of(Kind::Context, label),
            Context::Channel(label) => format!("hub:{}", self.of(Kind::Channel, label)),
        }
    }

    pub(super) fn label(&self, id: &Value) -> Option<Label> {
        Some(self.by_id.get(id.as_str()?)?.1)
    }

    /// A frame with labels in place of its markers and known ids, and without its times and other
    /// ids. A list whose order depends on those is sorted.
    pub(super) fn blur(&self, marks: Marks, frame: &Value) -> String {
        let mut frame = frame.clone();
        let lists = ["/tasks", "/result/sessions"].into_iter();
        let list = lists.filter_map(|at| Some(frame.pointer_mut(at)?.take())).next();
        let items = list.iter().filter_map(Value::as_array).flatten();
        let mut items = Vec::from_iter(items.map(|item| self.blur(marks, item)));
        items.sort();

        let is_in_word = |c: char| c.is_ascii_alphanumeric() || "~_-.:+".contains(c);
        let is_id_or_time = |word: &str| {
            word.chars().all(|c| c.is_ascii_hexdigit() || "-.:+TZ".contains(c)) && word.len() >= 12
        };
        let mut blurred = String::new();
        for piece in frame.to_string().replace("hub:", "hub ").split_inclusive(|c| !is_in_word(c)) {
            let word = piece.trim_end_matches(|c| !is_in_word(c));
            match (self.by_id.get(word), marks.read(word).first()) {
                (Some((kind, label)), _) => blurred += &format!("{kind:?}{label:?}"),
                (_, Some(label)) => blurred += &format!("{label:?}"),
                _ => blurred += if is_id_or_time(word) { "…" } else { word },
            }
            blurred += &piece[word.len()..];
        }
        blurred + &items.concat()
    }
}
