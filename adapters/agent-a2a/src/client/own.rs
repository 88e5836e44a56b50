//! Calling with the owner's own credential.

use partywall_core::{
    agent::{Lender, Lent},
    connection::Connection,
};
use partywall_remote::{Reply, headers::is_refusal};
use reqwest::{RequestBuilder, header::WWW_AUTHENTICATE};

use super::{Client, Error};

const MAX_ERROR_BYTES: usize = 64 << 10;

/// Whose credential, for which connection.
pub(crate) type Own<'a> = (&'a Lender, &'a Connection);

impl Client {
    /// Sends a request, with her credential if it is to have one, and returns that too. A 401 comes
    /// before the request is acted on, so it is sent again once the credential is renewed.
    pub(super) async fn send(
        &self,
        request: impl Fn() -> RequestBuilder,
        own: Option<Own<'_>>,
    ) -> Result<(Reply, Option<Lent>), Error> {
        let Some((lender, connection)) = own else {
            return Ok((
                self.succeeded(Reply::to(request(), self.silence).await?, None).await?,
                None,
            ));
        };
        let mut lent = lender.lend(connection).await?;
        loop {
            let reply = Reply::to(request().bearer_auth(lent.secret()), self.silence).await?;
            let challenge = reply.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok());
            if !is_refusal(reply.status(), challenge) {
                return Ok((self.succeeded(reply, Some(&lent)).await?, Some(lent)));
            }
            lent = lender.renew(connection, &lent, challenge).await?;
        }
    }

    async fn succeeded(&self, reply: Reply, lent: Option<&Lent>) -> Result<Reply, Error> {
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let mut said = reply.body(MAX_ERROR_BYTES).text().await.unwrap_or_default();
        lent.inspect(|lent| lent.hide(&mut said));
        Err(Error::Status { status, said: self.redact(&said) })
    }
}
