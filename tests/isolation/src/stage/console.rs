//! The console's page, as far as the server can tell.

use std::collections::BTreeSet;

use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};

use super::{Door, Frame, Frames, Play, marks::Kind, merge, positions::List, soon};
use crate::{
    model::Reader,
    story::{Agent, Console, Context, Label, Turns, Who},
};

impl Play<'_> {
    pub(super) async fn browse(&mut self, who: Who, agent: Agent, replica: usize, act: Console) {
        let (reader, step, frames) = (Reader::Http(who), self.now, self.frames.clone());
        let request = self.console_request(who, agent, replica, act);
        let request = self.token(who).iter().fold(request, RequestBuilder::bearer_auth);
        let response = soon(request.send()).await.unwrap();
        let status = response.status();
        let text = match act {
            Console::Follow(_) if status.is_success() => {
                frames.put(Frame::new(reader, Value::Null).meaning(step, "stream"));
                self.requests.spawn(Events::of(response).follow(reader, step, frames));
                return;
            }
            Console::Overview if status.is_success() => {
                soon(Events::of(response).next()).await.unwrap()
            }
            _ => soon(response.text()).await.unwrap(),
        };
        let mut frame = Frame::parse(reader, &text);
        let gist = match status.is_success() {
            true => self.gist_at_console(act, &mut frame.json),
            false => status.as_str().into(),
        };
        frames.put(frame.meaning(step, gist));
    }

    fn console_request(
        &mut self,
        who: Who,
        agent: Agent,
        replica: usize,
        act: Console,
    ) -> RequestBuilder {
        let (ids, marker) = (&mut self.ids, self.marks.marker(self.now));
        let (name, mut params) = match act {
            Console::Page => return self.console_route(who, replica, "/", ""),
            Console::Script => {
                return self.console_route(who, replica, "/console/{file}", "main.js");
            }
            Console::Connected => {
                return self.console_route(who, replica, "/connected/{name}", "desk.crm");
            }
            Console::Overview => ("overview", json!({})),
            Console::List(page_token) => {
                let after = page_token.map(|step| self.positions.page_token(List::Sessions, step));
                ("list", json!({ "after": after, "search": self.extras.map(|_| "") }))
            }
            Console::Read(context, Turns { first, last }) => (
                "read",
                json!({ "conversation": ids.context(context), "first": first, "last": last }),
            ),
            Console::Delete(context) => ("delete", json!({ "conversation": ids.context(context) })),
            Console::Rename(context) => (
                "rename",
                json!({ "conversation": ids.context(context), "title": format!("of {:?}", self.now) }),
            ),
            Console::Retry(context) => (
                "retry",
                json!({ "conversation": ids.context(context), "turn": 1000 + self.now.0 }),
            ),
            Console::Send(mood, context) => {
                let conversation = context.map(|context| ids.context(context));
                let text = format!("{mood:?} {marker}");
                // Every caller may choose the same id. Only the same words from the same sender are a repeat.
                let id = self.extras.map(|_| uuid::Uuid::max());
                let files = Vec::from_iter(
                    id.map(|_| json!({ "name": marker, "media_type": "text/csv", "base64": "" })),
                );
                (
                    "send",
                    json!({ "conversation": conversation, "text": text, "id": id, "files": files }),
                )
            }
            Console::Follow(task) => ("follow", json!({ "task": ids.of(Kind::Task, task) })),
            Console::Cancel(task) => ("cancel", json!({ "task": ids.of(Kind::Task, task) })),
            Console::Decide { task, turn, approved } => {
                let (task, approval) = (ids.of(Kind::Task, task), ids.of(Kind::Approval, turn));
                (
                    "decide",
                    json!({ "task": task, "approval": approval, "approved": approved, "answer": self.extras.map(|_| "yes") }),
                )
            }
        };
        params["agent"] = agent.into();
        if let Some([tenant, subject]) = self.others_names() {
            merge(&mut params, json!({ "tenant": tenant, "subject": subject }));
        }
        self.note(who, Door::Console, name, params.clone());
        self.console_route(who, replica, CALLS, name).json(&params)
    }

    fn console_route(
        &mut self,
        who: Who,
        replica: usize,
        route: &str,
        name: &str,
    ) -> RequestBuilder {
        self.note(who, Door::Console, route, Value::Null);
        let (address, path) = (self.world.replica(replica).address, route.split('{').next());
        let url = format!("http://{address}{}{name}", path.unwrap());
        if route == CALLS { self.world.http.post(url) } else { self.world.http.get(url) }
    }

    /// It also takes out of the answer what differs from one play to the next.
    fn gist_at_console(&self, act: Console, answer: &mut Value) -> String {
        match act {
            Console::Overview => {
                answer["you"]["tenant"].take();
                let tasks = answer["tasks"].as_array_mut().unwrap();
                tasks.iter_mut().for_each(|task| _ = task["revision"].take());
                let agents = items(&answer["agents"])
                    .map(|agent| (text(&agent["key"]), self.contexts_in(&agent["latest"])));
                let tasks = items(&answer["tasks"]).map(|task| {
                    let label = self.ids.label(&task["id"]).unwrap_or(Label(0));
                    (label, text(&task["agent"]), task["actor"].as_str(), text(&task["stage"]))
                });
                format!("{:?} {:?}", BTreeSet::from_iter(agents), BTreeSet::from_iter(tasks))
            }
            Console::List(_) => format!("{:?}", self.contexts_in(answer)),
            Console::Read(..) => {
                let pieces = items(&answer["turns"]).flat_map(|turn| items(&turn["pieces"]));
                let replies = pieces.flat_map(|it| self.marks.distinct(&it["blocks"]));
                format!("{:?}", Vec::from_iter(replies))
            }
            Console::Cancel(_) => text(&answer["stage"]).into(),
            _ => "ok".into(),
        }
    }

    fn contexts_in(&self, page: &Value) -> BTreeSet<Context> {
        items(&page["conversations"]).map(|it| self.context_of(&it["id"])).collect()
    }
}

const CALLS: &str = "/console/calls/{call}";

struct Events {
    response: Response,
    unread: Vec<u8>,
}

impl Events {
    fn of(response: Response) -> Self {
        Self { response, unread: Vec::new() }
    }

    async fn next(&mut self) -> Option<String> {
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line = String::from_utf8(self.unread.drain(..=end).collect()).unwrap();
                if let Some(data) = line.strip_prefix("data:") {
                    return Some(data.into());
                }
            }
            self.unread.extend(self.response.chunk().await.ok()??);
        }
    }

    /// Reads a turn to its end, and says in what state it left its task.
    async fn follow(mut self, reader: Reader, step: Label, frames: Frames) {
        let mut last = String::new();
        while let Some(data) = self.next().await {
            let frame = Frame::parse(reader, &data);
            let stage = &frame.json["status"]["stage"];
            last = stage.as_str().map_or(last, Into::into);
            frames.put(frame);
        }
        let was_cut = ["", "submitted", "working"].contains(&last.as_str());
        let gist = if was_cut { "cut" } else { &last };
        frames.put(Frame::new(reader, Value::Null).meaning(step, gist));
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn text(json: &Value) -> &str {
    json.as_str().unwrap()
}
