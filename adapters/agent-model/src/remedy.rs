//! What to change in a request that a model has objected to, so that no conversation stays broken.

use crate::{conversation::Conversation, error::Error, tools::Catalog};

const SIGNED: &str = "signature|thinking|encrypted|reasoning";

/// Makes the smallest change that may help, and returns what it was. Each makes the request
/// smaller, so they run out.
pub(crate) fn apply(
    error: &Error,
    conversation: &mut Conversation,
    catalog: &mut Catalog,
) -> Option<&'static str> {
    Some(match () {
        () if catalog.leave_out_blamed(error) => "a tool is left out",
        () if error.is_too_long() && conversation.shorten() => "older turns are left out",
        () if error.is_too_long() => {
            conversation.name_files().then_some("images are only named")?
        }
        () if error.mentions("encrypted content is not supported")
            && !conversation.memo.has_no_reasoning =>
        {
            conversation.memo.has_no_reasoning = true;
            "its reasoning is not asked for"
        }
        () if error.mentions(SIGNED)
            && (conversation.unsign_past() || conversation.unsign_current()) =>
        {
            "signatures are dropped"
        }
        () if conversation.leave_out_unanswered() => "messages that got no answer are left out",
        () if conversation.name_files() => "earlier files are only named",
        () if conversation.unsign_past() => "signatures are dropped",
        () => return None,
    })
}
