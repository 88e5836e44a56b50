//! Asking for an approval, and answering one.

use std::time::Duration;

use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    access::{Action, Relation, Verdict, decide},
    ambient::Timestamp,
    audit::Deed,
    connection::Need,
    content::{Content, Message},
    output::ToolCall,
    principal::Principal,
    task::{Approval, ApprovalRequest, Decision, Failure, FailureCode, Task, Wanted},
};

/// How a turn goes on once its approval is answered.
#[derive(Debug, PartialEq)]
pub(crate) enum Answered {
    /// No process waits for it, so whoever took the answer runs the turn again.
    Resume,
    /// The process that waits finds the answer in the store.
    Wake,
}

/// The approval that a turn in `owner`'s session is to wait for.
pub(crate) fn ask(
    id: Uuid,
    request: ApprovalRequest,
    owner: &Principal,
    parked: bool,
    now: Timestamp,
) -> Approval {
    let ApprovalRequest { call, mut choices, timeout, tool, wants } = request;
    let always = decide(Relation::between(&owner.person(), owner, &[]), Action::GrantAlways);
    choices.retain(|choice| always == Verdict::Allow || !(choice.approves && choice.always));
    Approval {
        id,
        call,
        choices,
        expires_at: now.plus(timeout),
        wants,
        parked,
        tool,
        unknown: Default::default(),
    }
}

/// A connection is waited for as an approval is.
pub(crate) fn for_need(need: Box<Need>, timeout: Duration) -> ApprovalRequest {
    let request = ApprovalRequest::new(ToolCall::new("", &need.id.name), timeout);
    ApprovalRequest { wants: Wanted::Connection(need), ..request }
}

/// Whether `decision` settles what the task waits for. `may_answer` is the access table's word.
pub(crate) fn answer(
    task: &Task,
    decision: Option<&Decision>,
    may_answer: bool,
    now: Timestamp,
) -> Result<Answered, Failure> {
    let waiting =
        task.approval().filter(|approval| approval.expires_at > now).ok_or_else(not_pending)?;
    let pending = |text| Err(Failure::new(FailureCode::ApprovalPending, text));
    let decision = match (&waiting.wants, decision) {
        (Wanted::Connection(_), _) => return pending("A connection is needed. Make it first."),
        (Wanted::Answer(_), None) => return pending("A question is waiting. Answer it first."),
        (Wanted::Leave, None) => return pending("An approval is waiting. Answer it first."),
        (_, Some(decision)) => decision,
    };
    if !may_answer {
        return Err(direct_only());
    }
    let is_offered = |id: &String| {
        waiting.choices.iter().any(|c| c.id == *id && c.approves == decision.approved)
    };
    if !(decision.approval == waiting.id.to_string() && decision.choice.iter().all(is_offered)) {
        return Err(not_pending());
    }
    Ok(if waiting.parked { Answered::Resume } else { Answered::Wake })
}

/// A message as the answer to the question that a running tool has put, if the task waits for one.
pub(crate) fn as_answer(task: &Task, message: &Message) -> Option<Decision> {
    let asked = task.approval().filter(|it| matches!(it.wants, Wanted::Answer(_)))?;
    let data = message.parts.iter().find_map(|part| match &part.content {
        Content::Data(data) => Some(data.clone()),
        _ => None,
    });
    let answer = Some(data.unwrap_or_else(|| message.text().into()));
    Some(Decision { answer, ..Decision::new(asked.id, true) })
}

/// What the audit trail keeps of an answer to the approval that the task waits for.
pub(crate) fn deed(task: &Task, approved: bool) -> Option<Deed> {
    let Approval { call, tool, .. } = task.approval().filter(|it| it.wants == Wanted::Leave)?;
    let mut arguments = call.arguments.clone().unwrap_or_default();
    arguments.sort_all_objects();
    let digest = Sha256::digest(arguments.to_string());
    let arguments_sha256 = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    let (agent, tool) = (task.agent.clone(), tool.clone());
    Some(Deed::Approval { agent, task: task.id.0, approved, tool, arguments_sha256 })
}

pub(super) fn direct_only() -> Failure {
    Failure::new(FailureCode::ApprovalDirectOnly, "Only the person herself may answer an approval.")
}

pub(super) fn not_pending() -> Failure {
    Failure::new(FailureCode::ApprovalNotPending, "No such approval is waiting.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        conversation::{Session, SessionKey},
        principal::Name,
        task::{Choice, State, Status, TaskId},
    };

    fn actor() -> Principal {
        Principal::local().with_actor("concierge".parse::<Name>().unwrap())
    }

    fn verdict(
        owner: &Principal,
        approved: bool,
        choice: &str,
        micros: i64,
    ) -> Result<Answered, FailureCode> {
        let (id, asked_at) = (Uuid::from_u128(7), Timestamp::from_micros(0));
        let mut request = ApprovalRequest::new(ToolCall::new("1", "rm"), Duration::from_micros(5));
        request.choices = vec![
            Choice::new("once", "Once", true),
            Choice { always: true, ..Choice::new("always", "Always", true) },
            Choice { always: true, ..Choice::new("never", "Never", false) },
        ];
        let state = State::AwaitingApproval(ask(id, request, owner, false, asked_at).into());
        let session = Session::new(SessionKey(id), "c".into(), owner.clone(), "a".into(), asked_at);
        let task = Task::new(TaskId(id), owner.clone(), &session, Status::new(state, asked_at));
        let decision = Decision { choice: Some(choice.into()), ..Decision::new(id, approved) };
        answer(&task, Some(&decision), true, Timestamp::from_micros(micros))
            .map_err(|failure| failure.code)
    }

    #[test]
    fn a_standing_grant_is_for_the_persons_own_session() {
        assert_eq!(verdict(&Principal::local(), true, "always", 0), Ok(Answered::Wake));
        assert_eq!(verdict(&actor(), true, "always", 0), Err(FailureCode::ApprovalNotPending));
        assert_eq!(verdict(&actor(), true, "once", 0), Ok(Answered::Wake));
        assert_eq!(verdict(&actor(), false, "never", 0), Ok(Answered::Wake));
    }

    #[test]
    fn an_answer_must_agree_with_its_choice_and_come_in_time() {
        assert_eq!(verdict(&actor(), false, "once", 0), Err(FailureCode::ApprovalNotPending));
        assert_eq!(verdict(&actor(), true, "once", 4), Ok(Answered::Wake));
        assert_eq!(verdict(&actor(), true, "once", 5), Err(FailureCode::ApprovalNotPending));
    }
}
