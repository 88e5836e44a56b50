//! The files in a caller's work folder.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    Json,
    body::{Body, BodyDataStream, Bytes},
    extract::{Path, rejection::PathRejection},
    http::{
        HeaderMap, StatusCode,
        header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use futures_util::{Stream, StreamExt, TryStreamExt};
use partywall_core::{
    Incident,
    agent::{FileError, FilePath, Opened},
    sessions::WorkFolder,
};
use partywall_http::Denial;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;
use tokio::{runtime::Handle, time::timeout};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::request::{Admitted, Params, Whose, invalid};

const CHUNK_BYTES: usize = 256 << 10;
const LINGER: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
pub(crate) struct Named {
    agent: String,
    #[serde(default)]
    path: String,
}

type Target = Result<Path<Named>, PathRejection>;

pub(crate) async fn get(
    her: Admitted,
    target: Target,
    whose: Params<Whose>,
) -> Result<Response, Denial> {
    let (folder, path) = find(&her, target, whose).await?;
    let (size, bytes) = match folder.open(&path).await.map_err(refusal)? {
        Opened::Folder(items, more) => {
            return Ok(Json(json!({ "items": items, "more": more })).into_response());
        }
        Opened::File(size, bytes) => (size, bytes),
    };
    let name =
        utf8_percent_encode(path.names().last().map_or("", String::as_str), NON_ALPHANUMERIC);
    // An agent wrote it, so no browser may take it for a page of this origin.
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox".into()),
        (CONTENT_LENGTH, size.to_string()),
    ];
    // It holds her share of the quota for as long as it takes.
    let body = ReaderStream::with_capacity(bytes, CHUNK_BYTES).inspect_ok(move |_| {
        let _held = &her;
    });
    Ok((headers, Body::from_stream(body)).into_response())
}

pub(crate) async fn put(
    her: Admitted,
    target: Target,
    whose: Params<Whose>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, Denial> {
    let names_folder = target.as_ref().is_ok_and(|it| it.path.ends_with('/'));
    let (folder, path) = find(&her, target, whose).await?;
    if names_folder {
        return Err(invalid("The path names no file"));
    }
    let size = headers.get(CONTENT_LENGTH).and_then(|size| size.to_str().ok()?.parse().ok());
    let bytes =
        StreamReader::new(Lingering(Some(body.into_data_stream())).map_err(io::Error::other));
    folder.store(&path, size, Box::pin(bytes)).await.map_err(refusal)?;
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) async fn delete(
    her: Admitted,
    target: Target,
    whose: Params<Whose>,
) -> Result<StatusCode, Denial> {
    let (folder, path) = find(&her, target, whose).await?;
    folder.remove(&path).await.map_err(refusal)?;
    Ok(StatusCode::NO_CONTENT)
}

/// A body that is read for a moment more once it is dropped. Its sender would otherwise meet a broken
/// connection, and not the refusal.
struct Lingering(Option<BodyDataStream>);

impl Stream for Lingering {
    type Item = Result<Bytes, axum::Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.as_mut().map_or(Poll::Ready(None), |body| body.poll_next_unpin(context))
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        if let Some((body, runtime)) = self.0.take().zip(Handle::try_current().ok()) {
            runtime.spawn(async { timeout(LINGER, body.try_for_each(async |_| Ok(()))).await });
        }
    }
}

async fn find(
    her: &Admitted,
    target: Target,
    Params(Whose { actor }): Params<Whose>,
) -> Result<(WorkFolder, FilePath), Denial> {
    let Path(Named { agent, path }) = target.map_err(|_| invalid("The path is not UTF-8"))?;
    let caller = her.sessions.past_caller(&her.scope, &agent).await?;
    let folder = caller.ok_or_else(Denial::unknown_agent)?.folder(actor);
    let folder = folder.ok_or(FileError::NoFolder).map_err(refusal)?;
    Ok((folder, path.parse().map_err(refusal)?))
}

fn refusal(error: FileError) -> Denial {
    let status = match error {
        FileError::NotFound | FileError::NoFolder => StatusCode::NOT_FOUND,
        FileError::Forbidden(_) => StatusCode::FORBIDDEN,
        FileError::InTheWay(_) => StatusCode::CONFLICT,
        FileError::Full(_) => StatusCode::PAYLOAD_TOO_LARGE,
        FileError::Failed(_) => {
            let incident = Incident::report("a call failed", &error);
            return Denial::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}. {incident}"));
        }
        _ => StatusCode::BAD_REQUEST,
    };
    Denial::new(status, format!("{error}."))
}
