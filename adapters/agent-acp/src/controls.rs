//! A child session's modes, options and commands, as it last told them.

use std::collections::BTreeMap;

use partywall_acp_wire::schema::{
    SessionConfigKind, SessionConfigOption, SessionConfigOptionCategory,
    SessionConfigSelectOptions, SessionModeState, SessionUpdate,
};
use partywall_core::agent::{Adjustment, Controls};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A list that is longer could not be sent to every editor.
const MAX_LIST_BYTES: usize = 512 << 10;

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Offer {
    modes: Option<SessionModeState>,
    config_options: Option<Vec<SessionConfigOption>>,
    #[serde(skip)]
    commands: Option<Value>,
}

/// What a session is set to. This is what outlasts a child.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Choices {
    /// How often the person has changed them, which tells the later of two.
    pub(crate) revision: u64,
    pub(crate) mode: Option<String>,
    pub(crate) options: BTreeMap<String, Value>,
}

impl Choices {
    /// Takes in her `change` and what followed from it, and nothing that an actor's turn has set.
    pub(crate) fn adopt(&mut self, change: &Adjustment, before: &Self, after: Self) {
        let named = if let Adjustment::Option(id, _) = change { Some(id) } else { None };
        if after.mode != before.mode || named.is_none_or(|id| !after.options.contains_key(id)) {
            self.mode = after.mode;
        }
        let is_hers = |(id, value): &(String, Value)| {
            named == Some(id) || before.options.get(id) != Some(value)
        };
        self.options.extend(after.options.into_iter().filter(is_hers));
        self.revision += 1;
    }
}

impl Offer {
    /// Takes an update in, and returns whether it was about these.
    pub(crate) fn update(&mut self, update: &SessionUpdate) -> bool {
        match update {
            SessionUpdate::AvailableCommandsUpdate(update) => {
                self.commands = Some(json!(update.available_commands)).filter(fits);
            }
            SessionUpdate::CurrentModeUpdate(update) => self.set_mode(&update.current_mode_id.0),
            SessionUpdate::ConfigOptionUpdate(update) => {
                self.set_options(update.config_options.clone())
            }
            _ => return false,
        }
        true
    }

    /// Adds what the answer that opened the session said, unless an update has overtaken it.
    pub(crate) fn fill_from(&mut self, opened: Self) {
        self.modes = self.modes.take().or(opened.modes.filter(fits));
        self.config_options = self.config_options.take().or(opened.config_options.filter(fits));
    }

    pub(crate) fn set_options(&mut self, options: Vec<SessionConfigOption>) {
        self.config_options = Some(options).filter(fits);
        if let Some(Value::String(mode)) = self.mode_option().and_then(value_of) {
            self.set_mode(&mode);
        }
    }

    /// Records a change that the child has accepted.
    pub(crate) fn set(&mut self, change: &Adjustment) {
        match change {
            Adjustment::Mode(mode) => self.set_mode(mode),
            Adjustment::Option(id, value) => {
                let mut options = self.config_options.take().unwrap_or_default();
                options
                    .iter_mut()
                    .filter(|option| *option.id.0 == **id)
                    .for_each(|option| set(option, value));
                self.set_options(options);
            }
            _ => {}
        }
    }

    /// The same change in the form that the child takes, if it offers it. Some have their modes
    /// as an option alone.
    pub(crate) fn accepting(&self, change: &Adjustment) -> Option<Adjustment> {
        match change {
            Adjustment::Mode(mode) if self.has_mode(mode) => Some(change.clone()),
            Adjustment::Mode(mode) => {
                self.accepting(&Adjustment::Option(self.mode_option()?.id.to_string(), json!(mode)))
            }
            Adjustment::Option(id, value) => {
                let option = self.options().find(|option| *option.id.0 == **id)?;
                values_of(option).contains(value).then(|| change.clone())
            }
            _ => None,
        }
    }

    pub(crate) fn mode_ids(&self) -> Vec<Value> {
        match &self.modes {
            Some(modes) => modes.available_modes.iter().map(|mode| json!(mode.id)).collect(),
            None => self.mode_option().map(values_of).unwrap_or_default(),
        }
    }

    pub(crate) fn choices(&self, revision: u64) -> Choices {
        let as_option = || Some(self.mode_option().and_then(value_of)?.as_str()?.to_owned());
        let others = self.options().filter(|option| Some(*option) != self.mode_option());
        Choices {
            revision,
            mode: self
                .modes
                .as_ref()
                .map(|modes| modes.current_mode_id.to_string())
                .or_else(as_option),
            options: others
                .filter_map(|option| Some((option.id.to_string(), value_of(option)?)))
                .collect(),
        }
    }

    /// The changes that would bring it to `wanted`, in the child's own order, since what one
    /// option offers can depend on an earlier one.
    pub(crate) fn changes_to(&self, wanted: &Choices) -> Vec<Adjustment> {
        let options = self.options().filter_map(|option| {
            let value = wanted
                .options
                .get(&*option.id.0)
                .filter(|value| value_of(option).as_ref() != Some(value))?;
            Some(Adjustment::Option(option.id.to_string(), value.clone()))
        });
        let mode = wanted.mode.clone().filter(|_| wanted.mode != self.choices(0).mode);
        options.chain(mode.map(Adjustment::Mode)).collect()
    }

    /// Those of its controls that differ from `known`.
    pub(crate) fn controls_beyond(&self, known: &Self) -> Controls {
        fn news<T: PartialEq + Serialize>(now: &Option<T>, known: &Option<T>) -> Option<Value> {
            now.as_ref().filter(|_| now != known).map(|now| json!(now))
        }
        let mut controls = Controls::default();
        controls.modes = news(&self.modes, &known.modes);
        controls.options = news(&self.config_options, &known.config_options);
        controls.commands = news(&self.commands, &known.commands);
        controls
    }

    pub(crate) fn controls(&self) -> Controls {
        self.controls_beyond(&Self::default())
    }

    fn set_mode(&mut self, mode: &str) {
        let is_known = self.has_mode(mode);
        if let Some(modes) = self.modes.as_mut().filter(|_| is_known) {
            modes.current_mode_id = mode.to_owned().into();
        }
        if let Some(option) =
            self.config_options.iter_mut().flatten().find(|option| is_mode(option))
        {
            set(option, &json!(mode));
        }
    }

    fn has_mode(&self, id: &str) -> bool {
        self.modes.iter().flat_map(|modes| &modes.available_modes).any(|mode| *mode.id.0 == *id)
    }

    fn options(&self) -> impl Iterator<Item = &SessionConfigOption> {
        self.config_options.iter().flatten()
    }

    fn mode_option(&self) -> Option<&SessionConfigOption> {
        self.options().find(|option| is_mode(option))
    }
}

fn fits(list: &impl Serialize) -> bool {
    serde_json::to_vec(list).is_ok_and(|json| json.len() <= MAX_LIST_BYTES)
}

fn is_mode(option: &SessionConfigOption) -> bool {
    option.category == Some(SessionConfigOptionCategory::Mode)
}

fn value_of(option: &SessionConfigOption) -> Option<Value> {
    match &option.kind {
        SessionConfigKind::Select(select) => Some(json!(select.current_value)),
        SessionConfigKind::Boolean(flag) => Some(flag.current_value.into()),
        _ => None,
    }
}

fn values_of(option: &SessionConfigOption) -> Vec<Value> {
    let SessionConfigKind::Select(select) = &option.kind else {
        return vec![true.into(), false.into()];
    };
    let choices = match &select.options {
        SessionConfigSelectOptions::Ungrouped(choices) => choices.iter().collect(),
        SessionConfigSelectOptions::Grouped(groups) => {
            groups.iter().flat_map(|group| &group.options).collect()
        }
        _ => Vec::new(),
    };
    choices.into_iter().map(|choice| json!(choice.value)).collect()
}

/// A value that the option does not offer changes nothing.
fn set(option: &mut SessionConfigOption, value: &Value) {
    let is_offered = values_of(option).contains(value);
    match (&mut option.kind, value) {
        (SessionConfigKind::Select(select), Value::String(id)) if is_offered => {
            select.current_value = id.clone().into();
        }
        (SessionConfigKind::Boolean(flag), Value::Bool(value)) => flag.current_value = *value,
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn her_change_is_kept_and_what_an_actor_set_is_not() {
        let set = |mode: &str, model: &str, effort: &str| -> Choices {
            serde_json::from_value(
                json!({"mode": mode, "options": {"model": model, "effort": effort}}),
            )
            .unwrap()
        };
        let (mut hers, actors) = (set("ask", "small", "low"), set("bypass", "small", "high"));
        let change = Adjustment::Option("model".into(), json!("large"));
        hers.adopt(&change, &actors, set("bypass", "large", "high"));
        assert_eq!(hers, Choices { revision: 1, ..set("ask", "large", "low") });
        hers.adopt(&Adjustment::Mode("bypass".into()), &actors, actors.clone());
        assert_eq!(hers, Choices { revision: 2, ..set("bypass", "large", "low") });
    }
}
