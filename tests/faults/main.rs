//! Two real replicas on Postgres under A2A, ACP and hub traffic, with faults injected one after
//! another. Afterwards, what clients were told is compared with what is stored.
//!
//! By default each kind of fault strikes once. `cargo xtask soak` keeps them coming.
#![expect(clippy::unwrap_used, clippy::expect_used, clippy::print_stdout, reason = "a test")]

#[path = "../it/support/mod.rs"]
#[expect(dead_code, unused_macros, reason = "the other test binary uses the rest")]
mod support;

mod checker;
mod cluster;
mod model;
mod proxy;
mod relay;
mod standby;
mod stored;
mod traffic;
mod worker;

mod round {
    pub(crate) mod failover {
        pub(crate) mod postgres;
    }
    pub(crate) mod postgres;
    pub(crate) mod rolling {
        pub(crate) mod postgres;
    }
}
