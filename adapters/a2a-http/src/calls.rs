//! The methods, whichever binding and dialect they came in.

use partywall_a2a_wire::{Dialect, Fields, Malformed, Method};
use partywall_core::{
    offload,
    sessions::{Caller, Error},
    store::TaskQuery,
    task::TaskId,
};
use serde_json::Value;

use crate::{
    fault::{Code, Fault},
    hooks, message,
    render::{Document, Shape, Shown},
    request::{Admitted, task_id},
    stream::{Mark, Stream},
};

const DEFAULT_PAGE_SIZE: i64 = 50;

#[expect(
    clippy::large_enum_variant,
    reason = "it is only returned, and a box would cost an allocation"
)]
pub(crate) enum Answer {
    Document(Document),
    Stream(Box<Stream>),
}

pub(crate) async fn call(
    request: Admitted,
    dialect: Dialect,
    method: Method,
    mut params: Fields,
) -> Result<Answer, Fault> {
    let caller = &request.caller;
    let document = match method {
        Method::Send | Method::Stream => return send(request, dialect, method, params).await,
        Method::Subscribe => return subscribe(request, dialect, task_id(&mut params, "id")?).await,
        Method::Get => {
            let shape = Shape::whole(dialect).trimmed(history_length(&mut params)?);
            Document::Task(Shown::new(caller.task(task_id(&mut params, "id")?).await?, shape))
        }
        Method::Cancel => {
            let cancellation = caller.cancel(task_id(&mut params, "id")?).await?;
            if cancellation.too_late && request.door.settings.cancel_ended_is_error {
                return Err(Code::NotCancelable.because("Task cannot be canceled: it has ended"));
            }
            Document::Task(Shown::new(cancellation.view, Shape::whole(dialect)))
        }
        Method::List => list(caller, params).await?,
        Method::SetPush => Document::Other(hooks::set(&request, dialect, params).await?),
        Method::GetPush => Document::Other(hooks::get(&request, dialect, params).await?),
        Method::ListPush => Document::Other(hooks::list(&request, dialect, params).await?),
        Method::DeletePush => Document::Other(hooks::delete(&request, dialect, params).await?),
        Method::ExtendedCard => return Err(Code::Unsupported.because("There is no extended card")),
    };
    Ok(Answer::Document(document))
}

async fn send(
    request: Admitted,
    dialect: Dialect,
    method: Method,
    mut params: Fields,
) -> Result<Answer, Fault> {
    let mut configuration = params.object_or_empty("configuration")?;
    let shape = Shape::whole(dialect).trimmed(history_length(&mut configuration)?);
    let waits = match dialect {
        Dialect::V1 => configuration.boolean("returnImmediately")? != Some(true),
        Dialect::V03 => configuration.boolean("blocking")? != Some(false),
    };
    let hook = hooks::sent_with_message(&request, dialect, &mut configuration)?;
    let submission = offload(request.body_bytes, || message::read(&request, dialect, params))?;
    let submission = submission.with_hook(hook);
    let mut accepted = request.caller.submit(submission).await?;
    if method == Method::Stream {
        // Whatever the agent says at once then goes out in the same write as the head.
        tokio::task::yield_now().await;
        return Ok(Answer::Stream(Box::new(Stream::for_sender(request, accepted, shape))));
    }
    let rebuff = accepted.rebuff.take();
    let view = match if waits { Box::pin(accepted.settled()).await } else { Ok(accepted.view) } {
        // A 503 asks for the message again, which here would run it again.
        Err(Error::HandedOver(id)) if !request.door.settings.deduplicate => {
            request.caller.task(id).await?
        }
        view => view?,
    };
    Ok(Answer::Document(Document::Sent(Shown { view, shape, rebuff })))
}

async fn subscribe(request: Admitted, dialect: Dialect, id: TaskId) -> Result<Answer, Fault> {
    let stream = match request.header("last-event-id").map(str::parse::<Mark>).transpose()? {
        Some(mark) => {
            let (task, feed) = request.caller.resume(id, mark.position).await?;
            Stream::resumed(request, task, feed, mark, dialect)
        }
        None => {
            let accepted = request.caller.subscribe(id).await?;
            Stream::for_subscriber(request, accepted, Shape::whole(dialect))
        }
    };
    Ok(Answer::Stream(Box::new(stream)))
}

async fn list(caller: &Caller, mut params: Fields) -> Result<Document, Fault> {
    let page_size = usize::try_from(params.integer("pageSize")?.unwrap_or(DEFAULT_PAGE_SIZE)).ok();
    let page_size = page_size.filter(|size| (1..=100).contains(size));
    let page_size = page_size.ok_or(Malformed::new("pageSize", "must be from 1 to 100"))?;
    let mut shape = Shape::whole(Dialect::V1).trimmed(history_length(&mut params)?);
    shape.artifacts = params.boolean("includeArtifacts")?.unwrap_or_default();

    let mut query = TaskQuery::first(page_size);
    query.with_total = true;
    query.with_logs = shape.artifacts || shape.history > 0;
    query.context_id = params.string("contextId")?;
    query.after = params.string("pageToken")?.map(|token| token.parse()).transpose()?;
    let since = params.string("statusTimestampAfter")?.map(|time| time.parse()).transpose();
    query.since =
        since.map_err(|_| Malformed::new("statusTimestampAfter", "must be an RFC 3339 time"))?;

    let status = params.value("status").filter(|status| !is_unspecified(status));
    let stage =
        |status| Dialect::V1.stage(&status).ok_or(Malformed::new("status", "must be a task state"));
    query.stage = status.map(stage).transpose()?;
    let page = caller.tasks(query).await?;
    Ok(Document::Page { page, page_size, shape })
}

fn is_unspecified(status: &Value) -> bool {
    status == 0
        || status.as_str().is_some_and(|name| ["", "0", "TASK_STATE_UNSPECIFIED"].contains(&name))
}

fn history_length(params: &mut Fields) -> Result<Option<usize>, Malformed> {
    let length = params.integer("historyLength")?.map(usize::try_from).transpose();
    length.map_err(|_| Malformed::new("historyLength", "must not be negative"))
}
