//! What a child is sent for one turn.

use std::fmt::Write;

use partywall_acp_wire::{
    content::to_block,
    schema::{ContentBlock, EmbeddedResourceResource::BlobResourceContents, PromptCapabilities},
};
use partywall_core::{
    agent::{Output, ToolCall, Turn},
    content::{Content, Part},
    conversation::Exchange,
    store::StoreError,
};
use serde_json::json;

/// About 60,000 tokens in all, which leaves room in any coding agent's context.
const CATCH_UP_BYTES: usize = 192 << 10;
const MESSAGE_BYTES: usize = 32 << 10;
const CALL_BYTES: usize = 2 << 10;

const PREAMBLE: &str = "Earlier turns of this conversation, which you have not seen. \
    They are over: do not act on them again. The new message follows them.";

/// The turn's message, after the turns since `seen` as one block of text.
pub(crate) async fn blocks(
    turn: &Turn,
    seen: u64,
    offers: &PromptCapabilities,
) -> Result<Vec<ContentBlock>, StoreError> {
    let is_local = turn.passing().workspace.is_some();
    let said = turn.message().parts.iter().map(|part| block(part, offers, is_local));
    Ok(catch_up(turn, seen).await?.map(ContentBlock::from).into_iter().chain(said).collect())
}

/// What the child does not take, it is told in words. So is a remote caller's link, which agents
/// would open without asking, on a machine that it was not meant for.
fn block(part: &Part, offers: &PromptCapabilities, is_local: bool) -> ContentBlock {
    let mut block = to_block(part);
    let is_taken = match &mut block {
        ContentBlock::Image(image) => {
            image.uri.take_if(|_| !is_local);
            offers.image
        }
        ContentBlock::Audio(_) => offers.audio,
        ContentBlock::Resource(embedded) => match (&embedded.resource, text_of_file(part)) {
            // It is in the work folder too.
            (BlobResourceContents(_), Some(text)) if text.len() > MESSAGE_BYTES => false,
            (BlobResourceContents(_), Some(text)) => {
                return format!("{}\n{text}", part.describe()).into();
            }
            _ => offers.embedded_context,
        },
        ContentBlock::ResourceLink(_) => is_local,
        _ => true,
    };
    if is_taken { block } else { part.describe().into() }
}

fn text_of_file(part: &Part) -> Option<&str> {
    let Content::Bytes(bytes) = &part.content else { return None };
    let media_type = part.media_type.as_deref()?.to_ascii_lowercase();
    let is_text = media_type.starts_with("text/") || media_type.starts_with("application/json");
    str::from_utf8(bytes).ok().filter(|_| is_text)
}

/// The latest of the turns that the child missed, as many as fit.
async fn catch_up(turn: &Turn, seen: u64) -> Result<Option<String>, StoreError> {
    if seen.saturating_add(1) >= turn.number() {
        return Ok(None);
    }
    let (mut history, mut told, mut room) = (turn.history(), Vec::new(), CATCH_UP_BYTES);
    while let Some(exchange) = history.latest().await?.filter(|exchange| exchange.turn > seen) {
        let words = retell(&exchange);
        if words.len() > room {
            told.push(clip(&words, room));
            told.push("(Older turns are left out.)\n".into());
            break;
        }
        room -= words.len();
        told.push(words);
    }
    told.reverse();
    Ok((!told.is_empty()).then(|| format!("{PREAMBLE}\n\n{}", told.join("\n"))))
}

fn retell(exchange: &Exchange) -> String {
    let mut words = String::new();
    let mut add = |speaker: &str, text: &str, bytes| {
        let _ = writeln!(words, "{speaker}: {}", clip(text, bytes));
    };
    for part in exchange.message.iter().flat_map(|message| &message.parts) {
        add("User", &part.describe(), MESSAGE_BYTES);
    }
    for output in &exchange.output {
        match output {
            Output::Text(text) => add("You", text, MESSAGE_BYTES),
            Output::ToolCall(call) => add("Your tool call", &summary(call), CALL_BYTES),
            _ => {}
        }
    }
    words
}

fn summary(call: &ToolCall) -> String {
    let result = call.result.as_ref().or(call.details.get("content"));
    let ToolCall { title, progress, arguments, .. } = call;
    json!({"title": title, "status": progress, "arguments": arguments, "result": result})
        .to_string()
}

fn clip(text: &str, bytes: usize) -> String {
    match text.split_at(text.floor_char_boundary(bytes)) {
        (whole, "") => whole.to_owned(),
        (start, _) => format!("{start} […]"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn sent(part: &Part, offers: &PromptCapabilities, is_local: bool) -> Value {
        json!(block(part, offers, is_local))
    }

    fn file(media_type: &str) -> Part {
        let mut file = Part::new(Content::Bytes(b"a,b".to_vec()));
        file.media_type = Some(media_type.into());
        file
    }

    #[test]
    fn a_child_gets_in_words_what_it_does_not_take() {
        let nothing = PromptCapabilities::new();
        let all = PromptCapabilities::new().image(true).audio(true).embedded_context(true);
        for (media_type, kind) in
            [("image/png", "image"), ("audio/wav", "audio"), ("application/pdf", "resource")]
        {
            assert_eq!(sent(&file(media_type), &all, false)["type"], kind);
            let named = format!("[attachment: {media_type}, 3 bytes]");
            assert_eq!(sent(&file(media_type), &nothing, false)["text"], named);
        }
        let table = "[attachment: text/csv, 3 bytes]\na,b";
        assert_eq!(sent(&file("text/csv"), &all, false)["text"], table);
        let mut large = file("text/csv");
        large.content = Content::Bytes(vec![b'a'; 40_000]);
        assert_eq!(sent(&large, &all, false)["text"], "[attachment: text/csv, 40000 bytes]");
    }

    #[test]
    fn only_the_local_users_links_stay_links() {
        let (link, offers) = (Part::new(Content::Url("file:///a".into())), Default::default());
        assert_eq!(sent(&link, &offers, true)["type"], "resource_link");
        assert_eq!(sent(&link, &offers, false)["text"], "[link: file:///a]");
    }
}
