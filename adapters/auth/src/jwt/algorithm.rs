//! The ways in which a token may be signed.

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use jsonwebtoken::{DecodingKey, crypto::aws_lc::DEFAULT_PROVIDER, jwk::EllipticCurve};
use serde::Deserialize;

/// A way of signing tokens, under its name in RFC 7518. None uses a shared secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are the standard's")]
pub enum Algorithm {
    RS256,
    RS384,
    RS512,
    PS256,
    PS384,
    PS512,
    ES256,
    ES384,
    ES512,
    EdDSA,
}

impl Algorithm {
    /// The curve of the keys that it takes, or `None` for RSA.
    pub(super) fn curve(self) -> Option<EllipticCurve> {
        match self {
            Self::ES256 => Some(EllipticCurve::P256),
            Self::ES384 => Some(EllipticCurve::P384),
            Self::ES512 => Some(EllipticCurve::P521),
            Self::EdDSA => Some(EllipticCurve::Ed25519),
            _ => None,
        }
    }

    pub(super) fn verify(self, key: &DecodingKey, message: &[u8], signature: &[u8]) -> Option<()> {
        // `jsonwebtoken` has no ES512.
        if self == Self::ES512 {
            let key =
                UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, key.try_get_as_bytes().ok()?);
            return key.verify(message, signature).ok();
        }
        // The process-wide provider would panic in a program that enables a second back end.
        let verifier = (DEFAULT_PROVIDER.verifier_factory)(&format!("{self:?}").parse().ok()?, key);
        verifier.ok()?.verify(message, &signature.to_vec()).ok()
    }
}
