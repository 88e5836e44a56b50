//! Who is calling, and the proof that they were let in.
//!
//! A door hands a [`Credential`] to the [`Gate`]. The gate asks its [`Authenticator`] who that
//! is and returns a [`Scope`], without which no service or store gives anything back.

pub use crate::{
    access::{
        credential::{Credential, Headers},
        gate::{AuthError, Authenticator, Gate},
        scope::{Grant, Scope},
    },
    audience::{Audience, Groups, Match},
    principal::{InvalidName, Name, Principal},
};
