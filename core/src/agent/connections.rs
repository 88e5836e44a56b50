//! The port that keeps and gets users' own credentials.

use async_trait::async_trait;

use crate::{
    BoxError,
    access::{Permit, Scope},
    audit::Entry,
    connection::{Connection, ConnectionId},
    principal::Principal,
};

/// Nothing that it returns to a door holds a credential.
#[async_trait]
pub trait Connections: Send + Sync + 'static {
    /// The credential as it now is. With a refusal it is another than was refused, if one can be had.
    async fn find(
        &self,
        id: &ConnectionId,
        connection: &Connection,
        refusal: Option<Refusal<'_>>,
    ) -> Result<Found, BoxError>;

    /// Whether there is a credential now, other than the version that was refused.
    async fn is_renewed(
        &self,
        id: &ConnectionId,
        connection: &Connection,
        refused: Option<&str>,
    ) -> Result<bool, BoxError>;

    /// The connections that a person has made, for herself and for her actors.
    async fn made(&self, scope: &Scope) -> Result<Vec<ConnectionId>, BoxError>;

    /// Where to send her browser, for her consent.
    async fn authorize(
        &self,
        permit: &Permit,
        id: &ConnectionId,
        connection: &Connection,
    ) -> Result<String, NotConnected>;

    /// Makes a connection, in place of any that it had. The entry is stored with it.
    async fn connect(
        &self,
        permit: &Permit,
        id: &ConnectionId,
        connection: &Connection,
        proof: Proof,
        entry: &Entry,
    ) -> Result<(), NotConnected>;

    /// Removes a connection. The entry is stored with that, if there was one.
    async fn disconnect(
        &self,
        permit: &Permit,
        id: &ConnectionId,
        entry: &Entry,
    ) -> Result<(), BoxError>;

    /// The page on which she makes it.
    fn link(&self, id: &ConnectionId) -> Option<String>;

    /// Who has presented a token that can be exchanged, since this was last called.
    fn take_presenters(&self) -> Vec<Principal>;
}

/// What there is of a connection.
pub enum Found {
    /// This credential.
    Credential {
        /// What is sent to the service.
        secret: String,
        /// It changes when the credential may stand for another account, and not when it is refreshed.
        account: String,
        /// What [`Connections::is_renewed`] is given if it is refused.
        version: String,
    },
    /// Nothing, or only this version, which was refused.
    Missing(Option<String>),
}

/// A service's word that it does not take a credential.
#[derive(Clone, Copy)]
pub struct Refusal<'a> {
    /// What it was sent.
    pub secret: &'a str,
    /// Its `WWW-Authenticate` header.
    pub challenge: Option<&'a str>,
}

/// What she gives to make a connection.
pub enum Proof {
    /// The secret itself.
    Secret(String),
    /// What her browser brought back from the authorization server.
    #[expect(missing_docs, reason = "they are OAuth's")]
    Code { code: String, state: String, issuer: Option<String> },
    /// Nothing, since it is made by exchange. Her turns try again.
    None,
}

/// Why a connection was not made.
#[derive(Debug, thiserror::Error)]
pub enum NotConnected {
    /// What she gave is wrong in this way.
    #[error("{0}")]
    Invalid(&'static str),
    /// Something else failed. The cause is for the log.
    #[error(transparent)]
    Failed(#[from] BoxError),
}
