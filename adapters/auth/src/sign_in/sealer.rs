//! Sealing what the server must keep secret.

use std::{str::FromStr, sync::Arc};

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey},
    rand,
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use partywall_core::BoxError;
use serde::{Serialize, de::DeserializeOwned};

/// Keys of 32 bytes. The first seals, and any opens. It reads from their base64, separated by commas.
#[derive(Clone)]
pub struct Sealer(Arc<[Arc<RandomizedNonceKey>]>);

/// The text is not a list of keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "expected keys of 32 bytes in base64, separated by commas (make one with `openssl rand -base64 32`)"
)]
#[non_exhaustive]
pub struct InvalidKey;

impl FromStr for Sealer {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        let key = |text: &str| {
            RandomizedNonceKey::new(&AES_256_GCM, &BASE64_STANDARD.decode(text.trim()).ok()?)
                .ok()
                .map(Arc::new)
        };
        text.split(',').map(key).collect::<Option<_>>().map(Self).ok_or(InvalidKey)
    }
}

impl Sealer {
    /// A new key, as text.
    pub fn new_key() -> Result<String, BoxError> {
        let mut key = [0; 32];
        rand::fill(&mut key)?;
        Ok(BASE64_STANDARD.encode(key))
    }

    /// Seals a value with AES-256-GCM. It opens only with the same `binding`, which says whose it is.
    pub fn seal(&self, binding: &str, value: &impl Serialize) -> Result<String, BoxError> {
        let (key, mut bytes) = (self.0.first().ok_or(InvalidKey)?, serde_json::to_vec(value)?);
        let nonce = key.seal_in_place_append_tag(Aad::from(binding), &mut bytes)?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode([&nonce.as_ref()[..], &bytes].concat()))
    }

    /// A sealer with the first key alone, if there are others.
    pub(crate) fn first_of_several(&self) -> Option<Self> {
        (self.0.len() > 1).then(|| Self(self.0[..1].into()))
    }

    /// The value, if one of the keys sealed it with this binding.
    pub fn open<T: DeserializeOwned>(&self, binding: &str, sealed: &str) -> Option<T> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let (nonce, rest) = bytes.split_first_chunk::<NONCE_LEN>()?;
        self.0.iter().find_map(|key| {
            let mut rest = rest.to_vec();
            serde_json::from_slice(
                key.open_in_place(Nonce::from(nonce), Aad::from(binding), &mut rest).ok()?,
            )
            .ok()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_key_seals_and_any_opens_for_the_same_owner() {
        let [old, new] = [(); 2].map(|()| Sealer::new_key().unwrap());
        let [both, old, new] =
            [format!("{new}, {old}"), old, new].map(|it| it.parse::<Sealer>().unwrap());
        let opens = |sealer: &Sealer, owner, sealed: &str| {
            sealer.open(owner, sealed) == Some("quince".to_owned())
        };
        let [earlier, later] = [&old, &both].map(|it| it.seal("alice", &"quince").unwrap());
        assert!(opens(&both, "alice", &earlier) && opens(&new, "alice", &later));
        assert!(
            !opens(&both, "bob", &earlier)
                && !opens(&old, "alice", &later)
                && !opens(&old, "alice", &earlier[1..])
        );
        for bad in ["", "c2hvcnQ=", "not base64", "AAAAAAAAAAAAAAAAAAAAAA=="] {
            assert!(bad.parse::<Sealer>().is_err(), "{bad}");
        }
    }
}
