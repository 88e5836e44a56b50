//! The routes under `/admin/`.

use axum::{Json, extract::Path, http::StatusCode};
use partywall_core::{identity::Name, sessions::Error, store::Grouping};
use partywall_http::Denial;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    render,
    request::{Listing, Operating, Params, days, invalid, limit},
};

type Answer = Result<Json<Value>, Denial>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Report {
    by: Option<Grouping>,
    from: Option<String>,
    to: Option<String>,
    cursor: Option<String>,
    limit: Option<usize>,
}

pub(crate) async fn tasks(her: Operating, Params(listing): Params<Listing>) -> Answer {
    Ok(render::page(&her.operator.tasks(listing.selection()?).await?, render::work))
}

pub(crate) async fn suspensions(her: Operating, Params(listing): Params<Listing>) -> Answer {
    Ok(render::page(&her.operator.suspensions(listing.selection()?).await?, render::suspension))
}

pub(crate) async fn audit(her: Operating, Params(listing): Params<Listing>) -> Answer {
    Ok(render::page(&her.operator.audit(listing.selection()?).await?, render::entry))
}

/// Days come newest first, and names in their order. A cursor is the last key of its page.
pub(crate) async fn usage(her: Operating, Params(report): Params<Report>) -> Answer {
    let (by, limit) = (report.by.unwrap_or(Grouping::Subject), limit(report.limit)?);
    let mut sums = Vec::from_iter(her.operator.usage(by, days(report.from, report.to)?).await?);
    if let Some(last) = report.cursor.filter(|it| !it.is_empty()) {
        sums.retain(|(key, _)| if by == Grouping::Day { *key < last } else { *key > last });
    }
    if by == Grouping::Day {
        sums.reverse();
    }
    let next = sums.get(limit).and(sums.get(limit - 1)).map(|(key, _)| key.clone());
    Ok(render::list(sums.iter().take(limit).map(render::spend), next))
}

pub(crate) async fn cancel(her: Operating, Path(id): Path<String>) -> Answer {
    let cancelled =
        async { her.operator.cancel(id.parse()?).await }.await.map_err(|error| match error {
            Error::TaskNotFound => {
                Denial::new(StatusCode::NOT_FOUND, "No unfinished task has that id.")
            }
            other => other.into(),
        });
    if !cancelled? {
        return Err(Denial::new(StatusCode::CONFLICT, "The task had already ended."));
    }
    Ok(Json(json!({ "id": id, "state": "canceled" })))
}

pub(crate) async fn suspend(her: Operating, Path(subject): Path<String>) -> Answer {
    her.operator.suspend(name(&subject)?).await?;
    Ok(Json(json!({ "subject": subject, "suspended": true })))
}

pub(crate) async fn reinstate(her: Operating, Path(subject): Path<String>) -> Answer {
    her.operator.reinstate(name(&subject)?).await?;
    Ok(Json(json!({ "subject": subject, "suspended": false })))
}

fn name(subject: &str) -> Result<Name, Denial> {
    subject.parse().map_err(|why| invalid(format!("subject: {why}")))
}
