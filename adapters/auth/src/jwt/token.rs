//! A token's outer form: a compact JSON Web Signature (RFC 7515).
//!
//! `jsonwebtoken`'s `Header` cannot name ES512, and fails on an odd key that we mean to ignore.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use partywall_core::identity::AuthError;
use serde_json::{Map, Value};

use super::{Algorithm, KeySet};

const MAX_BYTES: usize = 16 << 10;
const MALFORMED: AuthError = AuthError::Invalid("the token is not a JWT");

/// A token whose claims cannot be read until its signature is checked.
pub(super) struct Token<'a> {
    algorithm: Algorithm,
    pub(super) key_id: Option<String>,
    signed: &'a str,
    payload: &'a str,
    signature: Vec<u8>,
}

impl<'a> Token<'a> {
    /// Only `alg`, `kid` and `crit` are read, so a key or a key's URL in the header means nothing.
    pub(super) fn parse(text: &'a str, allowed: &[Algorithm]) -> Result<Self, AuthError> {
        if text.len() > MAX_BYTES {
            return Err(AuthError::Invalid("the token is over 16 KiB"));
        }
        let (signed, signature) = text.rsplit_once('.').ok_or(MALFORMED)?;
        let (header, payload) = signed.split_once('.').ok_or(MALFORMED)?;
        let mut header = object(header)?;
        if header.contains_key("crit") {
            return Err(AuthError::Invalid("the token has a critical extension"));
        }
        let algorithm = header.remove("alg").and_then(|name| serde_json::from_value(name).ok());
        let algorithm = algorithm
            .filter(|algorithm| allowed.contains(algorithm))
            .ok_or(AuthError::Invalid("the algorithm is not in auth.jwt.algorithms"))?;
        let key_id = serde_json::from_value(header.remove("kid").unwrap_or_default());
        let key_id = key_id.map_err(|_| MALFORMED)?;
        Ok(Self { algorithm, key_id, signed, payload, signature: bytes(signature)? })
    }

    /// The claims, if a key of this id signed them.
    pub(super) fn verify(&self, keys: &KeySet, key_id: Option<&str>) -> Result<Value, AuthError> {
        let fitting = keys.fitting(key_id, self.algorithm);
        if fitting.is_empty() {
            return Err(AuthError::Invalid("no one key of the issuer fits the token"));
        }
        let verified = fitting
            .iter()
            .find_map(|key| self.algorithm.verify(key, self.signed.as_bytes(), &self.signature));
        verified.ok_or(AuthError::Invalid("the signature is wrong"))?;
        object(self.payload).map(Value::Object)
    }
}

fn bytes(part: &str) -> Result<Vec<u8>, AuthError> {
    BASE64_URL_SAFE_NO_PAD.decode(part).map_err(|_| MALFORMED)
}

fn object(part: &str) -> Result<Map<String, Value>, AuthError> {
    serde_json::from_slice(&bytes(part)?).map_err(|_| MALFORMED)
}
