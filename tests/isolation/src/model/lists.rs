//! Lists of tasks and of sessions. A filter only ever narrows what she reaches.

use std::collections::BTreeSet;

use super::{Model, Task};
use crate::story::{Agent, Context, Label, SessionFilter, TaskFilter, Who};

const DEFAULT_PAGE_SIZE: usize = 50;

impl Model {
    /// All the pages together. The total takes no account of where they start.
    pub(super) fn task_list(&self, who: Who, agent: Agent, filter: TaskFilter) -> String {
        let TaskFilter { context, state, since, page_token, page_size, artifacts } = filter;
        let matches = |task: &&Task| {
            context.is_none_or(|it| it == task.context)
                && state.is_none_or(|it| it == task.state.name())
                && since.is_none_or(|it| it <= task.changed)
        };
        let reached = self.tasks.keys().filter_map(|label| self.reached_task(who, agent, *label));
        let matching = Vec::from_iter(reached.filter(matches));
        let listed = matching.iter().filter(|task| page_token.is_none_or(|it| task.changed < it));
        let length = self.history_lengths.get(&self.now).copied();
        let mut gists = Vec::from_iter(listed.map(|task| (task.gist(length), artifacts)));
        gists.sort();
        let pages = gists.len().div_ceil(page_size.unwrap_or(DEFAULT_PAGE_SIZE)).max(1);
        format!("{} tasks, {pages} pages: {gists:?}", matching.len())
    }

    /// The model does not know in what order the tasks that one step changed are listed.
    pub(super) fn is_ambiguous(&self, who: Who, agent: Agent, page_token: Label) -> bool {
        let others = self.tasks.keys().filter(|label| **label != page_token);
        let mut reached = others.filter_map(|label| self.reached_task(who, agent, *label));
        reached.any(|task| task.changed == page_token)
    }

    pub(super) fn session_list(
        &self,
        who: Who,
        agent: Agent,
        SessionFilter { cwd, page_token }: SessionFilter,
    ) -> BTreeSet<Context> {
        let listed = self.sessions.iter().filter(|(key, session)| {
            let active = session.turns.last().unwrap_or(key);
            Self::admits(session, who, agent)
                && cwd.is_none_or(|it| it == session.cwd)
                && page_token.is_none_or(|it| *active < it)
        });
        listed.map(|(_, session)| session.context).collect()
    }
}
