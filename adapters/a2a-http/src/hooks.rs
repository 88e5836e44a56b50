//! The methods for push configurations. Each is kept as one of its task's hooks.

use partywall_a2a_wire::{Dialect, Fields};
use partywall_core::task::{Hook, TaskId};
use serde_json::{Value, json};

use crate::{
    fault::{Code, Fault},
    push::Config,
    request::{Admitted, task_id},
};

pub(crate) fn sent_with_message(
    request: &Admitted,
    dialect: Dialect,
    configuration: &mut Fields,
) -> Result<Option<Hook>, Fault> {
    let fields = configuration
        .object(dialect.pick("taskPushNotificationConfig", "pushNotificationConfig"))?;
    fields
        .map(|fields| Ok(Config::read(dialect, fields, request.door.pusher()?.guard())?))
        .transpose()
}

pub(crate) async fn set(
    request: &Admitted,
    dialect: Dialect,
    mut params: Fields,
) -> Result<Value, Fault> {
    let guard = request.door.pusher()?.guard();
    let task = task_id(&mut params, "taskId")?;
    if dialect == Dialect::V03 {
        params = params.nested("pushNotificationConfig")?;
    }
    let hook = Config::read(dialect, params, guard)?;
    request.caller.set_hook(task, hook.clone()).await?;
    // What is stored has no U+0000.
    let stored = request.caller.hook(task, Some(&hook.id)).await?;
    Ok(Config::show(dialect, task, &stored.unwrap_or(hook)))
}

pub(crate) async fn get(
    request: &Admitted,
    dialect: Dialect,
    mut params: Fields,
) -> Result<Value, Fault> {
    let task = named_task(request, dialect, &mut params)?;
    // In 0.3 the id may be left out.
    let id = match dialect {
        Dialect::V1 => Some(params.required("id")?),
        Dialect::V03 => params.string("pushNotificationConfigId")?,
    };
    let hook = request.caller.hook(task, id.as_deref()).await?;
    let hook = hook.ok_or_else(|| Code::TaskNotFound.because("Push configuration not found"))?;
    Ok(Config::show(dialect, task, &hook))
}

pub(crate) async fn list(
    request: &Admitted,
    dialect: Dialect,
    mut params: Fields,
) -> Result<Value, Fault> {
    let task = named_task(request, dialect, &mut params)?;
    let hooks = request.caller.hooks(task).await?;
    let configs: Vec<_> = hooks.iter().map(|hook| Config::show(dialect, task, hook)).collect();
    Ok(dialect.pick(json!({ "configs": configs, "nextPageToken": "" }), json!(configs)))
}

pub(crate) async fn delete(
    request: &Admitted,
    dialect: Dialect,
    mut params: Fields,
) -> Result<Value, Fault> {
    let task = named_task(request, dialect, &mut params)?;
    let id = params.required(dialect.pick("id", "pushNotificationConfigId"))?;
    request.caller.remove_hook(task, &id).await?;
    Ok(dialect.pick(json!({}), Value::Null))
}

fn named_task(request: &Admitted, dialect: Dialect, params: &mut Fields) -> Result<TaskId, Fault> {
    request.door.pusher()?;
    task_id(params, dialect.pick("taskId", "id"))
}
