//! Whether a post is accepted, and what follows from it.

use serde_json::Value;

use super::{
    Stamp,
    change::{Facts, NoStep},
    channel::{ChannelRecord, LastTurn},
    member::{Member, passes},
    opening::MAX_PARTICIPANTS,
    screening::{Answers, Screening},
    step::Step,
    task::TaskRecord,
    turns,
};
use crate::hub::{AgentId, ChannelState, EndpointId, Envelope, ErrorCode, HubError, event};

const MAX_CANCEL_REASON: usize = 500;

/// The order of the checks is part of the protocol: the first that applies decides.
pub(super) fn post(
    envelope: &Envelope,
    from: EndpointId,
    facts: Facts,
    answers: &Answers,
    stamp: Stamp,
) -> Result<Step, NoStep> {
    let is_sender =
        |member: &Member| member.id == envelope.sender_id && member.endpoint == Some(from);
    let seat = facts.members.iter().position(is_sender).ok_or_else(HubError::not_bound)?;
    let mut step = Step::resume(facts.channel, facts.members, stamp)?;
    if let Some(first) = facts.repeated {
        step.posted = first;
        return Ok(step);
    }
    // An outsider is turned away first, so that the reasons below tell it nothing of the channel.
    if !step.channel.has(envelope.sender_id) {
        step.task = Some(admit_outsider(&step.channel, envelope, facts.task)?);
    }
    check_shape(&step.channel, envelope)?;
    let is_listed = |id| envelope.audience.as_ref().is_some_and(|listed| listed.contains(&id));
    let screening = Screening::new(&step.members[seat], &step.members, None, is_listed, answers)?;
    screening.check_outbound(&step.members[seat])?;
    check_depth(&step.members[seat], envelope)?;
    if !envelope.answers_invite() {
        step.members[seat].spend_token(stamp.now.0)?;
    }
    let is_owed =
        |member: &Member| envelope.is_addressed_to(member.id) && screening.admits_sender(member);
    if envelope.is_content() {
        step.members.iter().filter(|member| is_owed(member)).try_for_each(check_inbox)?;
        step.channel.course.silent_since = Some(stamp.now.0);
    }
    let ending = turns::advance(&mut step.channel, envelope)?;
    step.posted = step.append(envelope.clone(), is_owed)?;
    if step.channel.is_turn(&envelope.event_type) {
        let readable = step.channel.speaker().is_some_and(|next| envelope.is_readable_by(next));
        step.channel.course.last_turn =
            Some(LastTurn { id: step.posted, at: stamp.now.0, readable });
    }
    match ending {
        Some(reason) => step.end(ChannelState::Closed, &reason)?,
        None => shake_hands(&mut step, &envelope.event_type, envelope.sender_id)?,
    }
    Ok(step)
}

fn check_shape(channel: &ChannelRecord, envelope: &Envelope) -> Result<(), HubError> {
    let fault = if envelope.is_lifecycle() && !envelope.answers_invite() {
        "Only the hub posts ag2.channel events, other than invite.ack and invite.reject."
    } else if channel.ended_at().is_some() {
        "The channel has ended."
    } else if envelope.is_content() && channel.course.state == ChannelState::Pending {
        "The channel is still pending: not every invitee has accepted."
    } else if envelope.audience.as_ref().is_some_and(|listed| listed.len() > MAX_PARTICIPANTS) {
        "The audience lists more identities than a channel can have."
    } else if !envelope.audience.iter().flatten().all(|&listed| channel.has(listed)) {
        "The audience goes beyond the channel's participants."
    } else {
        return Ok(());
    };
    Err(HubError::protocol(fault))
}

/// An outsider may ask a task's owner to cancel it, once, and can say little else that way.
fn admit_outsider(
    channel: &ChannelRecord,
    envelope: &Envelope,
    task: Option<TaskRecord>,
) -> Result<TaskRecord, HubError> {
    let data = &envelope.event_data;
    let text = |key| data.get(key).and_then(Value::as_str);
    let fits = |record: &TaskRecord| {
        record.live().is_some_and(|task| {
            channel.course.state == ChannelState::Active
                && task.channel_id == Some(channel.id())
                && envelope.audience.as_deref() == Some(&[task.owner_id])
                && data.len() == 2
                && text("task_id") == Some(task.task_id.as_str())
                && text("reason").is_some_and(|why| why.chars().nth(MAX_CANCEL_REASON).is_none())
                && !record.cancel_askers.contains(&envelope.sender_id)
        })
    };
    let outsider = || HubError::protocol("The sender is not a participant of the channel.");
    let mut record = task.filter(fits).ok_or_else(outsider)?;
    record.cancel_askers.push(envelope.sender_id);
    Ok(record)
}

fn check_depth(sender: &Member, envelope: &Envelope) -> Result<(), HubError> {
    let most = sender.rule.limits.delegation_depth;
    if passes(envelope.depth, most) {
        return Err(HubError::denied(format!("The depth passes the delegation_depth of {most}.")));
    }
    Ok(())
}

fn check_inbox(recipient: &Member) -> Result<(), HubError> {
    if recipient.may_overflow(1) {
        let message = format!("The inbox of {} is full.", recipient.name);
        return Err(HubError::new(ErrorCode::InboxFull, message));
    }
    Ok(())
}

fn shake_hands(step: &mut Step, event_type: &str, sender: AgentId) -> Result<(), HubError> {
    if step.channel.course.state != ChannelState::Pending || sender == step.channel.creator() {
        return Ok(());
    }
    let course = &mut step.channel.course;
    if matches!(event_type, event::INVITE_ACK | event::INVITE_REJECT) {
        course.pending_acks.retain(|&invitee| invitee != sender);
    }
    if event_type == event::INVITE_REJECT {
        course.rejected_by.push(sender);
        return step.end(ChannelState::Closed, "invite_rejected");
    }
    if course.pending_acks.is_empty() { step.activate() } else { Ok(()) }
}
