//! What a caller presents at a door.

use std::fmt;

/// What a caller presented. It borrows from the request, so it cannot be kept.
#[derive(Clone, Copy, Default)]
pub struct Credential<'a> {
    token: Option<&'a str>,
    headers: Option<&'a dyn Headers>,
}

/// A request's headers, for policies that trust a proxy.
pub trait Headers: Sync {
    /// Every value sent under a lower-case header name.
    fn values(&self, name: &str) -> Vec<&[u8]>;
}

impl<'a> Credential<'a> {
    /// A bearer token.
    pub fn bearer(token: &'a str) -> Self {
        Self { token: Some(token), headers: None }
    }

    /// Adds the headers that came with the request.
    #[must_use]
    pub fn with_headers(self, headers: &'a dyn Headers) -> Self {
        Self { headers: Some(headers), ..self }
    }

    /// The bearer token, if one was presented.
    pub fn token(&self) -> Option<&'a str> {
        self.token
    }

    /// Every value sent under a lower-case header name.
    pub fn header(&self, name: &str) -> Vec<&'a [u8]> {
        self.headers.map(|headers| headers.values(name)).unwrap_or_default()
    }
}

impl fmt::Debug for Credential<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").finish_non_exhaustive()
    }
}
