//! What a parser must withstand, wherever it is.

use std::{cell::Cell, panic, sync::Once};

use futures_util::FutureExt;
use proptest::prelude::*;

use super::{damage, inputs};
use crate::soon;

thread_local!(static HAS_PANICKED: Cell<bool> = const { Cell::new(false) });

/// `accepts` feeds one input to a parser. It must accept the good one, both before and after the
/// damaged ones. Those it may accept or refuse, but with no panic and no hang.
pub(super) async fn withstands(
    good: &str,
    (cases, damaged): (usize, impl Strategy<Value = Vec<u8>>),
    accepts: impl AsyncFn(&[u8]) -> bool,
) {
    notice_panics();
    let accepts = async |input: &[u8]| {
        let outcome = panic::AssertUnwindSafe(soon(accepts(input))).catch_unwind().await;
        assert!(!HAS_PANICKED.get(), "there was a panic on {}", input.escape_ascii());
        outcome.unwrap()
    };
    assert!(accepts(good.as_bytes()).await, "this is refused: {good}");
    let mut refused = 0;
    for input in inputs(cases, damaged) {
        refused += usize::from(!accepts(&input).await);
    }
    assert!(refused > 0, "nothing like this is refused: {good}");
    assert!(accepts(good.as_bytes()).await, "this is no longer accepted: {good}");
}

/// The server contains a task's panic, so from outside it looks like a refusal. Each test runs its
/// server on its own thread.
fn notice_panics() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            HAS_PANICKED.set(true);
            report(panic);
        }));
    });
}

#[tokio::test]
#[should_panic = "there was a panic on"]
async fn a_contained_panic_does_not_pass_for_a_refusal() {
    withstands("good", (10, damage::bytes("good")), async |input| {
        let is_good = input == b"good";
        tokio::spawn(async move { assert!(is_good) }).await.is_ok()
    })
    .await;
}
