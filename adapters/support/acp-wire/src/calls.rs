//! What an agent says of a tool call in forms that only some clients can show.

use std::time::Duration;

use partywall_core::agent::ToolCall;
use serde_json::{Value, json};
use similar::TextDiff;

use crate::{
    schema::{ContentBlock, Diff, Meta, ToolCallContent},
    work::detail,
};

/// How much of the end of a command's output is kept.
const OUTPUT_BYTES: usize = 64 << 10;
/// After this, a diff is still right but no longer the shortest.
const DIFF_PATIENCE: Duration = Duration::from_millis(200);

/// Adds the output that an agent sent for an editor's terminal, as Codex does, to `so_far`.
pub fn gather_output(so_far: &mut String, meta: Option<&Meta>) {
    let chunks =
        ["terminal_output", "terminal_output_delta"].map(|key| meta?.get(key)?["data"].as_str());
    so_far.extend(chunks.into_iter().flatten());
    so_far.drain(..so_far.ceil_char_boundary(so_far.len().saturating_sub(OUTPUT_BYTES)));
}

/// The call with a command's output as its text, since no editor has the agent's terminal.
pub fn with_output(mut call: ToolCall, output: &str) -> ToolCall {
    if !output.is_empty() {
        let mut content: Vec<ToolCallContent> = detail(&call, "content");
        content.push(fenced(output).into());
        call.details.insert("content".into(), json!(content));
        call.result.get_or_insert_with(|| Value::from(output));
    }
    call
}

/// What the agent shows of a call beside its arguments, as plain text.
pub fn preview(call: &ToolCall) -> Option<String> {
    let content: Vec<ToolCallContent> = detail(call, "content");
    let pieces = content.into_iter().filter_map(|piece| match piece {
        ToolCallContent::Diff(diff) => Some(unified(&diff)),
        ToolCallContent::Content(content) => match content.content {
            ContentBlock::Text(text) => Some(text.text),
            _ => None,
        },
        _ => None,
    });
    Some(Vec::from_iter(pieces).join("\n")).filter(|preview| !preview.is_empty())
}

pub(crate) fn unified(diff: &Diff) -> String {
    let (path, old) = (diff.path.to_string_lossy(), diff.old_text.as_deref());
    let lines = TextDiff::configure()
        .timeout(DIFF_PATIENCE)
        .diff_lines(old.unwrap_or_default(), &*diff.new_text);
    format!("--- {}\n+++ {path}\n{}", old.map_or("/dev/null", |_| &path), lines.unified_diff())
}

/// Editors read text as Markdown, so this stays in a block that it cannot close.
pub(crate) fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preview_has_each_edit_as_a_unified_diff() {
        let mut call = ToolCall::new("1", "Edit");
        assert_eq!(preview(&call), None);
        let edit = json!({"type": "diff", "path": "/a", "oldText": "1\n2\n", "newText": "1\n3\n"});
        let new = json!({"type": "diff", "path": "/b", "newText": "4\n"});
        call.details.insert("content".into(), json!([edit, new]));
        let diffs = "--- /a\n+++ /a\n@@ -1,2 +1,2 @@\n 1\n-2\n+3\n\n--- /dev/null\n+++ /b\n@@ -0,0 +1 @@\n+4\n";
        assert_eq!(preview(&call).unwrap(), diffs);
    }

    #[test]
    fn the_end_of_a_commands_output_is_kept_and_stays_text() {
        let mut output = String::new();
        for data in ["é".repeat(OUTPUT_BYTES), "```\n# done!".into()] {
            gather_output(
                &mut output,
                json!({"terminal_output_delta": {"data": data}}).as_object(),
            );
        }
        assert!(output.len() <= OUTPUT_BYTES && output.ends_with("é```\n# done!"));
        assert_eq!(fenced("```\n# done\n"), "````\n```\n# done\n````");
    }
}
