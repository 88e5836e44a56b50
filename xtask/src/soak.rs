//! `cargo xtask soak`.

use crate::{
    postgres::Postgres,
    shell::{Run, cargo},
};

/// Always on a Postgres of its own, since one of the faults is to crash it.
pub(crate) fn run(minutes: u64, seed: u64) -> anyhow::Result<()> {
    let postgres = Postgres::throwaway()?;
    postgres
        .offer_to(&mut cargo(
            "test --workspace --locked --test faults -- --ignored --nocapture --test-threads 1",
        ))
        .env("SOAK_MINUTES", minutes.to_string())
        .env("NGINX_BIN", crate::tools::nginx()?)
        .env("SOAK_SEED", seed.to_string())
        .run()
}
