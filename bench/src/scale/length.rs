//! A long reply, and a long session.

use std::time::Duration;

use anyhow::ensure;

use crate::load::model::{self, CHUNK_BYTES};
use crate::{
    figures::Figures,
    load::a2a_client::Client,
    meter::{MOST_OPERATIONS, measure_at_most, repeat},
    server::Site,
};

const SESSIONS: usize = 4;
const MEASURED_TURNS: usize = 50;

/// One operation is one whole reply, streamed as fast as the model can write it.
pub(crate) async fn reply(site: &Site<'_>, bytes: usize) -> anyhow::Result<Figures> {
    model::install(site, 1)?;
    let server = site.serve().await?;
    let clients = &mut [Client::connect(site, 0).await?];
    measure_at_most(MOST_OPERATIONS, server.watched, clients, async |client| {
        ask(client, bytes).await
    })
    .await
}

/// One operation is one more turn of a session that has had this many.
pub(crate) async fn session(site: &Site<'_>, turns: usize) -> anyhow::Result<Figures> {
    model::install(site, SESSIONS)?;
    let server = site.serve().await?;
    let mut clients = Client::several(site, 0..SESSIONS).await?;
    for (number, client) in clients.iter_mut().enumerate() {
        client.context = Some(number.to_string());
    }
    let turn = async |client: &mut Client| ask(client, 5 * CHUNK_BYTES).await;
    repeat(SESSIONS * turns, &mut clients, turn).await?;
    measure_at_most(SESSIONS * MEASURED_TURNS, server.watched, &mut clients, turn).await
}

async fn ask(client: &mut Client, bytes: usize) -> anyhow::Result<()> {
    let (prompt, mut heard) = (model::prompt(bytes / CHUNK_BYTES, Duration::ZERO), 0);
    client.stream(&prompt, |text| heard += text.len()).await?;
    ensure!(heard == bytes, "{heard} of {bytes} bytes came");
    Ok(())
}
