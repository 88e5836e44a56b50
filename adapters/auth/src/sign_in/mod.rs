//! Signing people in at an OpenID issuer.
//!
//! A [`Client`] gets tokens there. [`BrowserSignIn`] uses one for the console, and keeps the tokens in
//! the store under a [`Sealer`]. [`Resource`] tells other clients how to get theirs.

mod browser;
pub(crate) mod client;
mod cookies;
pub(crate) mod issuer;
mod kept;
mod resource;
pub(crate) mod sealed;
mod sealer;

pub use browser::BrowserSignIn;
pub use client::{Client, DeviceCode, Error, Pending, Registration, TokenSet};
pub use resource::Resource;
pub use sealed::reseal;
pub use sealer::{InvalidKey, Sealer};
