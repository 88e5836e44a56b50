//! A damaged credential admits the one whom it names, or nobody.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use axum::http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use base64::prelude::*;
use partywall_auth::{
    TokenDigest, Tokens,
    jwt::{Algorithm, ClaimRules, Jwt, Keys},
};
use partywall_core::identity::{Credential, Gate, Principal};
use partywall_http::Entrance;
use serde_json::{Value, json};

use super::{damage, inputs, robustness::withstands, stub::Stub};

const CASES: usize = 400;

#[tokio::test]
async fn authorization_headers() {
    let alice = Principal::new("alice".parse().unwrap());
    let entrance = Entrance::new(Gate::new(Tokens::new([(TokenDigest::of("s3:é"), alice)])));
    for good in ["Bearer s3:é".to_owned(), format!("Basic {}", BASE64_STANDARD.encode("me:s3:é"))]
    {
        withstands(&good, (CASES, damage::bytes(&good)), async |header| {
            let Ok(value) = HeaderValue::from_bytes(header) else { return false };
            let headers = HeaderMap::from_iter([(AUTHORIZATION, value)]);
            let last_word = header.trim_ascii().rsplit(|byte| *byte == b' ').next().unwrap();
            let is_token = last_word == "s3:é".as_bytes();
            let pair = BASE64_STANDARD.decode(last_word).unwrap_or_default();
            let is_password = pair.ends_with(":s3:é".as_bytes());
            assert!(entrance.admit(&headers).await.is_err() || is_token);
            let is_admitted = entrance.admit_upgrade(&headers).await.is_ok();
            assert!(!is_admitted || is_token || is_password);
            is_admitted
        })
        .await;
    }
}

#[tokio::test]
async fn tokens_damaged_after_signing() {
    let (gate, good) = (gate(&Stub::serve(&key_set().to_string()).await), token_of(&issuer()));
    withstands(&good, (CASES, damage::bytes(&good)), async |token| {
        let is_admitted = admitted(&gate, &String::from_utf8_lossy(token)).await.is_some();
        assert_eq!(is_admitted, token == good.as_bytes());
        is_admitted
    })
    .await;
}

#[tokio::test]
async fn headers_and_claims_damaged_before_signing() {
    let (gate, key) = (gate(&Stub::serve(&key_set().to_string()).await), issuer());
    let admits = async |header: &[u8], claims: &[u8]| {
        let Some(who) = admitted(&gate, &sign(&key, header, claims)).await else { return false };
        let claims: Value = serde_json::from_slice(claims).unwrap();
        assert_eq!((&claims["iss"], &claims["aud"][0]), (&json!("issuer"), &json!("us")));
        let client = claims["azp"].as_str().filter(|id| !id.is_empty()).unwrap_or("?");
        let actor =
            claims.get("act").map_or(json!(format!("client:{client}")), |it| it["sub"].clone());
        let signed = json!([claims["org"]["id"], claims["sub"], actor]);
        assert_eq!(json!([who.tenant(), who.subject(), who.actor()]), signed);
        true
    };
    let (good_header, good_claims) = (header().to_string(), claims().to_string());
    let with_header = async |header: &[u8]| admits(header, good_claims.as_bytes()).await;
    withstands(&good_header, (CASES / 2, damage::body(&header())), with_header).await;

    let mut delegated = claims();
    delegated["act"] = json!({ "sub": "concierge", "act": { "sub": "b", "act": { "sub": "c" } } });
    for good in [claims(), delegated] {
        let with_claims = async |claims: &[u8]| admits(good_header.as_bytes(), claims).await;
        withstands(&good.to_string(), (CASES, damage::body(&good)), with_claims).await;
    }
}

/// Each case needs an HTTP client of its own, which is slow to make, so there are few.
#[tokio::test]
async fn key_sets() {
    let stub = Stub::serve("").await;
    let (genuine, forged) = (token_of(&issuer()), token_of(&key_pair(2)));
    let accepts = async |keys: &[u8]| {
        stub.answer_next(keys);
        let gate = gate(&stub);
        assert_eq!(admitted(&gate, &forged).await, None);
        admitted(&gate, &genuine).await.is_some()
    };
    // The good set has many broken keys of each kind, which must not spoil the one in use.
    let rsa = json!({ "kty": "RSA", "kid": "r", "n": encode([0xc1; 256]), "e": "AQAB" });
    let curve = json!({
        "kty": "EC", "kid": "c", "crv": "P-256", "alg": "ES256", "key_ops": ["verify"],
        "x": "axfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpY",
        "y": "T-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU",
    });
    let edwards = json!({ "kty": "OKP", "kid": "e", "crv": "Ed25519", "x": encode([9; 32]) });
    let others = inputs(CASES, damage::document(vec![rsa, curve, edwards]));
    let mut good = key_set();
    good["keys"].as_array_mut().unwrap().extend(others.filter_map(|key| key.parse().ok()));
    withstands(&good.to_string(), (20, damage::body(&key_set())), accepts).await;
}

fn gate(issuer: &Stub) -> Gate {
    let rules = ClaimRules::new("issuer", "us").tenant_claim("org.id");
    let jwt = Jwt::new(rules.direct_clients(["web".into()]), Keys::at(&issuer.url).unwrap());
    Gate::new(jwt.algorithms([Algorithm::EdDSA])).allow_actors(["*".parse().unwrap()])
}

async fn admitted(gate: &Gate, token: &str) -> Option<Principal> {
    Some(gate.admit(Credential::bearer(token)).await.ok()?.principal().clone())
}

/// Ed25519 signs alike on every run.
fn key_pair(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

fn issuer() -> Ed25519KeyPair {
    key_pair(1)
}

fn key_set() -> Value {
    let x = encode(issuer().public_key());
    json!({ "keys": [{ "kty": "OKP", "kid": "in-use", "use": "sig", "crv": "Ed25519", "x": x }] })
}

fn header() -> Value {
    json!({ "alg": "EdDSA", "kid": "in-use", "typ": "JWT" })
}

fn claims() -> Value {
    json!({
        "iss": "issuer", "aud": ["us"], "nbf": 1, "exp": 1e11,
        "sub": "alice", "org": { "id": "acme" }, "azp": "bot",
    })
}

fn token_of(key: &Ed25519KeyPair) -> String {
    sign(key, header().to_string().as_bytes(), claims().to_string().as_bytes())
}

fn sign(key: &Ed25519KeyPair, header: &[u8], claims: &[u8]) -> String {
    let signed = format!("{}.{}", encode(header), encode(claims));
    format!("{signed}.{}", encode(key.sign(signed.as_bytes())))
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
