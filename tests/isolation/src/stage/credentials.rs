//! The token that each caller presents.

use partywall_auth::TokenDigest;
use partywall_core::identity::Credential;

use super::Play;
use crate::story::{ANN, FORMER_ANN, GUESSER, NOBODY, Who};

impl Play<'_> {
    pub(super) fn token(&mut self, who: Who) -> Option<String> {
        match who {
            NOBODY => return None,
            GUESSER | FORMER_ANN => return Some(self.marks.token(who, 0)),
            _ if !self.tokens.contains_key(&who) => self.issue_token(who),
            _ => {}
        }
        self.tokens.get(&who).cloned()
    }

    pub(super) fn issue_token(&mut self, who: Who) {
        self.tokens.insert(who, self.marks.token(who, self.now.0));
        let entry = |(who, token): (&Who, _)| (TokenDigest::of(token), self.marks.principal(*who));
        self.world.tokens.replace(self.tokens.iter().map(entry));
    }

    /// It signs in once before it is withdrawn, so that it could be remembered.
    pub(super) async fn withdraw_former_token(&mut self) {
        let token = self.token(FORMER_ANN).unwrap();
        self.world.tokens.replace([(TokenDigest::of(&token), self.marks.principal(ANN))]);
        self.world.gate.admit(Credential::bearer(&token)).await.unwrap();
        self.world.tokens.replace([]);
    }
}
