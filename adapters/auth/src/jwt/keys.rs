//! An issuer's public keys, and which of them fits a token.

use std::collections::HashSet;

use aws_lc_rs::signature::{self, ParsedPublicKey, VerificationAlgorithm};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jsonwebtoken::{
    DecodingKey,
    jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyOperations, PublicKeyUse},
};
use rustls_pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};
use serde::Deserialize;
use serde_json::Value;

use super::Algorithm;

type PemKind =
    (&'static dyn VerificationAlgorithm, Option<EllipticCurve>, fn(&[u8]) -> DecodingKey);

/// Each kind of key is known by an algorithm that takes it.
const PEM_KINDS: [PemKind; 5] = [
    (&signature::RSA_PKCS1_2048_8192_SHA256, None, DecodingKey::from_rsa_der),
    (&signature::ECDSA_P256_SHA256_FIXED, Some(EllipticCurve::P256), DecodingKey::from_ec_der),
    (&signature::ECDSA_P384_SHA384_FIXED, Some(EllipticCurve::P384), DecodingKey::from_ec_der),
    (&signature::ECDSA_P521_SHA512_FIXED, Some(EllipticCurve::P521), DecodingKey::from_ec_der),
    (&signature::ED25519, Some(EllipticCurve::Ed25519), DecodingKey::from_ed_der),
];

/// Bounds the work that one forged token causes.
const MAX_TRIED: usize = 8;

pub(super) struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    /// The one algorithm that it is for, if its issuer says.
    algorithm: Option<Algorithm>,
    /// `None` for RSA.
    curve: Option<EllipticCurve>,
    public: DecodingKey,
    /// What tells it from another key, since a `DecodingKey` cannot be compared.
    numbers: String,
}

impl KeySet {
    /// `jsonwebtoken`'s own reader takes private keys and any curve, which then verify nothing.
    pub(super) fn from_pem(text: &[u8]) -> Option<Self> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let der = SubjectPublicKeyInfoDer::from_pem_slice(text).ok()?;
        let fits = |(algorithm, ..): &PemKind| ParsedPublicKey::new(*algorithm, &der).is_ok();
        let (_, curve, read) = PEM_KINDS.into_iter().find(fits)?;
        Some(Self(vec![Key {
            id: None,
            algorithm: None,
            curve,
            public: read(&der),
            numbers: String::new(),
        }]))
    }

    /// Keys for encryption, or of kinds that we do not know, are passed over.
    pub(super) fn from_jwks(keys: &[Value]) -> Self {
        Self(keys.iter().filter_map(Key::from_jwk).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.0.iter().any(|key| key.id.as_deref() == Some(id))
    }

    /// The keys that fit. An issuer may list one twice, or give two the same id. A token that
    /// names none must fit exactly one.
    pub(super) fn fitting(&self, id: Option<&str>, algorithm: Algorithm) -> Vec<&DecodingKey> {
        let fitting = self.0.iter().filter(|key| {
            (id.is_none() || key.id.as_deref() == id)
                && key.algorithm.is_none_or(|only| only == algorithm)
                && key.curve == algorithm.curve()
        });
        let mut seen = HashSet::new();
        let distinct = Vec::from_iter(
            fitting.filter(|key| seen.insert(&key.numbers)).take(MAX_TRIED).map(|key| &key.public),
        );
        if id.is_some() || distinct.len() == 1 { distinct } else { Vec::new() }
    }
}

impl Key {
    fn from_jwk(json: &Value) -> Option<Self> {
        let Jwk { common, algorithm: parameters } = Jwk::deserialize(json).ok()?;
        // `DecodingKey::from_jwk` takes shared secrets, and no number that is padded.
        let (curve, public) = match parameters {
            AlgorithmParameters::RSA(key) => {
                (None, DecodingKey::from_rsa_raw_components(&number(&key.n)?, &number(&key.e)?))
            }
            AlgorithmParameters::EllipticCurve(key) => {
                let public = DecodingKey::from_ec_components(unpadded(&key.x), unpadded(&key.y));
                (Some(key.curve), public.ok()?)
            }
            AlgorithmParameters::OctetKeyPair(key) if key.curve == EllipticCurve::Ed25519 => {
                (Some(key.curve), DecodingKey::from_ed_components(unpadded(&key.x)).ok()?)
            }
            _ => return None,
        };
        // `Jwk` reads ES512 as an unknown algorithm.
        let algorithm = Option::deserialize(&json["alg"]).ok()?;
        let signs = common.public_key_use.is_none_or(|usage| usage == PublicKeyUse::Signature)
            && common.key_operations.is_none_or(|all| all.contains(&KeyOperations::Verify));
        let numbers = format!("{}{}{}", json["n"], json["x"], json["y"]);
        signs.then_some(Self { id: common.key_id, algorithm, curve, public, numbers })
    }
}

/// Some issuers pad, though the standard says not to.
fn unpadded(text: &str) -> &str {
    text.trim_end_matches('=')
}

/// Others keep the zero byte with which Java marks a number as positive.
fn number(text: &str) -> Option<Vec<u8>> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(unpadded(text)).ok()?;
    Some(bytes.into_iter().skip_while(|byte| *byte == 0).collect())
}
