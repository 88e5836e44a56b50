//! An A2A client, for each binding and dialect.

use std::collections::BTreeMap;

use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};

use super::{Door, Frame, Frames, Play, marks::Marks};
use crate::{
    model::Reader,
    story::{Binding, Call, Label, Options, Route, Wait, Who},
};

const CARD: &str = ".well-known/agent-card.json";
const AGENTS_ROUTE: &str = "/a2a/{*path}";

/// One request, which goes on beside the play until it is answered.
struct Request {
    http: reqwest::Client,
    url: String,
    headers: BTreeMap<&'static str, String>,
    binding: Binding,
    call: Call,
    /// The JSON-RPC request. REST sends only its `params`.
    envelope: Value,
    step: Label,
    reader: Reader,
    marks: Marks,
    frames: Frames,
}

/// A call's method in 1.0 and in 0.3, and its REST route.
fn spell(call: Call) -> [&'static str; 3] {
    match call {
        Call::Send(_, _, Wait::Stream) => {
            ["SendStreamingMessage", "message/stream", "POST message:stream"]
        }
        Call::Send(..) => ["SendMessage", "message/send", "POST message:send"],
        Call::Get(_) => ["GetTask", "tasks/get", "GET tasks/{}"],
        Call::List(_) => ["ListTasks", "", "GET tasks"],
        Call::Cancel(_) => ["CancelTask", "tasks/cancel", "POST tasks/{}:cancel"],
        Call::Subscribe(_) => ["SubscribeToTask", "tasks/resubscribe", "POST tasks/{}:subscribe"],
        Call::Resume(_) => ["SubscribeToTask", "tasks/resubscribe", "GET tasks/{}:subscribe"],
        Call::SetPush(_) => [
            "CreateTaskPushNotificationConfig",
            "tasks/pushNotificationConfig/set",
            "POST tasks/{}/pushNotificationConfigs",
        ],
        Call::GetPush(_) => [
            "GetTaskPushNotificationConfig",
            "tasks/pushNotificationConfig/get",
            "GET tasks/{}/pushNotificationConfigs/{hook}",
        ],
        Call::ListPush(_) => [
            "ListTaskPushNotificationConfigs",
            "tasks/pushNotificationConfig/list",
            "GET tasks/{}/pushNotificationConfigs",
        ],
        Call::DeletePush(_) => [
            "DeleteTaskPushNotificationConfig",
            "tasks/pushNotificationConfig/delete",
            "DELETE tasks/{}/pushNotificationConfigs/{hook}",
        ],
        Call::ExtendedCard => {
            ["GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard", "GET extendedAgentCard"]
        }
        Call::Card | Call::DefaultCard => [""; 3],
    }
}

impl Play<'_> {
    pub(super) fn call(&mut self, who: Who, route: Route, call: Call, options: Options) {
        let Route { agent, binding, replica } = route;
        let server = format!("http://{}", self.world.replica(replica).address);
        let url = format!("{server}/a2a/{agent}");
        let params = self.params(call, options, binding, &url);
        let mut headers = self.headers(call, binding);
        let [new, old, _] = spell(call);
        let (route, method, url) = match call {
            Call::DefaultCard => (&*format!("/{CARD}"), CARD.into(), format!("{server}/{CARD}")),
            Call::Card => (AGENTS_ROUTE, CARD.into(), format!("{url}/{CARD}")),
            _ if binding == Binding::V03 => (AGENTS_ROUTE, format!("V03 {old}"), url),
            _ => (AGENTS_ROUTE, format!("{binding:?} {new}"), url),
        };
        let name = if binding == Binding::V03 { old } else { new };
        let envelope =
            json!({ "jsonrpc": "2.0", "id": self.now.0, "method": name, "params": params });
        self.note(who, Door::A2a, method, params);
        self.note(who, Door::A2a, route, json!([envelope, headers]));
        headers.extend(self.token(who).map(|token| ("authorization", format!("Bearer {token}"))));
        let request = Request {
            http: self.world.http.clone(),
            url,
            headers,
            binding,
            call,
            envelope,
            step: self.now,
            reader: Reader::Http(who),
            marks: self.marks,
            frames: self.frames.clone(),
        };
        self.requests.spawn(request.make());
    }
}

impl Request {
    async fn make(mut self) {
        let frame = match self.exchange().await {
            Ok((json, gist)) => Frame::new(self.reader, json).meaning(self.step, gist),
            Err(error) => {
                Frame::new(self.reader, Value::Null).meaning(self.step, error.to_string())
            }
        };
        self.frames.put(frame);
    }

    async fn exchange(&mut self) -> reqwest::Result<(Value, String)> {
        let (mut listed, mut pages) = (Vec::new(), 0);
        loop {
            let response = self.build().send().await?;
            self.frames.put(Frame::parse(self.reader, &format!("{:?}", response.headers())));
            let kind = response.headers().get("content-type");
            if kind.is_some_and(|kind| kind == "text/event-stream") {
                return self.follow(response).await;
            }
            let (status, body) = (response.status(), response.json::<Value>().await?);
            if let Some(error) = body.get("error").or(body.get("detail")) {
                let reason = error.pointer("/data/0/reason").or(error.pointer("/details/0/reason"));
                let gist = reason.and_then(Value::as_str).unwrap_or(status.as_str()).to_owned();
                return Ok((body, gist));
            }
            let mut result = self.unwrap(body);
            if let Some(page) = result.get_mut("tasks").and_then(Value::as_array_mut) {
                listed.append(page);
                pages += 1;
                let next = result["nextPageToken"].take();
                if next != "" {
                    self.envelope["params"]["pageToken"] = next;
                    continue;
                }
                (result["tasks"], result["pages"]) = (listed.into(), pages.into());
            }
            let gist = self.gist(&result);
            return Ok((result, gist));
        }
    }

    fn build(&self) -> RequestBuilder {
        let request = match (self.call, self.binding) {
            (Call::Card | Call::DefaultCard, _) => self.http.get(&self.url),
            (_, Binding::V1 | Binding::V03) => self.http.post(&self.url).json(&self.envelope),
            (_, Binding::Rest) => self.rest(),
        };
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    fn rest(&self) -> RequestBuilder {
        let ([.., route], params) = (spell(self.call), &self.envelope["params"]);
        let (verb, path) = route.split_once(' ').unwrap();
        let text = |name| params[name].as_str();
        let path = path.replace("{}", text("taskId").or(text("id")).unwrap_or_default());
        let path = path.replace("{hook}", text("id").unwrap_or_default());
        let mut url = self.url.parse::<url::Url>().unwrap();
        url.path_segments_mut().unwrap().extend(text("tenant")).extend(path.split('/'));
        if verb == "POST" {
            return self.http.post(url).json(params);
        }
        for (name, value) in params.as_object().unwrap().iter().filter(|(_, it)| !it.is_null()) {
            url.query_pairs_mut().append_pair(name, value.to_string().trim_matches('"'));
        }
        self.http.request(verb.parse::<Method>().unwrap(), url)
    }

    /// Reads a stream to its end, and says in what state it left its task. How it is cut into
    /// events is a matter of timing, so what is compared is the ids that they name, and their text.
    async fn follow(&self, mut response: Response) -> reqwest::Result<(Value, String)> {
        self.frames.put(Frame::new(self.reader, Value::Null).meaning(self.step, "stream"));
        let (mut unread, mut last) = (Vec::new(), String::new());
        let (mut named, mut reply) = (Vec::new(), String::new());
        while let Some(chunk) = response.chunk().await? {
            unread.extend(chunk);
            while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                let line = String::from_utf8(unread.drain(..=end).collect()).unwrap();
                let frame = Frame::parse(self.reader, line.trim_start_matches("data:"));
                let event = self.unwrap(frame.json.clone());
                last = state(&event).unwrap_or(last);
                if let Some(context) = event.get("contextId") {
                    named.push(json!([event.get("taskId").or(event.get("id")), context]));
                }
                let texts = [&event["artifacts"][0], &event["artifact"]].map(|it| &it["parts"][0]);
                reply.extend(texts.iter().filter_map(|part| part["text"].as_str()));
                self.frames.put(frame);
            }
        }
        let has_ended = ["completed", "canceled", "failed"].contains(&last.as_str());
        let is_settled = last == "input-required" && matches!(self.call, Call::Send(..));
        named.dedup();
        // A turn that is cut short may leave a reader on another replica without its last words.
        let heard = json!([named, (last == "completed" || is_settled).then_some(reply)]);
        Ok((heard, if has_ended || is_settled { last } else { "cut".into() }))
    }

    /// A result without the binding's and the dialect's wrappers.
    fn unwrap(&self, mut json: Value) -> Value {
        for wrapper in ["result", "task", "statusUpdate", "artifactUpdate"] {
            json = json.get_mut(wrapper).map(Value::take).unwrap_or(json);
        }
        json
    }

    fn gist(&self, result: &Value) -> String {
        let of_task = |task: &Value| {
            let parts = task["status"]["message"]["parts"].as_array().into_iter().flatten();
            let code = String::from_iter(parts.filter_map(|part| part["data"]["code"].as_str()));
            let state = state(task).unwrap_or_default();
            format!("{:?} {state} {code}", self.marks.distinct(&task["history"]))
        };
        match self.call {
            Call::Send(..) | Call::Get(_) | Call::Cancel(_) => of_task(result),
            Call::List(_) => {
                let tasks = result["tasks"].as_array().into_iter().flatten();
                let mut gists =
                    Vec::from_iter(tasks.map(|it| (of_task(it), it["artifacts"].is_array())));
                gists.sort();
                format!("{} tasks, {} pages: {gists:?}", result["totalSize"], result["pages"])
            }
            Call::Card => format!("card of {}", result["name"].as_str().unwrap_or_default()),
            _ => format!("hooks {:?}", self.marks.distinct(result)),
        }
    }
}

/// The state of a task or an update, as 0.3 spells it.
fn state(json: &Value) -> Option<String> {
    let state = json["status"]["state"].as_str()?;
    Some(state.trim_start_matches("TASK_STATE_").to_lowercase().replace('_', "-"))
}
