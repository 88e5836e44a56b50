//! `[hub]`.

use std::num::NonZeroU64;

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    pub(crate) public_directory: bool,
    pub(crate) invite_timeout_s: Option<NonZeroU64>,
    pub(crate) retain_s: Option<u64>,
}
