//! Writes stories. It follows the model as it goes, so that most steps are about things that
//! exist. About half are taken by whoever has the right, and the rest by anybody.

mod console;
mod conversations;
mod hub;
mod parameters;

use proptest::{
    strategy::{NewTree, Strategy, ValueTree},
    test_runner::TestRunner,
};

use super::{
    Act, Event, Label, NOBODY, Step, Story, TURNED_AWAY, Who,
    cast::{LEADS, LOOKALIKES},
    shrinking::Shrinking,
};
use crate::model::{Model, State};

pub(crate) const STEPS: usize = 80;

/// Stories in which the doors are used in these proportions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stories {
    a2a: usize,
    acp: usize,
    hub: usize,
    console: usize,
}

impl Stories {
    pub(crate) const MIXED: Self = Self { a2a: 30, acp: 22, hub: 40, console: 10 };
    pub(crate) const MOSTLY_CONVERSATIONS: Self = Self { a2a: 50, acp: 36, hub: 6, console: 18 };
    pub(crate) const MOSTLY_HUB: Self = Self { a2a: 2, acp: 2, hub: 120, console: 1 };
}

impl Strategy for Stories {
    type Tree = Shrinking;
    type Value = Story;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let mut dice = Dice(runner);
        let mut cast = Vec::from(LEADS);
        cast.extend([(); 3].map(|()| dice.pick(LOOKALIKES)));
        let (mut model, mut steps) = (Model::default(), Vec::new());
        while steps.len() < STEPS {
            let label = Label(steps.len() + 1);
            let mut author = Author { dice: &mut dice, cast: &cast, model: &model, label };
            let Some((who, act)) = author.step(*self) else { continue };
            let step = Step { label, who, act, extras: author.extras() };
            steps.extend(model.apply(&step).map(|_| step));
        }
        Ok(Shrinking::new(Story(steps)))
    }
}

struct Dice<'r>(&'r mut TestRunner);

impl Dice<'_> {
    fn below(&mut self, bound: usize) -> usize {
        (0..bound).new_tree(self.0).unwrap().current()
    }

    fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    fn pick<T: Copy, const N: usize>(&mut self, options: [T; N]) -> T {
        options[self.below(N)]
    }

    /// `chance` times in a hundred, one of the options.
    fn maybe<T>(&mut self, chance: usize, options: impl IntoIterator<Item = T>) -> Option<T> {
        self.percent(chance).then(|| self.one_of(options))?
    }

    fn one_of<T>(&mut self, options: impl IntoIterator<Item = T>) -> Option<T> {
        let mut options = Vec::from_iter(options);
        (!options.is_empty()).then(|| options.swap_remove(self.below(options.len())))
    }
}

/// Writes one step. Its methods return `None` when the story has nothing for it to be about.
struct Author<'a, 'r> {
    dice: &'a mut Dice<'r>,
    cast: &'a [Who],
    model: &'a Model,
    label: Label,
}

impl Author<'_, '_> {
    fn step(&mut self, Stories { a2a, acp, hub, console }: Stories) -> Option<(Who, Act)> {
        match self.dice.below(a2a + acp + hub + console + 8) {
            roll if roll < a2a => self.a2a(),
            roll if roll < a2a + acp => self.acp(),
            roll if roll < a2a + acp + hub => self.hub(),
            roll if roll < a2a + acp + hub + console => self.console(),
            _ => self.event(),
        }
    }

    fn event(&mut self) -> Option<(Who, Act)> {
        let event = match self.dice.below(400) {
            // The hub looks at its deadlines twice a second, so this is slow.
            0 => Event::ChannelsExpire,
            1..=10 => Event::Restart,
            11..=35 => Event::TasksExpire,
            36..=60 => return Some((self.someone(), Act::Revoke)),
            _ => {
                let working = self.model.tasks.values().filter(|task| task.state == State::Working);
                Event::Finish(self.dice.one_of(working)?.turn)
            }
        };
        Some((NOBODY, Act::World(event)))
    }

    fn someone(&mut self) -> Who {
        self.cast[self.dice.below(self.cast.len())]
    }

    fn anybody(&mut self) -> Who {
        if self.dice.percent(3) { self.dice.pick(TURNED_AWAY) } else { self.someone() }
    }

    /// The owner, her person, or anybody.
    fn around(&mut self, owner: Who) -> Who {
        match self.dice.below(10) {
            0..4 => owner,
            4..6 => owner.person(),
            _ => self.anybody(),
        }
    }

    /// Now and then, in place of `label`, one whose thing is gone or never was.
    fn or_stale(&mut self, label: Label) -> Label {
        if self.dice.percent(6) { Label(self.dice.below(self.label.0)) } else { label }
    }
}
