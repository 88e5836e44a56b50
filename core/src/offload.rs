//! Keeps work on one caller's large value from holding up the tasks that share its thread.

use std::{future::poll_fn, pin::pin};

use tokio::{
    runtime::{Handle, RuntimeFlavor},
    task::block_in_place,
};

/// Less than this is parsed or written in well under a millisecond.
const LARGE_BYTES: usize = 128 << 10;

/// Does `work` on a value of this many bytes. If that is large, other tasks move to another thread.
pub fn offload<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let has_threads =
        || Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread);
    if bytes >= LARGE_BYTES && has_threads() { block_in_place(work) } else { work() }
}

/// The same for each step of work that waits in between, with the dropping of all that it holds.
pub async fn offload_each_step<T>(bytes: usize, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| offload(bytes, || work.as_mut().poll(context))).await
}
