//! Optional parameters. A filter is mostly drawn from something that exists, whoever's it is, so
//! that a query which lost its scope would find it.

use super::Author;
use crate::story::{
    AgentFilter, Call, Context, Cwd, Extras, HubTaskFilter, Label, Options, Restriction, Say,
    SessionFilter, TaskFilter, Turns,
};

/// Those of A2A that no task of a story is ever in.
const OTHER_STATES: [&str; 2] = ["rejected", "auth-required"];

impl Author<'_, '_> {
    pub(super) fn extras(&mut self) -> Option<Extras> {
        let ids_of = self.dice.one_of(self.model.tasks.keys().copied());
        let ids_of = ids_of.or_else(|| self.dice.one_of(self.model.identities.keys().copied()));
        let extras = Extras { names_of: self.someone(), ids_of: ids_of.unwrap_or(Label(0)) };
        self.dice.percent(35).then_some(extras)
    }

    pub(super) fn options(&mut self, call: Call) -> Options {
        let hooks = match call {
            Call::Send(Say::Decide(..), ..) => 0,
            Call::Send(..) => 12,
            _ => 40,
        };
        let hook = self.dice.maybe(hooks, ["hook", "Hook"]);
        Options { history_length: self.dice.maybe(25, 0..3), hook }
    }

    pub(super) fn task_filter(&mut self, context: Context) -> TaskFilter {
        let tasks = &self.model.tasks;
        let states = tasks.values().map(|task| task.state.name());
        TaskFilter {
            context: self.dice.percent(25).then_some(context),
            state: self.dice.maybe(25, states).or_else(|| self.dice.maybe(3, OTHER_STATES)),
            since: self.dice.maybe(25, tasks.keys().copied()),
            page_token: self.dice.maybe(25, tasks.keys().copied()).map(|it| self.or_stale(it)),
            page_size: self.dice.maybe(80, [1, 2, 4]),
            artifacts: self.dice.percent(70),
        }
    }

    pub(super) fn session_filter(&mut self) -> SessionFilter {
        let cwds = self.model.sessions.values().map(|session| session.cwd);
        let cwd = self.dice.maybe(40, cwds.chain([Cwd::Root]));
        SessionFilter { cwd, page_token: self.session_page_token() }
    }

    pub(super) fn session_page_token(&mut self) -> Option<Label> {
        self.dice.maybe(35, self.model.sessions.keys().copied()).map(|it| self.or_stale(it))
    }

    pub(super) fn turns(&mut self) -> Turns {
        Turns { first: self.dice.maybe(30, 0..4), last: self.dice.maybe(30, 0..4) }
    }

    pub(super) fn agent_filter(&mut self) -> AgentFilter {
        let resumes = || self.model.identities.values().map(|identity| identity.resume);
        AgentFilter {
            capability: self.dice.maybe(20, resumes()),
            summary: self.dice.maybe(20, resumes()),
            human: self.dice.maybe(25, [false, true]),
            by_name: self.dice.percent(50),
            limit: self.dice.maybe(40, 0..4),
        }
    }

    pub(super) fn restriction(&mut self) -> Option<Restriction> {
        use Restriction::{AddressesOnly, HearsOnly, JoinsNothing, OpensNothing};
        let name = self.dice.one_of(self.model.identities.values())?.name;
        self.dice.maybe(80, [HearsOnly(name), AddressesOnly(name), OpensNothing, JoinsNothing])
    }

    pub(super) fn hub_task_filter(&mut self) -> HubTaskFilter {
        let (model, dice) = (self.model, &mut self.dice);
        let records = || model.hub_tasks.values();
        HubTaskFilter {
            owner: dice.maybe(30, records().flat_map(|it| it.keepers.iter().copied())),
            channel: dice.maybe(35, records().filter_map(|it| it.channel)),
            state: dice.maybe(30, records().map(|it| model.state_of(it))),
            limit: dice.maybe(20, 0..3),
        }
    }
}
