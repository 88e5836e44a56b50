//! A tool call as a person can judge it: a command as a command, and an edit as a diff. Nothing that
//! it was called with is left out.

use std::time::Duration;

use partywall_core::{agent::ToolCall, conversation::CallState, offload};
use serde_json::{Map, Value, json};
use similar::TextDiff;

use super::Paths;

/// After this, a diff is still right but no longer the shortest.
const DIFF_PATIENCE: Duration = Duration::from_millis(50);

/// What tools call the text before and after an edit.
const SIDES: [(&str, &str); 3] =
    [("oldText", "newText"), ("old_string", "new_string"), ("oldString", "newString")];

/// What they call the folder in which a command runs.
const FOLDERS: [&str; 5] = ["cwd", "workdir", "directory", "dir_path", "working_directory"];

pub(super) fn call(call: &ToolCall, state: CallState, paths: &Paths) -> Value {
    let mut fields = match call.arguments.clone() {
        Some(Value::Object(fields)) => fields,
        other => Map::from_iter(other.map(|value| ("arguments".into(), value))),
    };
    let runs_elsewhere = FOLDERS
        .iter()
        .filter_map(|name| fields.get(*name)?.as_str())
        .any(|it| !paths.is_folder(it));
    let in_command =
        |text: &str| if runs_elsewhere { text.into() } else { paths.relative_in_command(text) };
    let command = take_command(&mut fields).map(|command| in_command(&command));
    let content =
        Vec::from_iter(call.details.get("content").and_then(Value::as_array).into_iter().flatten());
    let file_diff = |it: &&Value| {
        let old = at(it, "oldText").unwrap_or_default();
        Some(diff(Some(paths.relative(at(it, "path")?)), old, at(it, "newText")?))
    };
    let mut diffs = Vec::from_iter(content.iter().filter_map(file_diff));
    // The agent's own diff says what its arguments do.
    let is_explained = !diffs.is_empty();
    if !is_explained {
        diffs = take_edits(&mut fields);
    }
    let texts =
        Vec::from_iter(content.iter().filter_map(|it| at(it.get("content")?, "text"))).join("\n");
    let note = if content.is_empty() { call.preview.clone().unwrap_or_default() } else { texts };
    let field =
        |(name, value): (&String, &Value)| json!([name, paths.relative_if_path(&exact(value))]);
    json!({
        "id": call.id,
        "title": in_command(&call.title),
        "state": state,
        "command": command,
        "diffs": diffs,
        "fields": Vec::from_iter(fields.iter().map(field)),
        "isExplained": is_explained,
        "note": paths.relative(&note),
        "result": call.result.as_ref().map(exact).filter(|it| !note.contains(it.trim())).map(|it| paths.relative(&it)),
    })
}

/// JSON goes as text, since a browser would round a large number.
fn exact(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), Into::into)
}

fn at<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object.get(key)?.as_str()
}

fn take_command(fields: &mut Map<String, Value>) -> Option<String> {
    let quoted = |word: &Value| Some(shlex::try_quote(word.as_str()?).ok()?.into_owned());
    let (name, command) =
        ["command", "cmd"].into_iter().find_map(|name| match fields.get(name)? {
            Value::Array(words) => {
                Some((name, words.iter().map(quoted).collect::<Option<Vec<_>>>()?.join(" ")))
            }
            other => Some((name, other.as_str()?.to_owned())),
        })?;
    fields.remove(name).map(|_| command)
}

/// The edits among the arguments, which name their file in another.
fn take_edits(fields: &mut Map<String, Value>) -> Vec<Value> {
    let take = |fields: &mut Map<String, Value>| {
        SIDES.into_iter().find_map(|(old, new)| {
            let shown = diff(None, fields.get(old)?.as_str()?, fields.get(new)?.as_str()?);
            fields.retain(|name, _| name != old && name != new);
            Some(shown)
        })
    };
    let only_edit = |edit: &Value| take(&mut edit.as_object().filter(|it| it.len() == 2)?.clone());
    let listed = fields
        .get("edits")
        .and_then(Value::as_array)
        .and_then(|it| it.iter().map(only_edit).collect());
    let listed: Option<Vec<Value>> = listed.inspect(|_| _ = fields.remove("edits"));
    listed.into_iter().flatten().chain(take(fields)).collect()
}

fn diff(path: Option<String>, old: &str, new: &str) -> Value {
    let lines = offload((old.len() + new.len()).saturating_mul(16), || {
        let diff = TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(old, new);
        diff.unified_diff().missing_newline_hint(false).to_string()
    });
    json!({ "path": path, "lines": lines })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(arguments: Value) -> Value {
        let mut asked = ToolCall::new("1", "tool");
        asked.arguments = Some(arguments);
        let shown = call(&asked, CallState::Waiting, &Paths::default());
        json!(["command", "diffs", "fields"].map(|key| &shown[key]))
    }

    #[test]
    fn a_path_stays_whole_where_a_relative_one_would_mislead() {
        let shown = |arguments| {
            let mut asked = ToolCall::new("1", "tool");
            asked.arguments = Some(arguments);
            let shown = call(&asked, CallState::Waiting, &Paths::at("/w/"));
            json!([shown["command"], shown["fields"][0][1]])
        };
        assert_eq!(shown(json!({ "command": "rm /w/a", "cwd": "/w" })), json!(["rm a", "/w"]));
        assert_eq!(shown(json!({ "command": "rm /w/a", "cwd": "/w/b" })), json!(["rm /w/a", "b"]));
        assert_eq!(shown(json!({ "content": "DATA=/w/a" })), json!([null, "DATA=/w/a"]));
    }

    #[test]
    fn each_argument_is_shown_once_in_the_form_that_suits_it() {
        let command = json!({ "command": ["sh", "-c", "rm a"], "n": 9_007_199_254_740_993_u64 });
        assert_eq!(shown(command), json!(["sh -c 'rm a'", [], [["n", "9007199254740993"]]]));
        let edit = json!({ "path": "a", "edits": [{ "oldText": "1", "newText": "2" }] });
        let diff = json!({ "path": null, "lines": "@@ -1 +1 @@\n-1\n+2\n" });
        assert_eq!(shown(edit), json!([null, [diff], [["path", "a"]]]));
        let more = shown(json!({ "edits": [{ "oldText": "1", "newText": "2", "path": "/etc" }] }));
        assert!(more[1] == json!([]) && more[2].to_string().contains("/etc"));
    }
}
