//! What a store's or the gate's failure is to a hub's client.

use crate::{
    Incident,
    access::gate::AuthError,
    hub::{ErrorCode, HubError},
    store::StoreError,
};

impl From<StoreError> for HubError {
    fn from(error: StoreError) -> Self {
        let incident = Incident::report("the hub's store failed", &error);
        Self::new(ErrorCode::Error, format!("The hub could not do that. {incident}"))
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
