//! Why a source of keys is refused.

/// Keys cannot come from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidKeys {
    /// Anyone on the way could put in keys of their own.
    #[error("expected an https URL (or http on loopback) with no user")]
    UnsafeUrl,
    /// The text is not a public key that any [`Algorithm`](crate::jwt::Algorithm) takes.
    #[error("expected a PEM `PUBLIC KEY`: RSA, P-256, P-384, P-521 or Ed25519")]
    NotPublicKey,
}
