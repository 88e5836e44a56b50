//! partywall's sign-in policies. Each turns a credential into a principal for a
//! [`Gate`](partywall_core::identity::Gate). The features `jwt`, `sign-in` and `connections` add the
//! modules of those names.
//!
//! ```
//! use partywall_auth::{TokenDigest, Tokens};
//! use partywall_core::identity::{Gate, Principal};
//!
//! let alice = Principal::new("alice".parse()?);
//! let gate = Gate::new(Tokens::new([(TokenDigest::of("change-me"), alice)]));
//! # Ok::<(), partywall_core::BoxError>(())
//! ```

#[cfg(feature = "connections")]
pub mod connections;
mod digest;
#[cfg(feature = "jwt")]
pub mod jwt;
mod proxy;
#[cfg(feature = "sign-in")]
pub mod sign_in;
mod tokens;

pub use digest::{InvalidDigest, TokenDigest};
use partywall_core::identity::{AuthError, Principal};
pub use proxy::ProxyHeaders;
pub use tokens::{ListedToken, Tokens, TokensOr};

/// The local user is whoever launched a process on this machine, so no outside party vouches for her.
fn from_outside(principal: Principal) -> Result<Principal, AuthError> {
    if principal.person() == Principal::local() {
        return Err(AuthError::Invalid("the subject is reserved"));
    }
    Ok(principal)
}
