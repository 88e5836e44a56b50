//! Broken input, for the parsers that read what callers, an issuer of tokens, a model server and a
//! remote A2A agent send. The configuration file gets the same beside its own code.

mod back_ends;
mod console;
mod damage;
mod doors;
mod lines;
mod rest;
mod robustness;
mod sign_in;
mod stub;

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use partywall_auth::TokenDigest;
use partywall_core::{ambient::Timestamp, identity::Name, store::Cursor, task::TaskId};
use proptest::{prelude::*, strategy::ValueTree};

use crate::trial::runner;

const PAGE_TOKEN: &str = "AAZJqtORTD0AAQIDBAUGBwgJCgsMDQ4PXQti";

/// The same inputs on every run. One input is small enough to read, so none is shrunk.
fn inputs<S: Strategy>(count: usize, strategy: S) -> impl Iterator<Item = S::Value> {
    let mut runner = runner(count, "parsers");
    (0..count).map(move |_| strategy.new_tree(&mut runner).unwrap().current())
}

/// A damaged text is refused, or else is read as a value that can be written and read again.
fn survives<T: FromStr<Err: Debug> + Display + PartialEq + Debug>(good: &str) {
    assert_eq!(good.parse::<T>().unwrap().to_string(), good);
    let mut refused = 0;
    for text in inputs(2000, damage::text(vec![good.into()])) {
        match text.parse::<T>() {
            Ok(value) => assert_eq!(value.to_string().parse::<T>().ok(), Some(value), "{text:?}"),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 0, "nothing like {good:?} is refused");
}

#[test]
fn names_ids_times_and_page_tokens() {
    survives::<Name>("auth0|ann");
    survives::<TaskId>("67e55044-10b1-426f-9247-bb680e5fe0c8");
    survives::<Timestamp>("2026-01-31T08:25:03.046717Z");
    survives::<Cursor>(PAGE_TOKEN);
}

#[test]
fn a_digest_is_64_hex_digits_or_refused() {
    for text in inputs(2000, damage::text(vec!["0a".repeat(32)])) {
        let is_digest = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        assert_eq!(text.parse::<TokenDigest>().is_ok(), is_digest, "{text:?}");
    }
}
