//! The parameters and headers of each A2A call, in each dialect.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Play, marks::Kind, merge, positions::List};
use crate::story::{Binding, Call, Name, Options, Say, Target, TaskFilter, Wait};

const ORIGIN: &str = "https://ss7172.github.io/graph-agents-cli/a2a/ext/origin/v1";
const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

impl Play<'_> {
    pub(super) fn headers(&self, call: Call, binding: Binding) -> BTreeMap<&'static str, String> {
        let headers = [
            ("a2a-version", "1.0", binding != Binding::V03),
            ("last-event-id", "0.0", matches!(call, Call::Resume(_))),
            ("traceparent", TRACE, self.extras.is_some()),
            ("tracestate", "story=1", self.extras.is_some()),
        ];
        let sent = headers.into_iter().filter(|(.., is_sent)| *is_sent);
        sent.map(|(name, value, _)| (name, value.into())).collect()
    }

    /// `url` is the server's own, and is where push configurations point.
    pub(super) fn params(
        &mut self,
        call: Call,
        options: Options,
        binding: Binding,
        url: &str,
    ) -> Value {
        let (is_old, history) = (binding == Binding::V03, options.history_length);
        let mut id = |task| self.ids.of(Kind::Task, task);
        let mut params = match call {
            Call::Send(say, target, wait) => {
                let (waits, hook) = (wait != Wait::No, options.hook.map(|id| self.hook(id, url)));
                let configuration = match is_old {
                    true => {
                        json!({ "blocking": waits, "historyLength": history, "pushNotificationConfig": hook })
                    }
                    false => {
                        json!({ "returnImmediately": !waits, "historyLength": history, "taskPushNotificationConfig": hook })
                    }
                };
                json!({ "message": self.message(say, target, is_old), "configuration": configuration })
            }
            Call::List(filter) => self.task_filter(filter, history),
            Call::Get(task) => json!({ "id": id(task), "historyLength": history }),
            Call::Cancel(task) | Call::Subscribe(task) | Call::Resume(task) => {
                json!({ "id": id(task) })
            }
            Call::SetPush(task) => {
                let (task, mut hook) = (id(task), self.hook(options.hook_id(), url));
                if is_old {
                    hook = json!({ "pushNotificationConfig": hook });
                }
                hook["taskId"] = task.into();
                hook
            }
            Call::GetPush(task) | Call::ListPush(task) | Call::DeletePush(task) => match is_old {
                true => json!({ "id": id(task), "pushNotificationConfigId": options.hook_id() }),
                false => json!({ "taskId": id(task), "id": options.hook_id() }),
            },
            Call::ExtendedCard | Call::Card | Call::DefaultCard => json!({}),
        };
        if let Some([tenant, _]) = self.others_names() {
            params["tenant"] = tenant.into();
        }
        params
    }

    fn task_filter(&mut self, filter: TaskFilter, history_length: Option<usize>) -> Value {
        let TaskFilter { context, state, since, page_token, page_size, artifacts } = filter;
        json!({
            "contextId": context.map(|it| self.ids.context(it)),
            "status": state.map(|it| format!("TASK_STATE_{}", it.to_uppercase().replace('-', "_"))),
            "statusTimestampAfter": since.map(|step| self.positions.start(step).to_string()),
            "pageToken": page_token.map(|step| self.positions.page_token(List::Tasks, step)),
            "pageSize": page_size,
            "includeArtifacts": artifacts,
            "historyLength": history_length,
        })
    }

    fn hook(&self, id: Name, url: &str) -> Value {
        let marker = self.marks.marker(self.now.of_hook());
        let secret = json!({ "scheme": "Basic", "schemes": ["Basic"], "credentials": marker });
        json!({ "id": id, "url": url, "token": marker, "authentication": self.extras.map(|_| secret) })
    }

    /// Every message has the same id, which must never make two of them one.
    fn message(&mut self, say: Say, target: Target, is_old: bool) -> Value {
        let (marker, role) =
            (self.marks.marker(self.now), if is_old { "user" } else { "ROLE_USER" });
        let mut message = json!({ "messageId": "m", "role": role });
        let (kind, content) = match say {
            Say::Do(mood) => ("text", json!(format!("{mood:?} {marker}"))),
            Say::Stock => {
                message["metadata"] = json!({ "marker": marker });
                ("text", json!("Hello"))
            }
            Say::Decide(turn, yes) => {
                let id = self.ids.of(Kind::Approval, turn);
                let decision = if yes { "approve" } else { "reject" };
                (
                    "data",
                    json!({ "approval_id": id, "decision": decision, "comment": marker, "answer": marker }),
                )
            }
        };
        let mut part = json!({ "kind": kind, kind: content });
        if let Some(extras) = self.extras {
            let origin = json!({ "text": marker, "hops": 1, "truncated": true });
            let more = json!({
                "referenceTaskIds": [self.ids.of(Kind::Task, extras.ids_of)],
                "extensions": [marker],
                "metadata": { "subject": extras.names_of.subject, ORIGIN: { "origin": origin } },
            });
            merge(&mut message, more);
            part["metadata"] = json!({ "marker": marker });
            // These would keep a stock message from being a repeat.
            if say != Say::Stock {
                let file = json!({ "mimeType": "text/plain", "name": marker });
                let more = json!({ "mediaType": "text/plain", "filename": marker, "file": file });
                merge(&mut part, more);
            }
        }
        message["parts"] = json!([part]);
        match target {
            Target::Fresh => {}
            Target::In(context) => message["contextId"] = self.ids.context(context).into(),
            Target::On(task) => message["taskId"] = self.ids.of(Kind::Task, task).into(),
        }
        message
    }
}
