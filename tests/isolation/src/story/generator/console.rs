//! Steps at the console.

use super::Author;
use crate::{
    model::State,
    story::{AGENTS, Act, Console, FAR, MOODS, Who},
};

impl Author<'_, '_> {
    pub(super) fn console(&mut self) -> Option<(Who, Act)> {
        let mood = self.dice.pick(MOODS);
        let (who, agent, act) = match self.dice.below(100) {
            0..4 => (
                self.anybody(),
                AGENTS[0],
                self.dice.pick([Console::Page, Console::Script, Console::Connected]),
            ),
            4..16 => (self.anybody(), AGENTS[0], Console::Overview),
            16..28 => {
                let list = Console::List(self.session_page_token());
                let act = self.dice.pick([list, Console::Send(mood, None)]);
                (self.anybody(), self.dice.pick([AGENTS[0], AGENTS[0], FAR]), act)
            }
            28..56 => {
                let (who, agent, context) = self.near_a_session()?;
                let (read, send) =
                    (Console::Read(context, self.turns()), Console::Send(mood, Some(context)));
                let other = self.dice.pick([
                    Console::Delete,
                    Console::Delete,
                    Console::Rename,
                    Console::Retry,
                ])(context);
                (who, agent, self.dice.pick([read, send, other]))
            }
            56..70 => {
                let any = self.dice.percent(15);
                let (task, it) = self.task(|it| any || it.state == State::AwaitingApproval)?;
                let (turn, approved) = (self.or_stale(it.turn), self.dice.percent(70));
                (self.around(it.owner), it.agent, Console::Decide { task, turn, approved })
            }
            70..84 => {
                // She follows her running task, and then loses her credential.
                let (task, it) =
                    self.task(|it| it.state == State::Working && it.owner.is_person())?;
                if it.is_streamed() {
                    return Some((it.owner, Act::Revoke));
                }
                (it.owner, it.agent, Console::Follow(task))
            }
            _ => {
                let any = self.dice.percent(40);
                let (task, it) = self.task(|it| any || !it.state.has_ended())?;
                let act = self.dice.pick([Console::Follow, Console::Cancel]);
                (self.around(it.owner), it.agent, act(task))
            }
        };
        // An actor gets no further than the door, so most steps are people's.
        let who = if self.dice.percent(75) { who.person() } else { who };
        let agent = if self.dice.percent(8) { self.dice.pick(AGENTS) } else { agent };
        Some((who, Act::Console(agent, self.dice.below(2), act)))
    }
}
