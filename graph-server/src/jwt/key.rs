//! Checking a token's signature.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use ring::signature::{
    self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm,
};
use serde::Deserialize;

pub(super) fn is_signed_with_secret(
    secret: &[u8],
    algorithm: &str,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let algorithm = match algorithm {
        "HS256" => hmac::HMAC_SHA256,
        "HS384" => hmac::HMAC_SHA384,
        "HS512" => hmac::HMAC_SHA512,
        _ => return false,
    };
    hmac::verify(&hmac::Key::new(algorithm, secret), message, signature).is_ok()
}

/// A public key, as a JWKS has it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Key {
    kid: Option<String>,
    kty: String,
    alg: Option<String>,
    #[serde(rename = "use")]
    purpose: Option<String>,
    crv: String,
    n: String,
    e: String,
    x: String,
    y: String,
}

impl Key {
    /// A token that names no key may be signed with any.
    pub(super) fn is_named(&self, id: Option<&str>) -> bool {
        id.is_none() || id == self.kid.as_deref()
    }

    pub(super) fn has_signed(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> bool {
        if self.alg.as_deref().is_some_and(|own| own != algorithm)
            || self.purpose.as_deref().is_some_and(|purpose| purpose != "sig")
        {
            return false;
        }
        let by_rsa = |parameters: &RsaParameters| {
            let key = RsaPublicKeyComponents { n: number(&self.n), e: number(&self.e) };
            key.verify(parameters, message, signature).is_ok()
        };
        let by_curve = |curve: &'static dyn VerificationAlgorithm, key: Vec<u8>| {
            UnparsedPublicKey::new(curve, key).verify(message, signature).is_ok()
        };
        // The first byte says that both coordinates follow.
        let point = || [vec![4], bytes(&self.x), bytes(&self.y)].concat();
        match (self.kty.as_str(), self.crv.as_str(), algorithm) {
            ("RSA", _, "RS256") => by_rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
            ("RSA", _, "RS384") => by_rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
            ("RSA", _, "RS512") => by_rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
            ("RSA", _, "PS256") => by_rsa(&signature::RSA_PSS_2048_8192_SHA256),
            ("RSA", _, "PS384") => by_rsa(&signature::RSA_PSS_2048_8192_SHA384),
            ("RSA", _, "PS512") => by_rsa(&signature::RSA_PSS_2048_8192_SHA512),
            ("EC", "P-256", "ES256") => by_curve(&signature::ECDSA_P256_SHA256_FIXED, point()),
            ("EC", "P-384", "ES384") => by_curve(&signature::ECDSA_P384_SHA384_FIXED, point()),
            ("OKP", "Ed25519", "EdDSA" | "Ed25519") => by_curve(&signature::ED25519, bytes(&self.x)),
            _ => false,
        }
    }
}

/// Empty if it is not base64, and no signature fits an empty key.
fn bytes(encoded: &str) -> Vec<u8> {
    URL_SAFE_NO_PAD.decode(encoded.trim_end_matches('=')).unwrap_or_default()
}

/// Some issuers put a zero in front, which `ring` refuses.
fn number(encoded: &str) -> Vec<u8> {
    bytes(encoded).into_iter().skip_while(|byte| *byte == 0).collect()
}
