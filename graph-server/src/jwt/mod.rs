//! Callers from JSON Web Tokens.
//!
//! It is written on `ring`, which TLS brings anyway. The crates for JWTs need a second, much larger, cryptography library.

mod key;
mod key_set;

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use graph_core::Caller;
use graph_core::storage::now_ms;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use self::key::is_signed_with_secret;
use self::key_set::KeySet;
use crate::auth::{Credentials, Denied};
use crate::{Error, Result};

/// How far the issuer's clock may be from this one, in seconds.
const LEEWAY: f64 = 60.0;
/// Anyone who has a token can try secrets against it, at leisure.
const LEAST_SECRET_BYTES: usize = 32;

/// Checks JSON Web Tokens, and makes a [`Caller`] of each. It is cheap to clone.
///
/// A token must have `exp`. The caller's id is its `sub`, and the roles are its `roles`.
///
/// ```
/// use graph_server::{Jwt, Server};
///
/// # fn main() -> graph_server::Result<()> {
/// let jwt = Jwt::jwks("https://login.example/jwks.json")?.issuer("https://login.example/").audience("agents");
/// let server = Server::new(graph_checkpoint::Memory::new()).authenticate(move |request| jwt.caller(&request));
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Jwt {
    keys: Arc<Keys>,
    issuer: Option<String>,
    audiences: Vec<String>,
    id_claim: String,
    roles_claim: String,
    admin_role: Option<String>,
    details: Vec<String>,
}

enum Keys {
    Secret(Vec<u8>),
    Published(Box<KeySet>),
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    /// Extensions that must be understood, of which none is.
    crit: Option<Value>,
}

impl Jwt {
    /// For tokens that are signed with a secret of at least 32 bytes: HS256, HS384 or HS512.
    pub fn secret(secret: impl Into<Vec<u8>>) -> Result<Self> {
        let secret = secret.into();
        if secret.len() < LEAST_SECRET_BYTES {
            let why = format!("a JWT secret needs at least {LEAST_SECRET_BYTES} bytes, or it can be guessed");
            return Err(Error::settings(why));
        }
        Ok(Self::of(Keys::Secret(secret)))
    }

    /// For tokens that are signed with one of the keys which this address publishes: RS256 to RS512, PS256 to PS512,
    /// ES256, ES384 or EdDSA. It must be `https`, unless it is on this machine.
    ///
    /// The keys are fetched when they are first needed, every ten minutes, and when a token names a new one.
    pub fn jwks(url: &str) -> Result<Self> {
        Ok(Self::of(Keys::Published(Box::new(KeySet::new(url)?))))
    }

    fn of(keys: Keys) -> Self {
        let (issuer, audiences, admin_role, details) = Default::default();
        let (id_claim, roles_claim) = ("sub".into(), "roles".into());
        Self { keys: Arc::new(keys), issuer, audiences, id_claim, roles_claim, admin_role, details }
    }

    /// Takes only tokens whose `iss` is this.
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        Self { issuer: Some(issuer.into()), ..self }
    }

    /// Takes only tokens whose `aud` has this, or another that was added. With none, it takes only tokens that have
    /// no `aud`, since any other is meant for someone else.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audiences.push(audience.into());
        self
    }

    /// The claim that has the user's id, in place of `sub`.
    pub fn id_claim(self, claim: impl Into<String>) -> Self {
        Self { id_claim: claim.into(), ..self }
    }

    /// The claim that has the roles, as a list or apart by spaces. Dots lead inside, as in `realm_access.roles`.
    pub fn roles_claim(self, claim: impl Into<String>) -> Self {
        Self { roles_claim: claim.into(), ..self }
    }

    /// Callers with this role are administrators. By default, no token makes one.
    pub fn admin_role(self, role: impl Into<String>) -> Self {
        Self { admin_role: Some(role.into()), ..self }
    }

    /// Copies this claim to the caller's [`details`](Caller::details). No other is kept.
    pub fn detail(mut self, claim: impl Into<String>) -> Self {
        self.details.push(claim.into());
        self
    }

    /// The caller of the first of a request's [tokens](Credentials::tokens) that is valid.
    pub fn caller(
        &self,
        request: &Credentials,
    ) -> impl Future<Output = Result<Caller, Denied>> + Send + use<> {
        let (jwt, tokens) = (self.clone(), request.tokens());
        async move {
            let mut first = None;
            for token in tokens {
                if token.split('.').count() != 3 {
                    continue;
                }
                match jwt.verify(&token).await {
                    Ok(caller) => return Ok(caller),
                    Err(denied) => first = first.or(Some(denied)),
                }
            }
            Err(first.unwrap_or_else(Denied::missing))
        }
    }

    /// The caller of one token, such as one from a cookie.
    pub async fn verify(&self, token: &str) -> Result<Caller, Denied> {
        let malformed = || Denied::unknown("the token is not a signed JWT");
        let (signed, signature) = token.rsplit_once('.').ok_or_else(malformed)?;
        let (header, claims) = signed.split_once('.').ok_or_else(malformed)?;
        let header = decode::<Header>(header).filter(|header| header.crit.is_none()).ok_or_else(malformed)?;
        let signature = URL_SAFE_NO_PAD.decode(signature).map_err(|_| malformed())?;
        // The kind of key decides which algorithms there are, so a token cannot have a public key taken as a secret.
        let is_signed = match &*self.keys {
            Keys::Secret(secret) => is_signed_with_secret(secret, &header.alg, signed.as_bytes(), &signature),
            Keys::Published(set) => {
                let keys = set.keys(header.kid.as_deref()).await?;
                let mut named = keys.iter().filter(|key| key.is_named(header.kid.as_deref()));
                named.any(|key| key.has_signed(&header.alg, signed.as_bytes(), &signature))
            }
        };
        if !is_signed {
            return Err(Denied::unknown("the token is not signed with a key that this server trusts"));
        }
        let claims: Map<String, Value> = decode(claims).ok_or_else(malformed)?;
        self.check(&claims).map_err(|why| Denied::unknown(format!("the token {why}")))?;
        self.caller_in(&claims)
    }

    fn check(&self, claims: &Map<String, Value>) -> Result<(), &'static str> {
        let now = now_ms() as f64 / 1000.0;
        if claims.get("exp").and_then(Value::as_f64).ok_or("has no `exp`; issue one that expires")? + LEEWAY
            < now
        {
            return Err("has expired; sign in again");
        }
        if claims.get("nbf").is_some_and(|start| start.as_f64().is_none_or(|start| now + LEEWAY < start)) {
            return Err("is not valid yet");
        }
        if self.issuer.is_some() && claims.get("iss").and_then(Value::as_str) != self.issuer.as_deref() {
            return Err("is from another issuer than this server trusts");
        }
        let is_ours =
            |audience: &Value| self.audiences.iter().any(|ours| audience.as_str() == Some(ours.as_str()));
        let is_for_us = match claims.get("aud") {
            None => self.audiences.is_empty(),
            Some(Value::Array(all)) => all.iter().any(is_ours),
            Some(one) => is_ours(one),
        };
        if is_for_us {
            Ok(())
        } else {
            Err("is not meant for this server; its `aud` must be the server's `audience`")
        }
    }

    fn caller_in(&self, claims: &Map<String, Value>) -> Result<Caller, Denied> {
        let mut caller = Caller::new(match claim(claims, &self.id_claim) {
            Some(Value::String(id)) => id.clone(),
            // A float may have been rounded to another user's id.
            Some(Value::Number(id)) if !id.is_f64() => id.to_string(),
            _ => {
                return Err(Denied::unknown(format!(
                    "the token has no `{}` to name its user",
                    self.id_claim
                )));
            }
        });
        caller.roles = match claim(claims, &self.roles_claim) {
            Some(Value::String(roles)) => roles.split_whitespace().map(str::to_owned).collect(),
            Some(Value::Array(roles)) => roles.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
            _ => Vec::new(),
        };
        caller.is_admin = self.admin_role.as_ref().is_some_and(|role| caller.has_role(role));
        let details =
            self.details.iter().filter_map(|name| Some((name.clone(), claim(claims, name)?.clone())));
        caller.details = details.collect();
        Ok(caller)
    }
}

/// Shows no secret.
impl fmt::Debug for Jwt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jwt").field("issuer", &self.issuer).finish_non_exhaustive()
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}

/// The whole name is tried first, since some issuers name their claims by URLs.
fn claim<'a>(claims: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| {
        let (outer, inner) = name.split_once('.')?;
        claim(claims.get(outer)?.as_object()?, inner)
    })
}
