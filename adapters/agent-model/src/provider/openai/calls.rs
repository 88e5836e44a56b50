//! Puts tool calls together from their pieces.
//!
//! A piece should carry its call's `index`, and the first one its `id` and name. But servers leave
//! out, repeat or reuse each of the three, so no one of them is trusted alone.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{
    error::Error,
    provider::{Draft, check_count, fragment, some_text},
};

/// Where Gemini's signature travels, directly and through gateways.
const OPAQUE: [&str; 3] = ["extra_content", "provider_specific_fields", "thoughtSignature"];

#[derive(Default)]
pub(super) struct Calls(Vec<(Option<u64>, Draft)>);

struct Piece<'a> {
    index: Option<u64>,
    id: Option<&'a str>,
    name: Option<&'a str>,
    arguments: String,
}

impl Calls {
    pub(super) fn add(&mut self, fields: &Value) -> Result<(), Error> {
        let function = &fields["function"];
        let piece = Piece {
            index: fields["index"].as_u64(),
            id: some_text(&fields["id"]).or(some_text(&function["id"])),
            name: some_text(&function["name"]),
            arguments: fragment(&function["arguments"]),
        };
        let at = self.continued_by(&piece).unwrap_or_else(|| {
            self.0.push((piece.index, Draft::default()));
            self.0.len() - 1
        });
        let draft = &mut self.0[at].1;
        piece.extend(draft);
        let opaque = OPAQUE.into_iter().filter(|key| !fields[key].is_null());
        draft.opaque.extend(opaque.map(|key| (key.to_owned(), fields[key].clone())));
        check_count(self.0.len())
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(|(_, draft)| draft.arguments.len()).sum()
    }

    /// Pieces that said nothing make no call.
    pub(super) fn finish(self) -> Vec<Draft> {
        let drafts = self.0.into_iter().map(|(_, draft)| draft);
        drafts.filter(|draft| !(draft.name.is_empty() && draft.arguments.is_empty())).collect()
    }

    /// The call that a piece belongs to, unless it begins a new one.
    fn continued_by(&self, piece: &Piece<'_>) -> Option<usize> {
        let same_index = |index: &Option<u64>| piece.index.is_none() || *index == piece.index;
        let calls = || self.0.iter();
        let by_id = calls().rposition(|(i, draft)| same_index(i) && piece.id == Some(&draft.id));
        match by_id.or_else(|| calls().rposition(|(index, _)| same_index(index))) {
            Some(at) => (!piece.follows(&self.0[at].1)).then_some(at),
            None if piece.name.is_none() && piece.id.is_none() => self.0.len().checked_sub(1),
            None => None,
        }
    }
}

impl Piece<'_> {
    /// Whether it begins a call after `draft`, though its index does not say so.
    fn follows(&self, draft: &Draft) -> bool {
        let Some(name) = self.name.filter(|_| !draft.name.is_empty()) else { return false };
        if self.id.is_some_and(|id| id != draft.id) && !draft.id.is_empty() {
            return true;
        }
        if name != draft.name {
            let is_rest_of_name = !draft.id.is_empty() && draft.arguments.is_empty();
            return !is_rest_of_name;
        }
        let is_repeat = self.id.is_some() && self.arguments == draft.arguments;
        is_whole(&draft.arguments) && !self.arguments.trim().is_empty() && !is_repeat
    }

    fn extend(self, draft: &mut Draft) {
        if draft.id.is_empty() {
            draft.id = self.id.unwrap_or_default().into();
        }
        if let Some(name) = self.name.filter(|name| *name != draft.name) {
            draft.name.push_str(name);
        }
        // A placeholder may come first, or the whole text again at the end.
        let starts_over = draft.arguments == "{}" || draft.arguments == self.arguments;
        if starts_over && self.arguments.starts_with('{') && is_whole(&draft.arguments) {
            draft.arguments.clear();
        }
        draft.arguments.push_str(&self.arguments);
    }
}

fn is_whole(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(arguments).is_ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each piece is `[index, id, name, arguments]`, and each call `name arguments`.
    #[track_caller]
    fn check(pieces: Value, expected: &[&str]) {
        let mut calls = Calls::default();
        for piece in pieces.as_array().unwrap() {
            let function = json!({"name": piece[2], "arguments": piece[3]});
            calls.add(&json!({"index": piece[0], "id": piece[1], "function": function})).unwrap();
        }
        let call = |draft: &Draft| format!("{} {}", draft.name, draft.parse().unwrap_or_default());
        assert_eq!(calls.finish().iter().map(call).collect::<Vec<_>>(), expected);
    }

    const ONE: &str = r#"{"n":1}"#;
    const TWO: &str = r#"{"n":2}"#;
    const HEAD: &str = r#"{"n":"#;
    const F1: &str = r#"f {"n":1}"#;
    const F2: &str = r#"f {"n":2}"#;

    #[test]
    fn pieces_may_interleave() {
        let pieces = json!([
            [0, "a", "f", HEAD],
            [1, "b", "f", HEAD],
            [0, null, null, "1}"],
            [1, "", "", "2}"]
        ]);
        check(pieces, &[F1, F2]);
    }

    #[test]
    fn the_index_may_be_always_zero_or_absent() {
        for i in [json!(0), Value::Null] {
            check(json!([[i, "a", "f", ONE], [i, "b", "f", TWO]]), &[F1, F2]);
            check(json!([[i, "", "f", ONE], [i, "", "f", ONE]]), &[F1, F1]);
            check(json!([[i, "", "f", ""], [i, "", "g", ""]]), &["f {}", "g {}"]);
            let split = json!([
                [i, "a", "f", ""],
                [i, "", null, ONE],
                [i, "b", "f", HEAD],
                [i, "b", null, "2}"]
            ]);
            check(split, &[F1, F2]);
        }
    }

    #[test]
    fn the_index_or_the_id_may_change_within_a_call() {
        check(json!([[1, "a", "f", ""], [2, null, null, HEAD], [3, null, null, "1}"]]), &[F1]);
        check(json!([[0, "a", "f", ""], [0, "b", null, HEAD], [0, "c", null, "1}"]]), &[F1]);
    }

    #[test]
    fn two_calls_may_share_an_id() {
        check(json!([[0, "a", "f", ONE], [1, "a", "f", ONE]]), &[F1, F1]);
        check(json!([[0, "a", "f", ONE], [0, "a", "f", TWO]]), &[F1, F2]);
    }

    #[test]
    fn a_name_may_be_repeated_split_or_late() {
        check(json!([[0, "a", "f", HEAD], [0, "a", "f", "1}"], [0, "a", "f", ""]]), &[F1]);
        check(json!([[0, "a", "get_", ""], [0, null, "it", ""]]), &["get_it {}"]);
        check(json!([[0, "a", null, HEAD], [0, null, "f", "1}"]]), &[F1]);
    }

    #[test]
    fn arguments_may_come_in_another_form() {
        check(json!([[0, "a", "f", {"n": 1}]]), &[F1]);
        check(json!([[0, "a", "f", json!(ONE).to_string()]]), &[F1]);
        check(json!([[0, "a", "f", "{}"], [0, null, null, HEAD], [0, null, null, "1}"]]), &[F1]);
        check(json!([[0, "a", "f", HEAD], [0, null, null, "1}"], [0, "a", "f", ONE]]), &[F1]);
        check(
            json!([[0, "a", "f", HEAD], [0, null, null, HEAD], [0, null, null, "1}}"]]),
            &[r#"f {"n":{"n":1}}"#],
        );
        check(json!([[0, "a", "f", null], [1, "b", "g", "null"]]), &["f {}", "g {}"]);
        check(json!([[0, "a", "f", HEAD], [1, "b", "g", "[1]"]]), &["f null", "g null"]);
        check(json!([[0, "", "", ""]]), &[]);
    }
}
