//! Nobody reaches what is not theirs: the promise, as properties. See `docs/security.md`.
//!
//! A [`story`] is a generated history of what several principals do at the doors. The
//! [`model`] says what each of them must hear. The [`stage`] plays the story through the real
//! doors and a real store, and stops at the first difference or leak. Start at [`properties`].
#![cfg(test)]

mod backstops;
mod checks;
mod clients;
mod company;
mod coverage;
mod disclosures;
mod model;
mod parsers;
mod properties;
mod stage;
#[expect(unused_macros, dead_code, reason = "the other test binary uses the rest")]
#[path = "../../it/support/stores.rs"]
mod stores;
mod story;
mod trial;

use stage::soon;
