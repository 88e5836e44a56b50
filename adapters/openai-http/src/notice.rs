//! What the server itself says within a reply. Applications fold reasoning away, so a notice goes in
//! the content, and is taken out again when that comes back.

use partywall_core::task::Approval;

const MARK: &str = "> **partywall:** ";
const MAX_CHARS: usize = 4000;

pub(crate) fn restart() -> String {
    format!("\n\n{MARK}The server restarted, and the reply goes on from its last step.\n\n")
}

/// The call is a block of code, so that nothing in it becomes a link or an image.
pub(crate) fn waiting(approval: &Approval, link: Option<&str>) -> String {
    let place =
        link.map_or("with `partywall approve`".into(), |link| format!("[in the console]({link})"));
    let mut notice =
        format!("\n\n{MARK}This waits for you. Answer {place}, not in this chat.\n>\n");
    let words = approval.words();
    let (shown, rest) = words.split_at(words.floor_char_boundary(MAX_CHARS));
    for line in shown.split(['\n', '\r']).chain((!rest.is_empty()).then_some("[…]")) {
        notice.extend([">     ", line, "\n"]);
    }
    notice + "\n"
}

/// A reply as its agent gave it.
pub(crate) fn without_notices(reply: &str) -> String {
    let mut is_notice = false;
    let is_agents = |line: &&str| {
        is_notice = line.starts_with(MARK) || (is_notice && line.starts_with('>'));
        !is_notice
    };
    reply.split_inclusive('\n').filter(is_agents).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_is_taken_out_and_the_agents_own_quotes_stay() {
        let reply = format!("> before{}> after", restart());
        assert_eq!(without_notices(&reply), "> before\n\n\n> after");
    }
}
