//! The console.

use std::collections::BTreeSet;

use super::{Model, Reader, Secret, State, refusal, turns::Watcher};
use crate::story::{AGENTS, Agent, Console, Context, FAR, Label, SessionFilter, Turns, Who};

const NOT_FOUND: &str = "404";
const REFUSED: &str = "409";

impl Model {
    pub(super) fn console(&mut self, step: Label, who: Who, agent: Agent, act: Console) {
        self.secrets.insert(step, Secret::Said { by: who, session: None });
        let answer = match (act, refusal(who)) {
            (Console::Page | Console::Script | Console::Connected, _) => Ok(Some("ok".into())),
            (_, Some(status)) => Err(status),
            _ if !who.is_person() => Err("403"),
            _ => self.console_call(step, who, agent, act),
        };
        if let Some(answer) = answer.unwrap_or_else(|error| Some(error.into())) {
            self.tell(Reader::Http(who), step, answer);
        }
    }

    /// The answer, unless a watcher gives it.
    fn console_call(
        &mut self,
        step: Label,
        who: Who,
        agent: Agent,
        act: Console,
    ) -> Result<Option<String>, &'static str> {
        let find = |id| {
            let session = self.session_named(who, id);
            session.filter(|(_, it)| Self::admits(it, who, agent)).ok_or(NOT_FOUND)
        };
        let reached = |task| self.reached_task(who, agent, task).ok_or(NOT_FOUND);
        match act {
            Console::Overview => return Ok(Some(self.overview(who))),
            _ if !Self::serves(agent, who) => return Err(NOT_FOUND),
            Console::List(page_token) => {
                let listed = self.session_list(who, agent, SessionFilter { cwd: None, page_token });
                return Ok(Some(format!("{listed:?}")));
            }
            Console::Read(context, Turns { first, last }) => {
                let (_, session) = find(context)?;
                let wanted = first.unwrap_or(0)..=last.unwrap_or(usize::MAX);
                let has_run = |turn| session.history.iter().any(|(it, _)| it == turn);
                let turns = (1..).zip(&session.turns).filter(|(number, _)| wanted.contains(number));
                let turns = turns.map(|(_, turn)| turn).filter(|turn| has_run(*turn));
                return Ok(Some(format!("{:?}", Vec::from_iter(turns))));
            }
            Console::Follow(task) => {
                self.own_task(who, agent, task).ok_or(NOT_FOUND)?;
                self.tell(Reader::Http(who), step, "stream");
                self.watch(task, Watcher::Sender(who), step);
                return Ok(None);
            }
            Console::Delete(context) => self.erase_session(find(context)?.0),
            Console::Rename(context) => {
                let (key, _) = find(context)?;
                self.sessions.get_mut(&key).unwrap().turns.push(step);
            }
            Console::Retry(_) => return Err(NOT_FOUND),
            Console::Send(mood, context) => {
                let session = context.map(find).transpose()?.map_or(step, |(key, _)| key);
                if context.is_none() {
                    self.open_session(step, who, agent, Context::Of(step));
                }
                self.take_prompt(session, step, who, mood).ok_or(REFUSED)?;
                self.advance(session);
            }
            Console::Cancel(task) => {
                if !reached(task)?.state.has_ended() {
                    self.enter(task, State::Canceled);
                }
                return Ok(Some(self.tasks[&task].state.name().into()));
            }
            Console::Decide { task, turn, approved } => match reached(task)? {
                it if it.state == State::AwaitingApproval && it.turn == turn => {
                    self.decide(task, approved);
                }
                _ => return Err(REFUSED),
            },
            Console::Page | Console::Script | Console::Connected => {
                unreachable!("{act:?} is not a call")
            }
        }
        Ok(Some("ok".into()))
    }

    fn overview(&self, who: Who) -> String {
        let agents = AGENTS.into_iter().chain([FAR]).filter(|agent| Self::serves(agent, who));
        let agents =
            agents.map(|agent| (agent, self.session_list(who, agent, SessionFilter::default())));
        let tasks = self.tasks.iter().filter_map(|(label, task)| {
            let task = self.reached_task(who, task.agent, *label).filter(|it| !it.is_mirror)?;
            Some((label, task.agent, task.owner.actor, task.state.name()))
        });
        format!("{:?} {:?}", BTreeSet::from_iter(agents), BTreeSet::from_iter(tasks))
    }
}
