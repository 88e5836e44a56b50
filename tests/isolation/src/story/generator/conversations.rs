//! Steps at the A2A and ACP doors.

use super::Author;
use crate::{
    model::{State, Task},
    story::{
        AGENTS, Acp, Act, Agent, Binding, Call, Context, Editor, FAR, Label, MOODS, Mood, Options,
        Route, Say, Target, Wait, Who,
    },
};

impl<'a> Author<'a, '_> {
    pub(super) fn a2a(&mut self) -> Option<(Who, Act)> {
        let (who, agent, call) = match self.dice.below(111) {
            0..14 => self.opening(),
            14..32 => {
                let (who, agent, context) = self.near_a_session()?;
                let say = self.say();
                (who, agent, self.send(say, Target::In(context)))
            }
            32..48 => self.answer()?,
            48..56 | 102.. => {
                let (who, agent, context) = self.near_a_session()?;
                (who, agent, Call::List(self.task_filter(context)))
            }
            56 | 100 | 101 => {
                let cards = [Call::ExtendedCard, Call::ExtendedCard, Call::Card, Call::DefaultCard];
                (self.anybody(), self.dice.pick([AGENTS[0], FAR]), self.dice.pick(cards))
            }
            57..75 => {
                let hooked =
                    self.task(|task| !task.hooks.is_empty()).filter(|_| self.dice.percent(70));
                let (label, task) = hooked.or_else(|| self.task(|_| true))?;
                let calls = [Call::SetPush, Call::GetPush, Call::ListPush, Call::DeletePush];
                let is_bare = task.hooks.is_empty() && self.dice.percent(50);
                let call = if is_bare { Call::SetPush } else { self.dice.pick(calls) };
                (self.around(task.owner), task.agent, call(label))
            }
            _ => {
                let any = self.dice.percent(40);
                let (label, task) = self.task(|task| any || !task.state.has_ended())?;
                let calls = [Call::Get, Call::Cancel, Call::Subscribe, Call::Resume];
                (self.around(task.owner), task.agent, self.dice.pick(calls)(label))
            }
        };
        let agent = if self.dice.percent(8) { self.dice.pick(AGENTS) } else { agent };
        let binding = match (self.dice.pick([Binding::V1, Binding::V03, Binding::Rest]), call) {
            (Binding::V03, Call::List(_)) => Binding::V1,
            (binding, _) => binding,
        };
        let route = Route { agent, binding, replica: self.dice.below(2) };
        Some((who, Act::A2a(route, call, self.options(call))))
    }

    pub(super) fn acp(&mut self) -> Option<(Who, Act)> {
        let editor = self.dice.pick([Editor::Socket, Editor::Pipe, Editor::Socket, Editor::Lab]);
        let (who, editor, act) = match self.dice.below(106) {
            0..8 => (self.anybody(), editor, Acp::New),
            90..100 => return self.reuse_a_name(),
            8..15 | 100.. => (self.anybody(), editor, Acp::List(self.session_filter())),
            15..25 => {
                // The person walks in on a question that was put to her actor.
                let (_, task) =
                    self.task(|it| it.state == State::Asking && !it.owner.is_person())?;
                let (who, context) = (task.owner.person(), task.context);
                let line = self.model.editors.get(&(who, Editor::Pipe));
                let is_in = line.is_some_and(|line| line.attached.contains_key(&context));
                let act =
                    if is_in { Acp::Prompt(Mood::Reply, context) } else { Acp::Resume(context) };
                (who, Editor::Pipe, act)
            }
            25..50 => {
                let (who, _, context) = self.near_a_session()?;
                let (load, prompt) = (Acp::Load(context), Acp::Prompt(Mood::Reply, context));
                let others =
                    [Acp::Resume, Acp::Delete, Acp::Cancel, Acp::SetMode].map(|act| act(context));
                let other = self.dice.pick(others);
                (who, editor, self.dice.pick([load, load, load, prompt, other, other, other]))
            }
            50..63 => {
                let (label, task) = self.task(|task| task.prompt().is_some())?;
                let ((who, own), prompt) = task.prompt()?;
                let permit = Acp::Permit(prompt, self.dice.percent(70));
                // Naming another session must leave this prompt alone.
                let elsewhere = Acp::Cancel(Context::Named(self.dice.pick(Context::NAMES)));
                let cancel = self.dice.pick([Acp::CancelRequest(label), Acp::Cancel(task.context)]);
                let acts = [permit, permit, cancel, cancel, elsewhere];
                (who, if self.dice.percent(80) { own } else { editor }, self.dice.pick(acts))
            }
            _ => {
                let (&(who, editor), line) = self.dice.one_of(&self.model.editors)?;
                let context = self.dice.one_of(line.attached.keys().copied());
                let act = match self.dice.below(20) {
                    0 => Acp::HangUp,
                    1 => Acp::Authenticate(self.around(who)),
                    2 => Acp::Close(context?),
                    3 => Acp::SetMode(context?),
                    4 => Acp::SetOption(context?),
                    _ => Acp::Prompt(self.dice.pick(MOODS), context?),
                };
                (who, editor, act)
            }
        };
        Some((who, Act::Acp(editor, act)))
    }

    /// The next step towards a prompt in a session whose name has since gone to another.
    fn reuse_a_name(&mut self) -> Option<(Who, Act)> {
        let lines = self.model.editors.iter();
        let held = lines.flat_map(|(line, it)| it.attached.iter().map(|held| (*line, held)));
        let Some(((who, editor), (&context, key))) = held
            .filter(|(_, (context, _))| matches!(context, Context::Named(_)))
            .min_by_key(|it| it.1.1)
        else {
            let mut sessions = self.model.sessions.values().filter(|it| it.agent == AGENTS[0]);
            let named = sessions.find(|it| matches!(it.context, Context::Named(_)))?;
            return Some((named.owner, Act::Acp(Editor::Pipe, Acp::Resume(named.context))));
        };
        let other = if editor == Editor::Pipe { Editor::Socket } else { Editor::Pipe };
        let route = Route { agent: editor.agent(), binding: Binding::V1, replica: 0 };
        let act = match self.model.session_named(who, context) {
            Some((named, _)) if named == *key => Act::Acp(other, Acp::Delete(context)),
            None => Act::A2a(
                route,
                self.send(Say::Do(Mood::Reply), Target::In(context)),
                Options::default(),
            ),
            Some(_) => Act::Acp(editor, Acp::Prompt(Mood::Reply, context)),
        };
        Some((who, act))
    }

    fn opening(&mut self) -> (Who, Agent, Call) {
        let named = Target::In(Context::Named(self.dice.pick(Context::NAMES)));
        let (say, target) = (self.say(), self.dice.pick([Target::Fresh, named]));
        let agent = match say {
            Say::Stock => self.dice.pick(AGENTS),
            _ if self.dice.percent(15) => FAR,
            _ => AGENTS[0],
        };
        (self.anybody(), agent, self.send(say, target))
    }

    /// A message for a task that waits for one.
    fn answer(&mut self) -> Option<(Who, Agent, Call)> {
        let (label, task) = self.task(|task| task.state.needs_input())?;
        let (say, target) = if task.state == State::Asking || self.dice.percent(15) {
            (Say::Do(self.dice.pick(MOODS)), Target::On(label))
        } else {
            let say = Say::Decide(self.or_stale(task.turn), self.dice.percent(70));
            (say, self.dice.pick([Target::On(label), Target::In(task.context)]))
        };
        Some((self.around(task.owner), task.agent, self.send(say, target)))
    }

    fn say(&mut self) -> Say {
        if self.dice.percent(30) { Say::Stock } else { Say::Do(self.dice.pick(MOODS)) }
    }

    /// A repeat that blocks changes nothing, so there would be no telling when it had arrived.
    fn send(&mut self, say: Say, target: Target) -> Call {
        let wait = self.dice.pick([Wait::No, Wait::Block, Wait::Stream]);
        Call::Send(say, target, if say == Say::Stock { Wait::No } else { wait })
    }

    pub(super) fn near_a_session(&mut self) -> Option<(Who, Agent, Context)> {
        let session = self.dice.one_of(self.model.sessions.values())?;
        let context = match session.context {
            Context::Of(label) => Context::Of(self.or_stale(label)),
            named => named,
        };
        Some((self.around(session.owner), session.agent, context))
    }

    pub(super) fn task(&mut self, fits: impl Fn(&Task) -> bool) -> Option<(Label, &'a Task)> {
        let (label, task) = self.dice.one_of(self.model.tasks.iter().filter(|(_, t)| fits(t)))?;
        Some((self.or_stale(*label), task))
    }
}
