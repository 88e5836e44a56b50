//! An echo agent on the official Rust SDK, in memory. Usage: `a2a-sdk-peer PORT`

use std::{env, error::Error, sync::Arc};

use a2a::*;
use a2a_server::{
    AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore,
    jsonrpc::jsonrpc_router,
};
use axum::{Router, serve::ListenerExt};
use futures::stream::{self, BoxStream, StreamExt};
use tokio::net::TcpListener;

// As partywall has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct Echo;

impl AgentExecutor for Echo {
    fn execute(&self, mut context: ExecutorContext) -> Events {
        let Some(message) = context.message.take() else { return stream::empty().boxed() };
        let (id, context_id) = context.task_info();
        let reply = TaskArtifactUpdateEvent {
            task_id: id.clone(),
            context_id: context_id.clone(),
            artifact: Artifact {
                artifact_id: new_artifact_id(),
                name: None,
                description: None,
                parts: message.parts.clone(),
                metadata: None,
                extensions: None,
            },
            append: None,
            last_chunk: None,
            metadata: None,
        };
        let (status, history) = (status(TaskState::Submitted), Some(vec![message]));
        let task = Task { id, context_id, status, artifacts: None, history, metadata: None };
        let events = [
            StreamResponse::Task(task),
            update(&context, TaskState::Working),
            StreamResponse::ArtifactUpdate(reply),
            update(&context, TaskState::Completed),
        ];
        stream::iter(events).map(Ok).boxed()
    }

    fn cancel(&self, context: ExecutorContext) -> Events {
        stream::iter([Ok(update(&context, TaskState::Canceled))]).boxed()
    }
}

fn status(state: TaskState) -> TaskStatus {
    TaskStatus { state, message: None, timestamp: Some(chrono::Utc::now()) }
}

fn update(context: &ExecutorContext, state: TaskState) -> StreamResponse {
    let ((task_id, context_id), status) = (context.task_info(), status(state));
    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id,
        context_id,
        status,
        metadata: None,
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let port: u16 = env::args().nth(1).ok_or("which port?")?.parse()?;
    let capabilities = AgentCapabilities { streaming: Some(true), ..Default::default() };
    let handler =
        DefaultRequestHandler::new(Echo, InMemoryTaskStore::new()).with_capabilities(capabilities);
    let routes = Router::new().nest_service("/a2a/bench", jsonrpc_router(Arc::new(handler)));
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    Ok(axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), routes).await?)
}
