//! Tokens signed in every way, against keys in every form.

use aws_lc_rs::{
    encoding::AsDer,
    rand::SystemRandom,
    rsa::KeySize,
    signature::{self as lc, KeyPair},
};
use base64::prelude::*;
use serde_json::{Value, json};

use super::{Algorithm::*, *};

type Sign = Box<dyn Fn(&[u8]) -> Vec<u8>>;

struct Signer {
    algorithm: Algorithm,
    jwk: Value,
    der: Vec<u8>,
    sign: Sign,
}

impl Signer {
    fn token(&self, mut header: Value) -> String {
        header["alg"] = format!("{:?}", self.algorithm).into();
        let signed = format!("{}.{}", encode(header.to_string()), encode(r#"{"sub":"alice"}"#));
        format!("{signed}.{}", encode((self.sign)(signed.as_bytes())))
    }

    fn is_accepted_by(&self, keys: &KeySet) -> bool {
        let text = self.token(json!({}));
        let claims = Token::parse(&text, &[self.algorithm]).unwrap().verify(keys, None);
        claims == Ok(json!({ "sub": "alice" }))
    }
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn pem(label: &str, der: &[u8]) -> Vec<u8> {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
        .into()
}

/// Its numbers are padded, and the modulus has Java's leading zero.
fn rsa(algorithm: Algorithm, padding: &'static dyn lc::RsaEncoding) -> Signer {
    let pair = lc::RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
    let lc::RsaPublicKeyComponents::<Vec<u8>> { n, e } = pair.public_key().into();
    let [n, e] = [[vec![0], n].concat(), e].map(|number| BASE64_URL_SAFE.encode(number));
    let der = pair.public_key().as_der().unwrap().as_ref().to_vec();
    let sign = Box::new(move |message: &[u8]| {
        let mut signature = vec![0; pair.public_modulus_len()];
        pair.sign(padding, &SystemRandom::new(), message, &mut signature).unwrap();
        signature
    });
    Signer { algorithm, jwk: json!({ "kty": "RSA", "n": n, "e": e }), der, sign }
}

fn ec(algorithm: Algorithm, curve: &str, signing: &'static lc::EcdsaSigningAlgorithm) -> Signer {
    let pair = lc::EcdsaKeyPair::generate(signing).unwrap();
    let point = &pair.public_key().as_ref()[1..];
    let (x, y) = point.split_at(point.len() / 2);
    let jwk = json!({ "kty": "EC", "crv": curve, "x": BASE64_URL_SAFE.encode(x), "y": encode(y) });
    let der = pair.public_key().as_der().unwrap().as_ref().to_vec();
    let sign = move |message: &[u8]| pair.sign(&SystemRandom::new(), message).unwrap();
    Signer { algorithm, jwk, der, sign: Box::new(move |message| sign(message).as_ref().into()) }
}

fn ed25519() -> Signer {
    let pair = lc::Ed25519KeyPair::generate().unwrap();
    let jwk = json!({ "kty": "OKP", "crv": "Ed25519", "x": encode(pair.public_key()) });
    let der = pair.public_key().as_der().unwrap().as_ref().to_vec();
    let sign = Box::new(move |message: &[u8]| pair.sign(message).as_ref().into());
    Signer { algorithm: EdDSA, jwk, der, sign }
}

#[test]
fn each_algorithm_is_verified_by_its_own_key_alone() {
    let signers = [
        rsa(RS256, &lc::RSA_PKCS1_SHA256),
        rsa(RS384, &lc::RSA_PKCS1_SHA384),
        rsa(RS512, &lc::RSA_PKCS1_SHA512),
        rsa(PS256, &lc::RSA_PSS_SHA256),
        rsa(PS384, &lc::RSA_PSS_SHA384),
        rsa(PS512, &lc::RSA_PSS_SHA512),
        ec(ES256, "P-256", &lc::ECDSA_P256_SHA256_FIXED_SIGNING),
        ec(ES384, "P-384", &lc::ECDSA_P384_SHA384_FIXED_SIGNING),
        ec(ES512, "P-521", &lc::ECDSA_P521_SHA512_FIXED_SIGNING),
        ec(ES512, "P-521", &lc::ECDSA_P521_SHA512_FIXED_SIGNING),
        ed25519(),
    ];
    for owner in &signers {
        let mut named = owner.jwk.clone();
        named["alg"] = format!("{:?}", owner.algorithm).into();
        for keys in [
            KeySet::from_jwks(std::slice::from_ref(&owner.jwk)),
            KeySet::from_jwks(&[named]),
            KeySet::from_pem(&pem("PUBLIC KEY", &owner.der)).unwrap(),
        ] {
            for signer in &signers {
                let is_owner = signer.der == owner.der;
                assert_eq!(signer.is_accepted_by(&keys), is_owner, "{:?}", signer.algorithm);
            }
        }
    }
}

#[test]
fn a_key_that_is_meant_for_something_else_is_passed_over() {
    let signer = ed25519();
    for (field, value) in [
        ("use", json!("enc")),
        ("key_ops", json!(["sign"])),
        ("alg", json!("ES256")),
        ("alg", json!("RSA-OAEP")),
    ] {
        let mut jwk = signer.jwk.clone();
        jwk[field] = value;
        assert!(!signer.is_accepted_by(&KeySet::from_jwks(&[jwk])), "{field}");
    }
    assert!(KeySet::from_jwks(&[json!({ "kty": "oct", "k": "AAAA" })]).is_empty());
    assert!(!signer.is_accepted_by(&KeySet::from_jwks(&[signer.jwk.clone(), ed25519().jwk])));
}

#[test]
fn a_file_must_hold_a_public_key_of_a_known_kind() {
    let private = lc::RsaKeyPair::generate(KeySize::Rsa2048).unwrap().as_der().unwrap();
    let foreign = ec(ES256, "secp256k1", &lc::ECDSA_P256K1_SHA256_FIXED_SIGNING);
    for text in [pem("PRIVATE KEY", private.as_ref()), pem("PUBLIC KEY", &foreign.der), vec![]] {
        assert_eq!(Keys::pem(&text).err(), Some(InvalidKeys::NotPublicKey));
    }
}

#[test]
fn a_header_may_hold_any_key_but_no_critical_extension() {
    let parses = |header| Token::parse(&ed25519().token(header), &[EdDSA]).is_ok();
    assert!(parses(json!({ "jwk": 1, "jku": [], "x5c": "" })));
    assert!(!parses(json!({ "crit": ["b64"], "b64": true })));
    assert!(!parses(json!({ "crit": null })));
}

#[test]
fn a_key_may_be_listed_twice_or_share_its_id() {
    let (mut signer, mut other) = (ed25519(), ed25519());
    (signer.jwk["kid"], other.jwk["kid"]) = (json!("k"), json!("k"));
    assert!(signer.is_accepted_by(&KeySet::from_jwks(&[signer.jwk.clone(), signer.jwk.clone()])));
    let keys = KeySet::from_jwks(&[other.jwk.clone(), signer.jwk.clone()]);
    let is_accepted = |by: &Signer| {
        Token::parse(&by.token(json!({})), &[by.algorithm])
            .unwrap()
            .verify(&keys, Some("k"))
            .is_ok()
    };
    assert_eq!([&signer, &other, &ed25519()].map(is_accepted), [true, true, false]);
}
