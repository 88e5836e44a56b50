//! An operator's report over a million turns.

use std::time::Instant;

use anyhow::ensure;
use sqlx::{Connection, PgConnection, SqliteConnection, raw_sql};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    figures::{Figures, millis},
    load::{a2a_client::Client, connect},
    server::{Server, Site},
};

const SLOWEST: &str = "ms for the slowest report";

/// Copies one real turn's row: 1,000 people in 20 groups, at two agents, twice a day for 250 days.
const FILL: &str =
    "WITH RECURSIVE n (n) AS (VALUES (0) UNION ALL SELECT n + 1 FROM n WHERE n < 499999)
    INSERT INTO usage SELECT tenant, 'person-' || (n % 2000 / 2), day - 250 + n / 2000,
        CASE WHEN n % 2 = 0 THEN kind ELSE (SELECT id FROM tasks) END, 'agent-' || (n % 2),
        '[\"staff\",\"team-' || (n % 40 / 2) || '\"]', 2, 20000, 1000, 75000000
    FROM n, usage";

pub(crate) async fn usage(site: &Site<'_>) -> anyhow::Result<Figures> {
    site.configure(1, "kind = 'echo'\n[[auth.operators]]\nsubject = 'user-0'")?;
    let _server = site.serve().await?;
    Client::connect(site, 0).await?.echo().await?;
    if site.server == Server::Sqlite {
        raw_sql(FILL).execute(&mut SqliteConnection::connect(&site.store).await?).await?;
    } else {
        raw_sql(FILL).execute(&mut PgConnection::connect(&site.store).await?).await?;
    }
    let mut slowest = 0.0_f64;
    for (by, sum) in [("subject", 1000), ("group", 1_000_000), ("agent", 500_000), ("day", 4000)] {
        let (token, began) = (site.token(0).unwrap_or_default(), Instant::now());
        let request =
            format!("GET /admin/usage?by={by} HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n");
        let (mut socket, mut answer) = (connect(site.address).await?, String::new());
        socket.write_all(request.as_bytes()).await?;
        socket.read_to_string(&mut answer).await?;
        slowest = slowest.max(millis(began.elapsed()));
        ensure!(
            [',', '}'].iter().any(|end| answer.contains(&format!("\"turns\":{sum}{end}"))),
            "by {by}: {answer:.500}"
        );
    }
    Ok(Figures::default().and(slowest, SLOWEST))
}
