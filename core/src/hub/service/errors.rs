//! What a store's or the gate's failure is to a hub's client.

use crate::{
    Incident,
    access::gate::AuthError,
    hub::{ErrorCode, HubError},
    quota::OverQuota,
    store::StoreError,
};

impl From<StoreError> for HubError {
    fn from(error: StoreError) -> Self {
        let incident = Incident::report("the hub's store failed", &error);
        Self::new(ErrorCode::Error, format!("The hub could not do that. {incident}"))
    }
}

/// For what passes by itself. What lasts until she deletes something is `access_denied`.
impl From<OverQuota> for HubError {
    fn from(over: OverQuota) -> Self {
        Self::new(ErrorCode::RateLimited, over.to_string())
    }
}

impl From<AuthError> for HubError {
    fn from(error: AuthError) -> Self {
        // Clients must not throw away a token that merely could not be checked.
        let unchecked = error == AuthError::Unavailable;
        let code = if unchecked { ErrorCode::Error } else { ErrorCode::AuthFailed };
        Self::new(code, error.to_string())
    }
}
