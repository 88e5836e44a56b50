//! The ACP door.

use std::collections::BTreeMap;

use super::{Line, Model, Reader, Secret, State, Task, may_approve, refusal, turns::Watcher};
use crate::story::{Acp, Context, Cwd, Editor, Label, Mood, NOBODY, Who};

const SIGN_IN_FIRST: &str = "-32000";
const NO_SESSION: &str = "-32002";
const OUT_OF_ORDER: &str = "-32600";

pub(crate) struct Connection {
    signed_in: bool,
    /// The session that each id meant when it was attached.
    pub(crate) attached: BTreeMap<Context, Label>,
}

impl Model {
    pub(super) fn acp(&mut self, step: Label, line: Line, act: Acp) -> Option<()> {
        let (who, _) = line;
        if let Some(status) = refusal(who).filter(|_| who != NOBODY && line.1 == Editor::Socket) {
            self.tell(Reader::Editor(line), step, status);
            return Some(());
        }
        let signed_in = self.editors.get(&line).map_or(!who.is_turned_away(), |it| it.signed_in);
        match act {
            Acp::Authenticate(other) if who.is_turned_away() || other.is_turned_away() => {
                return None;
            }
            Acp::HangUp => return self.editors.contains_key(&line).then(|| self.leave(line)),
            // Under a running turn the answer depends on its replica, which the model leaves out.
            Acp::SetMode(context) | Acp::SetOption(context) if self.is_running(line, context) => {
                return None;
            }
            Acp::Permit(prompt, yes) => {
                let is_asked = |it: &Task| {
                    it.prompt() == Some((line, prompt)) && it.state == State::AwaitingApproval
                };
                let task = *self.tasks_where(is_asked).first().filter(|_| may_approve(who))?;
                match yes && !signed_in {
                    true => self.enter(task, State::Canceled),
                    false => self.decide(task, yes),
                }
                return Some(());
            }
            _ => {}
        }
        self.editors.entry(line).or_insert(Connection { signed_in, attached: BTreeMap::new() });
        self.secrets.insert(step, Secret::Said { by: who, session: None });
        let answer = match act {
            Acp::Cancel(context) => Ok(self.cancel(line, |task| task.context == context)),
            Acp::CancelRequest(prompt) => Ok(self.cancel(line, |task| task.turn == prompt)),
            Acp::Authenticate(other) => self.authenticate(line, other),
            _ if !signed_in => Err(SIGN_IN_FIRST),
            _ => self.request(step, line, act),
        };
        if let Some(answer) = answer.unwrap_or_else(|error| Some(error.into())) {
            self.tell(Reader::Editor(line), step, answer);
        }
        Some(())
    }

    /// A connection's principal never changes.
    fn authenticate(&mut self, line: Line, who: Who) -> Result<Option<String>, &'static str> {
        if who != line.0 || line.1 == Editor::Socket {
            return Err(OUT_OF_ORDER);
        }
        self.editor(line).signed_in = true;
        Ok(Some("ok []".into()))
    }

    fn request(
        &mut self,
        step: Label,
        line: Line,
        act: Acp,
    ) -> Result<Option<String>, &'static str> {
        let (who, agent) = (line.0, line.1.agent());
        let find = |id| self.session_named(who, id).filter(|(_, it)| Self::admits(it, who, agent));
        let mut replay = Vec::new();
        match act {
            Acp::Prompt(mood, context) => return self.prompt(step, line, mood, context),
            Acp::List(filter) => {
                return Ok(Some(format!("{:?}", self.session_list(who, agent, filter))));
            }
            Acp::New => {
                self.open_session(step, who, agent, Context::Of(step));
                self.sessions.get_mut(&step).unwrap().cwd = Cwd::Of(step);
                self.editor(line).attached.insert(Context::Of(step), step);
            }
            Acp::Load(context) | Acp::Resume(context) => {
                let (key, session) = find(context).ok_or(NO_SESSION)?;
                if matches!(act, Acp::Load(_)) {
                    replay.extend(session.history.iter().map(|(turn, _)| *turn));
                }
                self.editor(line).attached.insert(context, key);
            }
            Acp::SetMode(context) | Acp::SetOption(context) => {
                self.attached(line, context)?;
                who.is_person().then_some(()).ok_or(OUT_OF_ORDER)?;
            }
            Acp::Close(context) => {
                self.cancel(line, |task| task.context == context);
                self.editor(line).attached.remove(&context);
            }
            Acp::Delete(context) => {
                let erasable = find(context).filter(|(_, it)| who.is_person() || !it.person_spoke);
                if let Some((key, _)) = erasable {
                    self.erase_session(key);
                    self.editor(line).attached.remove(&context);
                }
            }
            _ => unreachable!("{act:?} is not about sessions"),
        }
        Ok(Some(format!("ok {replay:?}")))
    }

    fn prompt(
        &mut self,
        step: Label,
        line: Line,
        mood: Mood,
        context: Context,
    ) -> Result<Option<String>, &'static str> {
        let session = self.attached(line, context)?;
        let task = self.take_prompt(session, step, line.0, mood).ok_or(OUT_OF_ORDER)?;
        self.watch(task, Watcher::Prompt(line), step);
        self.advance(session);
        Ok(None)
    }

    /// Whether a turn is under way in the session that this connection has attached by that id.
    fn is_running(&self, line: Line, context: Context) -> bool {
        let key = self.editors.get(&line).and_then(|it| it.attached.get(&context));
        key.and_then(|key| self.sessions.get(key)).is_some_and(|it| !it.queue.is_empty())
    }

    fn attached(&self, line: Line, context: Context) -> Result<Label, &'static str> {
        let attached = self.editors[&line].attached.get(&context).copied();
        attached.filter(|key| self.sessions.contains_key(key)).ok_or(NO_SESSION)
    }

    /// Cancels some of this connection's own prompts, the last first. There is no answer.
    fn cancel(&mut self, line: Line, named: impl Fn(&Task) -> bool) -> Option<String> {
        let is_its_own = |task: &Task| task.prompt().is_some_and(|(from, _)| from == line);
        let mut tasks = self.tasks_where(|task| is_its_own(task) && named(task));
        tasks.sort_by_key(|task| self.tasks[task].turn);
        tasks.into_iter().rev().for_each(|task| self.enter(task, State::Canceled));
        None
    }

    pub(super) fn leave(&mut self, line: Line) {
        self.cancel(line, |_| true);
        self.editors.remove(&line);
        self.outcome.heard.retain(|((reader, _), _)| *reader != Reader::Editor(line));
    }

    pub(super) fn sign_editors_out(&mut self, who: Who) {
        let hers = self.editors.iter_mut().filter(|((owner, _), _)| *owner == who);
        hers.for_each(|(_, connection)| connection.signed_in = false);
    }

    fn editor(&mut self, line: Line) -> &mut Connection {
        self.editors.get_mut(&line).unwrap()
    }
}
