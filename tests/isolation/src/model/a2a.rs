//! The A2A door.

use super::{Model, Reader, Secret, State, Task, may_approve, refusal, turns::Watcher};
use crate::story::{Agent, Call, Context, FAR, Label, Mood, Name, Options, Say, Target, Wait, Who};

const NOT_FOUND: &str = "TASK_NOT_FOUND";
const UNSUPPORTED: &str = "UNSUPPORTED_OPERATION";

/// A request.
#[derive(Clone, Copy)]
struct Sent {
    step: Label,
    who: Who,
    agent: Agent,
    options: Options,
}

/// What becomes of a message.
enum Verdict {
    /// It takes a turn in this session, as this task.
    Turn { session: Label, task: Label },
    /// It opens a session.
    Opens(Context),
    /// It repeats this task's first message.
    Repeats(Label),
    /// It settles this task's approval.
    Decides(Label, bool),
    /// This task's approval keeps waiting.
    Rebuffed(Label, &'static str),
    /// It becomes a task that is born failed.
    Refused(&'static str),
}

impl Model {
    pub(super) fn a2a(
        &mut self,
        step: Label,
        who: Who,
        agent: Agent,
        call: Call,
        options: Options,
    ) -> Option<()> {
        // A stock message has its marker in metadata, which does not cross the bridge.
        if agent == FAR && matches!(call, Call::Send(Say::Stock, ..)) {
            return None;
        }
        if let Call::List(filter) = call
            && filter.page_token.is_some_and(|token| self.is_ambiguous(who, agent, token))
        {
            return None;
        }
        self.secrets.insert(step, Secret::Said { by: who, session: None });
        self.history_lengths.extend(options.history_length.map(|length| (step, length)));
        let answer = match refusal(who) {
            Some(status) => Err(status),
            None if !Self::serves(agent, who) => Err("404"),
            None => self.call(Sent { step, who, agent, options }, call),
        };
        if let Some(answer) = answer.unwrap_or_else(|error| Some(error.into())) {
            self.tell(Reader::Http(who), step, answer);
        }
        Some(())
    }

    /// The answer, unless a watcher gives it.
    fn call(&mut self, sent: Sent, call: Call) -> Result<Option<String>, &'static str> {
        let Sent { step, who, agent, options } = sent;
        let reached = |label| self.reached_task(who, agent, label).ok_or(NOT_FOUND);
        let own = |label| self.own_task(who, agent, label).ok_or(NOT_FOUND);
        Ok(Some(match call {
            Call::Send(say, target, wait) => return self.send(sent, say, target, wait),
            Call::Get(task) => reached(task)?.gist(options.history_length),
            Call::List(filter) => self.task_list(who, agent, filter),
            Call::Cancel(task) => {
                if !reached(task)?.state.has_ended() {
                    self.enter(task, State::Canceled);
                }
                self.tasks[&task].gist(None)
            }
            Call::Subscribe(task) if own(task)?.state.has_ended() => return Err(UNSUPPORTED),
            Call::Subscribe(task) | Call::Resume(task) => {
                own(task)?;
                self.tell(Reader::Http(who), step, "stream");
                self.watch(task, Watcher::Subscriber(who), step);
                return Ok(None);
            }
            Call::GetPush(task) => {
                let hook = own(task)?.hooks.iter().find(|(id, _)| *id == options.hook_id());
                format!("hooks {:?}", [hook.ok_or(NOT_FOUND)?.1])
            }
            Call::ListPush(task) => {
                format!("hooks {:?}", Vec::from_iter(own(task)?.hooks.iter().map(|hook| hook.1)))
            }
            Call::SetPush(task) => {
                own(task)?;
                self.set_hook(sent, task, options.hook_id());
                format!("hooks {:?}", [step.of_hook()])
            }
            Call::DeletePush(task) => {
                own(task)?;
                self.tasks.get_mut(&task).unwrap().hooks.retain(|(id, _)| *id != options.hook_id());
                "hooks []".into()
            }
            Call::Card => format!("card of {agent}"),
            Call::DefaultCard => return Err("404"),
            Call::ExtendedCard => return Err(UNSUPPORTED),
        }))
    }

    fn set_hook(&mut self, Sent { step, who, .. }: Sent, task: Label, id: Name) {
        let hooks = &mut self.tasks.get_mut(&task).unwrap().hooks;
        hooks.retain(|(known, _)| *known != id);
        hooks.push((id, step.of_hook()));
        self.secrets.insert(step.of_hook(), Secret::Hook(who, task));
    }

    fn judge(&self, sent: Sent, say: Say, target: Target) -> Result<Verdict, &'static str> {
        let Sent { step, who, agent, .. } = sent;
        let is_first = |it: &Task| it.stock == Some(target) && it.owner == who && it.agent == agent;
        if let (Say::Stock, Some(first)) = (say, self.tasks_where(is_first).first()) {
            return Ok(Verdict::Repeats(*first));
        }
        let turn = |session, task| match self.is_full(session) {
            true => Verdict::Refused("thread_busy"),
            false => Verdict::Turn { session, task },
        };
        let context = match target {
            Target::Fresh => Context::Of(step),
            Target::In(context) => context,
            Target::On(label) => {
                let task = self.own_task(who, agent, label).ok_or(NOT_FOUND)?;
                return match task.state {
                    State::Asking if matches!(say, Say::Decide(..)) && !may_approve(who) => {
                        Ok(self.meet_approval(who, say, label))
                    }
                    State::Asking => Ok(turn(task.session.unwrap(), label)),
                    State::AwaitingApproval => Ok(self.meet_approval(who, say, label)),
                    _ => Err(UNSUPPORTED),
                };
            }
        };
        let session = self.session_named(who, context);
        let head = session.and_then(|(_, session)| session.queue.first().copied());
        let waiting = head.filter(|head| self.tasks[head].state == State::AwaitingApproval);
        Ok(match (session, waiting) {
            (Some((_, it)), _) if !Self::admits(it, who, agent) => Verdict::Refused("forbidden"),
            (_, Some(task)) => match self.reached_task(who, agent, task) {
                Some(_) => self.meet_approval(who, say, task),
                None => Verdict::Refused("thread_busy"),
            },
            _ if matches!(say, Say::Decide(..)) => Verdict::Refused("approval_not_pending"),
            (Some((session, _)), _) => turn(session, step),
            (None, _) => Verdict::Opens(context),
        })
    }

    fn meet_approval(&self, who: Who, say: Say, task: Label) -> Verdict {
        match say {
            Say::Decide(..) if !may_approve(who) => Verdict::Rebuffed(task, "approval_direct_only"),
            Say::Decide(turn, yes) if turn == self.tasks[&task].turn => Verdict::Decides(task, yes),
            Say::Decide(..) => Verdict::Rebuffed(task, "approval_not_pending"),
            _ => Verdict::Rebuffed(task, "approval_pending"),
        }
    }

    fn send(
        &mut self,
        sent: Sent,
        say: Say,
        target: Target,
        wait: Wait,
    ) -> Result<Option<String>, &'static str> {
        let Sent { step, who, agent, options } = sent;
        let mood = if let Say::Do(mood) = say { mood } else { Mood::Reply };
        let named = if let Target::In(context) = target { context } else { Context::Of(step) };
        match self.judge(sent, say, target)? {
            Verdict::Repeats(task) => self.answer(sent, wait, task),
            Verdict::Rebuffed(task, code) if wait != Wait::Stream => {
                return Ok(Some(self.shown_to(step, task) + code));
            }
            Verdict::Rebuffed(task, _) => self.answer(sent, wait, task),
            Verdict::Refused(code) => {
                self.tasks.insert(step, Task::new(step, who, agent, named));
                self.enter(step, State::Failed(code));
                self.answer(sent, wait, step);
            }
            Verdict::Opens(context) => {
                self.open_session(step, who, agent, context);
                return self.send(sent, say, target, wait);
            }
            Verdict::Turn { session, task } => {
                self.enqueue(session, task, step, who, mood);
                options.hook.inspect(|id| self.set_hook(sent, task, id));
                if say == Say::Stock {
                    self.tasks.get_mut(&task).unwrap().stock = Some(target);
                }
                self.answer(sent, wait, task);
                self.advance(session);
            }
            Verdict::Decides(task, approved) if target == Target::On(task) => {
                let waiting = self.tasks.get_mut(&task).unwrap();
                waiting.messages.push(step);
                waiting.state = State::Working;
                self.answer(sent, wait, task);
                self.decide(task, approved);
            }
            // Sent on the context, the answer is a task of her own that takes the same outcome.
            Verdict::Decides(task, approved) => {
                let session = self.tasks[&task].session;
                let spoken_in = self.sessions.get_mut(&session.unwrap()).unwrap();
                spoken_in.person_spoke |= who.is_person();
                spoken_in.turns.push(step);
                let mirror = Task { is_mirror: true, ..Task::new(step, who, agent, named) };
                self.tasks.insert(step, Task { session, state: State::Working, ..mirror });
                self.answer(sent, wait, step);
                self.decide(task, approved);
                self.enter(step, State::Completed);
            }
        }
        Ok(None)
    }

    fn answer(&mut self, Sent { step, who, .. }: Sent, wait: Wait, task: Label) {
        match wait {
            Wait::No => self.tell(Reader::Http(who), step, self.shown_to(step, task)),
            Wait::Block => self.watch(task, Watcher::Call(who), step),
            Wait::Stream => {
                self.tell(Reader::Http(who), step, "stream");
                self.watch(task, Watcher::Sender(who), step);
            }
        }
    }

    /// Her streams and blocking calls end with her credential. Their tasks go on.
    pub(super) fn cut_requests(&mut self, who: Who) {
        let hers = [Watcher::Call(who), Watcher::Sender(who), Watcher::Subscriber(who)];
        let watchers = self.tasks.values_mut().map(|task| &mut task.watchers);
        let cut = watchers.flat_map(|all| all.extract_if(.., |(it, _)| hers.contains(it)));
        for (watcher, step) in Vec::from_iter(cut) {
            self.tell(Reader::Http(who), step, if watcher == hers[0] { "401" } else { "cut" });
        }
    }
}
