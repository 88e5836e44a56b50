//! A request that has been let in, and what its head says.

use std::sync::Arc;

use axum::http::{header::CONTENT_TYPE, request::Parts};
use partywall_a2a_wire::{Dialect, Fields};
use partywall_core::{quota::Share, sessions::Caller, task::TaskId};

use crate::{
    door::A2aDoor,
    fault::{Code, Fault},
};

pub(crate) struct Admitted {
    pub(crate) door: Arc<A2aDoor>,
    pub(crate) caller: Caller,
    pub(crate) head: Parts,
    pub(crate) body_bytes: usize,
    /// Held for as long as the answer takes.
    pub(crate) share: Share,
}

impl Admitted {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
    }

    pub(crate) fn query(&self) -> url::form_urlencoded::Parse<'_> {
        url::form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes())
    }

    /// The version that the request names, if it names one.
    pub(crate) fn dialect(&self) -> Result<Option<Dialect>, Fault> {
        let in_query = || self.query().find(|(key, _)| key.eq_ignore_ascii_case("a2a-version"));
        let named = self.header("a2a-version").map(Into::into).or_else(|| Some(in_query()?.1));
        let read = |version: std::borrow::Cow<str>| {
            Dialect::of_version(&version)
                .ok_or_else(|| Code::Version.because("A2A-Version must be 1.0 or 0.3"))
        };
        named.filter(|version| !version.is_empty()).map(read).transpose()
    }

    pub(crate) fn require_json(&self) -> Result<(), Fault> {
        let Some(given) = self.header(CONTENT_TYPE.as_str()) else { return Ok(()) };
        let given = given.split(';').next().unwrap_or_default().trim();
        if ["application/json", "application/a2a+json"]
            .iter()
            .any(|json| given.eq_ignore_ascii_case(json))
        {
            return Ok(());
        }
        Err(Code::ContentType
            .because("Content-Type must be application/json or application/a2a+json"))
    }
}

pub(crate) fn task_id(params: &mut Fields, field: &'static str) -> Result<TaskId, Fault> {
    Ok(params.required(field)?.parse()?)
}
