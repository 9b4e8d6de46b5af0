//! JSON Web Tokens. Those in the fixture were signed with Python's `cryptography`.

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Json;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use graph_server::{Caller, Jwt};
use parking_lot::Mutex;
use ring::hmac;
use serde_json::{Value, json};

use super::skip;
use crate::support::{TestServer, with};

const SECRET: &str = "a secret that is long enough for HS256";
const FAR: u64 = 4_102_444_800;

fn encode(part: &Value) -> String {
    URL_SAFE_NO_PAD.encode(part.to_string())
}

fn sign(secret: &[u8], header: Value, claims: Value) -> String {
    let message = format!("{}.{}", encode(&header), encode(&claims));
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), message.as_bytes());
    format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature))
}

fn token(claims: Value) -> String {
    sign(SECRET.as_bytes(), json!({ "alg": "HS256" }), claims)
}

#[tokio::test]
async fn a_token_must_be_signed_current_and_meant_for_this_server() {
    let plain = Jwt::secret(SECRET).unwrap();
    let jwt = plain.clone().issuer("us").audience("agents").roles_claim("realm.roles").admin_role("boss");
    let good = json!({ "sub": "ada", "exp": FAR, "iss": "us", "aud": ["other", "agents"] });
    let rich = with(good.clone(), json!({ "realm": { "roles": ["boss"] }, "team": "red", "jti": "1" }));
    let expected = Caller::new("ada").admin().with_role("boss").with_detail("team", "red");
    assert_eq!(jwt.clone().detail("team").verify(&token(rich)).await.unwrap(), expected);

    for (change, why) in [
        (json!({ "exp": 1 }), "expired"),
        (json!({ "exp": null }), "`exp`"),
        (json!({ "nbf": FAR }), "not valid yet"),
        (json!({ "iss": "them" }), "issuer"),
        (json!({ "aud": "other" }), "`aud`"),
        (json!({ "sub": null }), "`sub`"),
    ] {
        let denied = jwt.verify(&token(with(good.clone(), change))).await.unwrap_err();
        assert!(denied.to_string().contains(why), "{denied}");
    }
    assert!(plain.verify(&token(good.clone())).await.is_err());
    for forged in [
        sign(b"another secret", json!({ "alg": "HS256" }), good.clone()),
        sign(SECRET.as_bytes(), json!({ "alg": "HS256", "crit": ["b64"] }), good.clone()),
        format!("{}.{}.", encode(&json!({ "alg": "none" })), encode(&good)),
        "..".into(),
        String::new(),
    ] {
        assert!(jwt.verify(&forged).await.is_err(), "{forged}");
    }
    assert!(Jwt::secret("short").is_err() && Jwt::jwks("http://login.example/keys").is_err());

    let server = TestServer::with(|server| server.authenticate(move |request| jwt.caller(&request))).await;
    let bearer = server.with("authorization", &format!("Bearer {}", token(good)));
    assert_eq!(bearer.with("x-api-key", "from the environment").read("/info").await["caller"]["id"], "ada");
    assert_eq!(server.with("x-api-key", "from the environment").get("/info").await.status, 401);
}

#[tokio::test]
async fn published_keys_are_followed_as_they_change() {
    let fixture: Value = serde_json::from_str(include_str!("../../fixtures/tokens.json")).unwrap();
    let published = Arc::new(Mutex::new((json!("down"), 0)));
    let shared = published.clone();
    let publish = move || {
        let mut published = shared.lock();
        published.1 += 1;
        std::future::ready(Json(published.0.clone()))
    };
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let jwt = Jwt::jwks(&format!("http://{}/keys", listener.local_addr().unwrap())).unwrap();
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/keys", axum::routing::get(publish))).into_future(),
    );
    let signed_with = |algorithm: &str| fixture["tokens"][algorithm].as_str().unwrap().to_owned();
    let passes = async |algorithm: &str| jwt.verify(&signed_with(algorithm)).await.is_ok();
    assert!(jwt.verify(&signed_with("RS256")).await.unwrap_err().to_string().contains("cannot be fetched"));

    published.lock().0 = json!({ "keys": [{ "kty": 7 }, fixture["keys"][0]] });
    skip(11).await;
    assert!(passes("RS256").await);
    let before = published.lock().1;
    for _ in 0..50 {
        assert!(!passes("ES256").await);
    }
    assert!(published.lock().1 < before + 25, "each unknown key costs a request");

    published.lock().0 = json!({ "keys": fixture["keys"] });
    skip(11).await;
    let other_claims = encode(&json!({ "sub": "root", "exp": FAR }));
    for algorithm in fixture["tokens"].as_object().unwrap().keys() {
        let token = signed_with(algorithm);
        assert_eq!(jwt.verify(&token).await.unwrap().id, "ada", "{algorithm}");
        assert!(jwt.verify(&token.replace(token.split('.').nth(1).unwrap(), &other_claims)).await.is_err());
    }
    let public = URL_SAFE_NO_PAD.decode(fixture["keys"][0]["n"].as_str().unwrap()).unwrap();
    let confused =
        sign(&public, json!({ "alg": "HS256", "kid": "rsa" }), json!({ "sub": "root", "exp": FAR }));
    assert!(jwt.verify(&confused).await.is_err());

    // An outage keeps the last keys, and a key that is withdrawn stops counting.
    for (now_published, passes_still) in [(json!("down"), true), (json!({ "keys": [] }), false)] {
        published.lock().0 = now_published;
        skip(601).await;
        assert_eq!(passes("RS256").await, passes_still);
    }
}
