//! The routes by which a browser signs in and out, and the cookie that stands for its token.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Query, Request, State},
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{AUTHORIZATION, CACHE_CONTROL},
    },
    middleware::{Next, from_fn_with_state, map_response},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
    routing::{get, post},
};
use partywall_core::{
    BoxError, Incident, audit,
    identity::{AuthError, Credential},
    store::Secrets,
};
use partywall_http::{Denial, Entrance};
use serde::Deserialize;
use url::Url;

use super::{Client, Error, Pending, Sealer, cookies::Cookies, kept::SignIns, sealed::Sealed};

/// The cookie counts only beside this header, which no other site can have a browser send with it.
const OWN_PAGE: &str = "x-partywall-console";

const TICKET: &str = "ticket";

/// In place of a ticket after signing out, so that the next person at this browser is asked who she is.
const SIGNED_OUT: &str = "signed-out";

/// The longest that browsers keep a cookie. The store says when a sign-in ends.
const COOKIE_LIFE: Duration = Duration::from_secs(400 * 86_400);
const TIME_AT_ISSUER: Duration = Duration::from_secs(900);

/// Signs the console's users in by authorization code with PKCE. Their tokens never reach the browser.
#[derive(Clone)]
pub struct BrowserSignIn(Arc<Inner>);

struct Inner {
    sign_ins: Arc<SignIns>,
    entrance: Entrance,
    cookies: Cookies,
    /// The console's address, which ends in a slash.
    home: Url,
}

#[derive(Deserialize)]
struct Callback {
    #[serde(default)]
    state: String,
    code: Option<String>,
    error: Option<String>,
}

impl BrowserSignIn {
    /// The issuer must allow `{public_url}/sign-in/callback` as a redirect of the client.
    pub fn new(
        client: Client,
        sealer: Sealer,
        store: Arc<dyn Secrets>,
        entrance: Entrance,
        public_url: &Url,
    ) -> Self {
        let mut home = public_url.clone();
        home.set_path(&format!("{}/", public_url.path().trim_end_matches('/')));
        let (sign_ins, cookies) = (
            Arc::new(SignIns {
                client,
                sealed: Sealed { sealer, store, refreshes: Default::default() },
            }),
            Cookies::at(&home),
        );
        Self(Arc::new(Inner { sign_ins, entrance, cookies, home }))
    }

    /// Waits for the refreshes that are under way, whose sign-ins would otherwise be lost. Call it before
    /// exiting.
    pub async fn finish(&self) {
        self.0.sign_ins.sealed.refreshes.close();
        self.0.sign_ins.sealed.refreshes.wait().await;
    }

    /// Adds `/sign-in` and `/sign-out` to these routes, and lets the cookie stand for a token at them.
    pub fn around(self, routes: Router) -> Router {
        let own = Router::new()
            .route("/sign-in", get(go_home))
            .route("/sign-in/start", get(start))
            .route("/sign-in/callback", get(callback))
            .route("/sign-out", post(sign_out))
            .route_layer(map_response(async |answer: Response| {
                ([(CACHE_CONTROL, "no-store")], answer)
            }))
            .with_state(self.0.clone());
        routes.route_layer(from_fn_with_state(self.0, present_token)).merge(own)
    }
}

impl Inner {
    fn url(&self, path: &str) -> Url {
        let mut url = self.home.clone();
        url.set_path(&format!("{}{path}", self.home.path()));
        url
    }

    /// The page has the words for each reason, so that no link can put its own there.
    fn back(&self, refusal: &str) -> Redirect {
        Redirect::to(&format!("{}?refused={refusal}", self.home))
    }

    fn ticket(&self, headers: &HeaderMap) -> Option<String> {
        self.cookies
            .get(TICKET, headers)
            .filter(|it| headers.contains_key(OWN_PAGE) && it != SIGNED_OUT)
    }

    async fn finish(
        &self,
        callback: Callback,
        headers: &HeaderMap,
    ) -> Result<String, &'static str> {
        let sealed = self.cookies.get(&callback.state, headers).ok_or("expired")?;
        let pending: Pending =
            self.sign_ins.sealed.sealer.open(&callback.state, &sealed).ok_or("expired")?;
        let code = callback.code.ok_or_else(|| {
            tracing::info!(error = ?callback.error.map(|it| format!("{it:.100}")), "the issuer signed nobody in");
            "issuer"
        })?;
        let tokens = self.sign_ins.client.redeem(pending, code).await.map_err(|error| {
            Incident::report("a sign-in failed", &error);
            if matches!(error, Error::Refused(_)) { "issuer" } else { "unavailable" }
        })?;
        let credential = Credential::bearer(tokens.access_token().unwrap_or_default());
        let scope =
            self.entrance.gate().admit(credential).await.map_err(|refusal| match refusal {
                AuthError::Suspended => "suspended",
                AuthError::Unavailable => "unavailable",
                _ => "token",
            })?;
        let ticket =
            self.sign_ins.begin(scope.principal().clone(), &tokens).await.map_err(|error| {
                Incident::report("a sign-in was not stored", &*error);
                "unavailable"
            })?;
        if let Some(earlier) = self.cookies.get(TICKET, headers)
            && let Err(error) = self.sign_ins.remove(&earlier).await
        {
            Incident::report("a sign-in that was replaced is still stored", &*error);
        }
        audit::record(Some(scope.principal()), "sign_in", "console", "signed_in");
        Ok(ticket)
    }
}

/// She may have come by another name of this server, and the issuer will send her back to this one.
async fn go_home(State(inner): State<Arc<Inner>>) -> Redirect {
    Redirect::to(inner.url("sign-in/start").as_str())
}

async fn start(State(inner): State<Arc<Inner>>, headers: HeaderMap) -> Response {
    let afresh = inner.cookies.get(TICKET, &headers).is_some_and(|it| it == SIGNED_OUT);
    let started = async {
        let (url, pending) =
            inner.sign_ins.client.authorize(inner.url("sign-in/callback"), afresh).await?;
        // Named by its state, so that several tabs can be signing in.
        let sealed = inner.sign_ins.sealed.sealer.seal(&pending.state, &pending)?;
        Ok::<_, BoxError>((
            [inner.cookies.set(&pending.state, &sealed, TIME_AT_ISSUER)],
            Redirect::to(url.as_str()),
        ))
    };
    match started.await {
        Ok(answer) => answer.into_response(),
        Err(error) => {
            Incident::report("a sign-in could not begin", &*error);
            inner.back("unavailable").into_response()
        }
    }
}

async fn callback(
    State(inner): State<Arc<Inner>>,
    Query(callback): Query<Callback>,
    headers: HeaderMap,
) -> Response {
    let state = callback.state.clone();
    match inner.finish(callback, &headers).await {
        Ok(ticket) => {
            let cookies = [
                inner.cookies.set(&state, "", Duration::ZERO),
                inner.cookies.set(TICKET, &ticket, COOKIE_LIFE),
            ];
            (AppendHeaders(cookies), Redirect::to(inner.home.as_str())).into_response()
        }
        Err(refusal) => inner.back(refusal).into_response(),
    }
}

async fn sign_out(State(inner): State<Arc<Inner>>, headers: HeaderMap) -> Result<Response, Denial> {
    inner.entrance.screen(&headers)?;
    let Some(ticket) = inner.ticket(&headers) else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let owner = inner.sign_ins.clone().end(&ticket).await.map_err(unavailable)?;
    owner.inspect(|owner| audit::record(Some(owner), "sign_in", "console", "signed_out"));
    Ok((StatusCode::NO_CONTENT, [inner.cookies.set(TICKET, SIGNED_OUT, COOKIE_LIFE)])
        .into_response())
}

async fn present_token(
    State(inner): State<Arc<Inner>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Denial> {
    if let Some(ticket) =
        inner.ticket(request.headers()).filter(|_| !request.headers().contains_key(AUTHORIZATION))
        && let Some(token) = inner.sign_ins.access_token(&ticket).await.map_err(unavailable)?
        && let Ok(mut bearer) = HeaderValue::try_from(format!("Bearer {token}"))
    {
        bearer.set_sensitive(true);
        request.headers_mut().insert(AUTHORIZATION, bearer);
    }
    Ok(next.run(request).await)
}

fn unavailable(cause: BoxError) -> Denial {
    Incident::report("a sign-in cannot be checked", &*cause);
    AuthError::Unavailable.into()
}
