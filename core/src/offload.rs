//! Keeps work on one caller's large value from holding up the tasks that share its thread.

use std::{
    cell::Cell,
    collections::BTreeSet,
    future::poll_fn,
    sync::{Condvar, Mutex},
};

use tokio::{
    runtime::{Handle, RuntimeFlavor},
    task::block_in_place,
};

use crate::lock::lock;

/// Less than this is parsed or written in well under a millisecond.
const LARGE_BYTES: usize = 128 << 10;

tokio::task_local! {
    /// Whose work this task does. It is taken out while she has her turn.
    static SUBJECT: Cell<Option<u64>>;
}

/// The subjects who have a thread at work on a large value.
static BUSY: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
static FREED: Condvar = Condvar::new();

struct TurnOf(u64);

impl TurnOf {
    fn wait(subject: u64) -> Self {
        drop(FREED.wait_while(lock(&BUSY), |busy| !busy.insert(subject)));
        Self(subject)
    }
}

impl Drop for TurnOf {
    fn drop(&mut self) {
        lock(&BUSY).remove(&self.0);
        FREED.notify_all();
        let _ = SUBJECT.try_with(|subject| subject.set(Some(self.0)));
    }
}

/// Has what `work` offloads take turns with all else that is offloaded for this subject, who would
/// otherwise get a share of the processor for each of her requests.
pub(crate) fn on_behalf_of<F: Future>(subject: u64, work: F) -> impl Future<Output = F::Output> {
    SUBJECT.scope(Cell::new(Some(subject)), work)
}

/// Does `work` on a value of this many bytes. If that is large, other tasks move to another thread.
pub fn offload<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let has_threads =
        || Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread);
    if bytes < LARGE_BYTES || !has_threads() {
        return work();
    }
    block_in_place(|| {
        let _turn = SUBJECT.try_with(Cell::take).ok().flatten().map(TurnOf::wait);
        work()
    })
}

/// The same for each step of work that waits in between, with the dropping of all that it holds.
pub fn offload_each_step<F: Future>(bytes: usize, work: F) -> impl Future<Output = F::Output> {
    // Boxed at once, or each layer around it would copy its kilobytes again.
    let mut work = Box::pin(work);
    poll_fn(move |context| offload(bytes, || work.as_mut().poll(context)))
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc, Barrier,
        atomic::{AtomicBool, Ordering::SeqCst},
    };

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_subjects_large_values_take_turns_and_another_subjects_do_not_wait() {
        let (is_busy, together) = (Arc::new(AtomicBool::new(false)), Arc::new(Barrier::new(2)));
        let hers = (0..4).map(|_| {
            let (is_busy, together) = (is_busy.clone(), together.clone());
            tokio::spawn(on_behalf_of(
                1,
                offload_each_step(LARGE_BYTES, async move {
                    assert!(!is_busy.swap(true, SeqCst));
                    offload(LARGE_BYTES, || together.wait());
                    is_busy.store(false, SeqCst);
                }),
            ))
        });
        let hers = Vec::from_iter(hers);
        let his = tokio::spawn(on_behalf_of(2, async move {
            (0..4).for_each(|_| _ = offload(LARGE_BYTES, || together.wait()));
        }));
        for task in hers.into_iter().chain([his]) {
            task.await.unwrap();
        }
    }
}
