//! Tool calls, plans, permission options and stop reasons, to the core's terms and back.

use partywall_core::{
    agent::{ContextUse, Cost, Ending, PlanStep, Progress, ToolCall},
    task::{Choice, StopReason},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    calls::{fenced, unified},
    content::present,
    is_absolute,
    schema::{
        self, PermissionOption, PermissionOptionKind as Kind, Plan, PlanEntry, PlanEntryPriority,
        PlanEntryStatus, ToolCallContent, ToolCallStatus, ToolCallUpdateFields, UsageUpdate,
    },
};

/// Brings a call up to date with the fields that an agent sent. The others stay as they were.
pub fn update_call(call: &mut ToolCall, fields: ToolCallUpdateFields) {
    let ToolCallUpdateFields { kind, name, content, locations, .. } = &fields;
    let details = json!({"kind": kind, "name": name, "content": content, "locations": locations});
    call.details.extend(present(details));
    if let Some(title) = fields.title {
        call.title = title;
    }
    call.arguments = fields.raw_input.or(call.arguments.take());
    call.result = fields.raw_output.or(call.result.take());
    call.progress = match fields.status {
        Some(ToolCallStatus::Pending) => Progress::Pending,
        Some(ToolCallStatus::InProgress) => Progress::Running,
        Some(ToolCallStatus::Completed) => Progress::Done,
        Some(ToolCallStatus::Failed) => Progress::Failed,
        _ => call.progress,
    };
}

/// A call as an editor is shown it: with no terminal, since the editor has none of ours, and with
/// no path that is not absolute.
pub fn show_call(call: &ToolCall) -> schema::ToolCall {
    let absolute = |path: &std::path::Path| path.to_str().is_some_and(is_absolute);
    let mut shown = schema::ToolCall::new(call.id.clone(), call.title.clone());
    (shown.raw_input, shown.raw_output) = (call.arguments.clone(), call.result.clone());
    (shown.kind, shown.name) = (detail(call, "kind"), detail(call, "name"));
    (shown.content, shown.locations) = (detail(call, "content"), detail(call, "locations"));
    shown.locations.retain(|location| absolute(&location.path));
    let for_editor = |content| match content {
        ToolCallContent::Diff(diff) if !absolute(&diff.path) => {
            Some(fenced(&unified(&diff)).into())
        }
        ToolCallContent::Content(_) | ToolCallContent::Diff(_) => Some(content),
        _ => None,
    };
    shown.content = shown.content.into_iter().filter_map(for_editor).collect();
    if let (Some(Value::String(text)), true) = (&call.result, shown.content.is_empty()) {
        shown.content.push(text.clone().into());
    }
    shown.status(match call.progress {
        Progress::Running => ToolCallStatus::InProgress,
        Progress::Done => ToolCallStatus::Completed,
        Progress::Failed => ToolCallStatus::Failed,
        _ => ToolCallStatus::Pending,
    })
}

pub(crate) fn detail<T: DeserializeOwned + Default>(call: &ToolCall, name: &str) -> T {
    call.details.get(name).and_then(|value| T::deserialize(value).ok()).unwrap_or_default()
}

/// The steps of an agent's plan.
pub fn to_steps(plan: Plan) -> Vec<PlanStep> {
    let step = |entry: PlanEntry| {
        let progress = match entry.status {
            PlanEntryStatus::InProgress => Progress::Running,
            PlanEntryStatus::Completed => Progress::Done,
            _ => Progress::Pending,
        };
        let mut step = PlanStep::new(entry.content, progress);
        step.priority = json!(entry.priority).as_str().map(Into::into);
        step
    };
    plan.entries.into_iter().map(step).collect()
}

/// A plan as an editor is shown it. ACP has no failed step, so that one is still to do.
pub fn show_plan(steps: &[PlanStep]) -> Plan {
    let entry = |step: &PlanStep| {
        let priority = serde_json::from_value(json!(step.priority));
        let status = match step.progress {
            Progress::Running => PlanEntryStatus::InProgress,
            Progress::Done => PlanEntryStatus::Completed,
            _ => PlanEntryStatus::Pending,
        };
        PlanEntry::new(step.text.clone(), priority.unwrap_or(PlanEntryPriority::Medium), status)
    };
    Plan::new(steps.iter().map(entry).collect())
}

/// How full an agent says that its context is.
pub fn to_context_use(usage: UsageUpdate) -> ContextUse {
    let mut context = ContextUse::new(usage.used, usage.size);
    context.cost = usage.cost.map(|cost| Cost::new(cost.amount, cost.currency));
    context
}

/// The same, as an editor is shown it.
pub fn show_context_use(context: &ContextUse) -> UsageUpdate {
    let cost = context.cost.as_ref().map(|cost| schema::Cost::new(cost.amount, &cost.currency));
    UsageUpdate::new(context.used, context.size).cost(cost)
}

/// The choice that an agent's option stands for, if it is of a kind that is known.
pub fn to_choice(option: PermissionOption) -> Option<Choice> {
    let (approves, always) = match option.kind {
        Kind::AllowOnce => (true, false),
        Kind::AllowAlways => (true, true),
        Kind::RejectOnce => (false, false),
        Kind::RejectAlways => (false, true),
        _ => return None,
    };
    let mut choice = Choice::new(option.option_id.to_string(), option.name, approves);
    choice.always = always;
    Some(choice)
}

/// A choice as an editor is shown it.
pub fn show_choice(choice: &Choice) -> PermissionOption {
    let kind = match (choice.approves, choice.always) {
        (true, false) => Kind::AllowOnce,
        (true, true) => Kind::AllowAlways,
        (false, false) => Kind::RejectOnce,
        (false, true) => Kind::RejectAlways,
    };
    PermissionOption::new(choice.id.clone(), choice.label.clone(), kind)
}

/// How a turn ends when an agent stops for this reason.
pub fn to_ending(reason: schema::StopReason) -> Ending {
    match reason {
        schema::StopReason::MaxTokens => Ending::Done(StopReason::MaxTokens),
        schema::StopReason::MaxTurnRequests => Ending::Done(StopReason::MaxRequests),
        schema::StopReason::Refusal => Ending::Done(StopReason::Filtered),
        schema::StopReason::Cancelled => Ending::Canceled,
        _ => Ending::DONE,
    }
}

/// Why a completed turn stopped, as an editor is told it.
pub fn show_stop(reason: StopReason) -> schema::StopReason {
    match reason {
        StopReason::MaxTokens => schema::StopReason::MaxTokens,
        StopReason::MaxRequests => schema::StopReason::MaxTurnRequests,
        StopReason::Filtered => schema::StopReason::Refusal,
        _ => schema::StopReason::EndTurn,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from<T: DeserializeOwned>(value: Value) -> T {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn a_call_keeps_what_an_update_leaves_out_and_shows_only_what_an_editor_can_use() {
        let diff = |path| json!({"type": "diff", "path": path, "newText": "b"});
        let mut call = ToolCall::new("1", "");
        let begun = json!({
            "title": "Edit", "kind": "edit", "rawInput": {"n": 1},
            "content": [diff("/a"), diff("a"), {"type": "terminal", "terminalId": "t"}],
            "locations": [{"path": "a"}, {"path": "/a"}],
        });
        update_call(&mut call, from(begun));
        update_call(&mut call, from(json!({"status": "completed", "rawOutput": "done"})));
        let text =
            "```\n--- /dev/null\n+++ a\n@@ -0,0 +1 @@\n+b\n\\ No newline at end of file\n```";
        let in_words = json!({"type": "content", "content": {"type": "text", "text": text}});
        let shown = json!({
            "toolCallId": "1", "title": "Edit", "kind": "edit", "status": "completed",
            "content": [diff("/a"), in_words], "locations": [{"path": "/a"}],
            "rawInput": {"n": 1}, "rawOutput": "done",
        });
        assert_eq!(json!(show_call(&call)), shown);
    }

    #[test]
    fn plans_options_and_stop_reasons_come_back_as_themselves() {
        let plan =
            json!({"entries": [{"content": "a", "priority": "low", "status": "in_progress"}]});
        assert_eq!(json!(show_plan(&to_steps(from(plan.clone())))), plan);
        for kind in ["allow_once", "allow_always", "reject_once", "reject_always"] {
            let option = json!({"optionId": "o", "name": "O", "kind": kind});
            let choice = to_choice(from(option.clone())).unwrap();
            assert_eq!(choice.approves, kind.starts_with("allow"));
            assert_eq!(json!(show_choice(&choice)), option);
        }
        for reason in ["end_turn", "max_tokens", "max_turn_requests", "refusal"] {
            let Ending::Done(stop) = to_ending(from(json!(reason))) else { panic!("{reason}") };
            assert_eq!(json!(show_stop(stop)), reason);
        }
    }
}
