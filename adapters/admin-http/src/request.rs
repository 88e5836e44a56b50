//! Who is calling, and what the query asks for.

use std::{fmt::Display, str::FromStr, sync::Arc};

use axum::{
    extract::{FromRequestParts, Query},
    http::{StatusCode, request::Parts},
};
use partywall_core::{
    audit,
    identity::{Name, Scope},
    quota::Share,
    sessions::{Operator, Sessions},
    store::{Days, Selection},
};
use partywall_http::Denial;
use serde::{Deserialize, de::DeserializeOwned};

use crate::AdminDoor;

const USUAL_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

/// Anyone who has been let in.
pub(crate) struct Admitted {
    pub(crate) sessions: Sessions,
    pub(crate) scope: Scope,
    pub(crate) _share: Share,
}

/// An operator. A handler that takes this has no scope, and so no way to anyone's conversation.
pub(crate) struct Operating {
    pub(crate) operator: Operator,
    _share: Share,
}

pub(crate) struct Params<T>(pub(crate) T);

/// The query of something that she and each of her actors have one of.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Whose {
    pub(crate) actor: Option<Name>,
}

/// The query of a list.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listing {
    subject: Option<String>,
    cursor: Option<String>,
    limit: Option<usize>,
}

impl FromRequestParts<Arc<AdminDoor>> for Admitted {
    type Rejection = Denial;

    async fn from_request_parts(parts: &mut Parts, door: &Arc<AdminDoor>) -> Result<Self, Denial> {
        let scope = door.entrance.admit(&parts.headers).await?;
        Ok(Self {
            _share: door.connections.take(scope.principal())?,
            sessions: door.sessions.clone(),
            scope,
        })
    }
}

impl FromRequestParts<Arc<AdminDoor>> for Operating {
    type Rejection = Denial;

    async fn from_request_parts(parts: &mut Parts, door: &Arc<AdminDoor>) -> Result<Self, Denial> {
        let Admitted { sessions, scope, _share } =
            Admitted::from_request_parts(parts, door).await?;
        let operator = sessions.operator(&scope).ok_or_else(|| {
            audit::record(Some(scope.principal()), "sign_in", "admin", "refused");
            Denial::new(StatusCode::FORBIDDEN, "This is for operators (auth.operators).")
        })?;
        Ok(Self { operator, _share })
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Denial;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Denial> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(params)| Self(params))
            .map_err(|why| invalid(why.body_text()))
    }
}

impl Listing {
    pub(crate) fn selection(self) -> Result<Selection, Denial> {
        Ok(Selection {
            subject: parsed("subject", self.subject)?,
            after: parsed("cursor", self.cursor)?,
            limit: limit(self.limit)?,
        })
    }
}

pub(crate) fn limit(given: Option<usize>) -> Result<usize, Denial> {
    match given.unwrap_or(USUAL_LIMIT) {
        limit @ 1..=MAX_LIMIT => Ok(limit),
        _ => Err(invalid(format!("limit: expected a number from 1 to {MAX_LIMIT}"))),
    }
}

pub(crate) fn days(from: Option<String>, to: Option<String>) -> Result<Days, Denial> {
    match (parsed("from", from)?, parsed("to", to)?) {
        (Some(from), Some(to)) if from > to => Err(invalid("from is after to")),
        (from, to) => Ok(Days { from, to }),
    }
}

fn parsed<T: FromStr<Err: Display>>(name: &str, text: Option<String>) -> Result<Option<T>, Denial> {
    let text = text.filter(|text| !text.is_empty());
    text.map(|text| text.parse().map_err(|why| invalid(format!("{name}: {why}")))).transpose()
}

pub(crate) fn invalid(why: impl Display) -> Denial {
    Denial::new(StatusCode::BAD_REQUEST, format!("{why}."))
}
