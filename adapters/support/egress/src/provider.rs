//! The model providers whose keys are lent with no more said.

use glob::Pattern;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::{
    Invalid, Terms,
    entry::{Destination, Entry, parse_host},
    route::{
        Route,
        Verb::{self, Get, Post, WebSocket},
    },
};

/// A provider, and the requests to it that keep nothing which another owner could list.
pub struct Provider {
    key_variable: &'static str,
    /// The variable in which its clients take another address.
    pub url_variable: &'static str,
    url: &'static str,
    routes: &'static [(Verb, &'static str)],
}

const PROVIDERS: [Provider; 3] = [
    Provider {
        key_variable: "ANTHROPIC_API_KEY",
        url_variable: "ANTHROPIC_BASE_URL",
        url: "https://api.anthropic.com",
        routes: &[
            (Post, "/v1/messages"),
            (Post, "/v1/messages/count_tokens"),
            (Get, "/v1/models"),
            (Get, "/v1/models/*"),
        ],
    },
    Provider {
        key_variable: "OPENAI_API_KEY",
        url_variable: "OPENAI_BASE_URL",
        url: "https://api.openai.com/v1",
        routes: &[
            (Post, "/responses"),
            (WebSocket, "/responses"),
            (Post, "/responses/compact"),
            (Post, "/responses/input_tokens"),
            (Post, "/chat/completions"),
            (Post, "/completions"),
            (Post, "/embeddings"),
            (Get, "/models"),
            (Get, "/models/*"),
        ],
    },
    Provider {
        key_variable: "GEMINI_API_KEY",
        url_variable: "GOOGLE_GEMINI_BASE_URL",
        url: "https://generativelanguage.googleapis.com",
        routes: &[
            (Post, "/v1*/models/*:generateContent"),
            (Post, "/v1*/models/*:streamGenerateContent"),
            (Post, "/v1*/models/*:countTokens"),
            (Post, "/v1*/models/*:embedContent"),
            (Post, "/v1*/models/*:batchEmbedContents"),
            (Post, "/v1*/openai/chat/completions"),
            (Get, "/v1*/models"),
            (Get, "/v1*/models/*"),
        ],
    },
];

impl Provider {
    /// The provider whose key this variable holds.
    pub fn of(variable: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.key_variable == variable)
    }

    /// Where its key may go, given the child's value of [`url_variable`](Self::url_variable).
    pub fn terms(&self, url: Option<&str>) -> Result<Terms, Invalid> {
        let not_a_url = Invalid("expected an http or https URL");
        let url = Url::parse(url.map(str::trim).filter(|url| !url.is_empty()).unwrap_or(self.url));
        let url =
            url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(not_a_url)?;
        let (host, port) = url
            .host_str()
            .and_then(parse_host)
            .zip(url.port_or_known_default())
            .ok_or(not_a_url)?;
        let destination = Destination { host, port };
        if url.scheme() == "http" && !destination.is_loopback() {
            return Err(Invalid(
                "a lent key travels only over https, or to loopback; to let the child read the key \
                 and send it itself, give it in `env`",
            ));
        }
        let base = percent_decode_str(url.path().trim_end_matches('/')).decode_utf8_lossy();
        // Anthropic's clients disagree on whether the version belongs to the base.
        let bases = [&*base].into_iter().chain(base.strip_suffix("/v1"));
        let under = |base| {
            let base = Pattern::escape(base);
            self.routes.iter().map(move |(verb, path)| Route::new(*verb, &format!("{base}{path}")))
        };
        let paths = Some(bases.flat_map(under).collect::<Result<_, _>>()?);
        Ok(Terms { paths, ..Terms::new(vec![Entry::Host(destination.host, Some(port))]) })
    }
}

#[cfg(test)]
mod tests {
    use hyper::Request;

    use super::*;

    fn opens(variable: &str, base: Option<&str>, request: &str) -> bool {
        let (method, path) = request.split_once(' ').unwrap();
        let request = Request::builder().method(method).body(()).unwrap();
        let terms = Provider::of(variable).unwrap().terms(base).unwrap();
        terms.paths.unwrap().iter().any(|route| route.matches(&request, path))
    }

    #[test]
    fn a_key_opens_inference_and_model_lists_and_nothing_that_is_stored() {
        for (variable, open, shut) in [
            (
                "ANTHROPIC_API_KEY",
                "POST /v1/messages,GET /v1/models/claude",
                "GET /v1/files,POST /v1/messages/batches,GET /v1/messages/batches",
            ),
            (
                "OPENAI_API_KEY",
                "POST /v1/responses,POST /v1/chat/completions,GET /v1/models",
                "GET /v1/chat/completions,GET /v1/responses,GET /v1/responses/1,DELETE /v1/models/ft",
            ),
            (
                "GEMINI_API_KEY",
                "POST /v1beta/models/flash:streamGenerateContent,GET /v1beta/models",
                "GET /v1beta/files,POST /v1beta/models/a:batchGenerateContent,GET /v1/models/a/operations",
            ),
        ] {
            assert!(open.split(',').all(|request| opens(variable, None, request)), "{variable}");
            assert!(!shut.split(',').any(|request| opens(variable, None, request)), "{variable}");
        }
    }

    #[test]
    fn another_address_moves_the_host_and_the_paths_but_never_into_the_clear() {
        let (variable, base) = ("ANTHROPIC_API_KEY", Some("https://gateway.test:8443/claude/"));
        let provider = Provider::of(variable).unwrap();
        assert_eq!(provider.terms(base).unwrap().hosts, ["gateway.test:8443".parse().unwrap()]);
        assert!(opens(variable, base, "POST /claude/v1/messages"));
        assert!(!opens(variable, base, "POST /v1/messages"));
        assert!(opens(variable, Some("http://localhost:9/v1"), "POST /v1/messages"));
        assert!(provider.terms(Some("http://gateway.test")).is_err());
    }
}
