//! Signature Version 4, from credentials that are already at hand. Nothing is asked of a metadata service.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use tracing::{Dispatch, dispatcher};

use crate::ModelError;
use crate::client::config;

pub(super) struct Signer {
    credentials: Credentials,
    region: String,
}

impl Signer {
    pub(super) fn new(id: String, secret: String, token: Option<String>, region: String) -> Self {
        Self { credentials: Credentials::new(id, secret, token, None, "environment"), region }
    }

    /// The headers that sign a POST of JSON.
    pub(super) fn headers(&self, url: &Url, body: &[u8], now: SystemTime) -> Result<HeaderMap, ModelError> {
        // The signer traces what it signs, the session token included.
        dispatcher::with_default(&Dispatch::none(), || self.sign(url, body, now))
            .ok_or_else(|| config("cannot sign the request; check the AWS credentials and the base URL"))
    }

    fn sign(&self, url: &Url, body: &[u8], now: SystemTime) -> Option<HeaderMap> {
        let identity = self.credentials.clone().into();
        let params = SigningParams::builder().identity(&identity).region(&self.region).name("bedrock");
        let params = params.time(now).settings(SigningSettings::default()).build().ok()?.into();
        let headers = [("content-type", "application/json")].into_iter();
        let request = SignableRequest::new("POST", url.as_str(), headers, SignableBody::Bytes(body)).ok()?;
        let (signed, _) = sign(request, &params).ok()?.into_parts();
        let header = |(name, value): (&str, &str)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        signed.headers().map(header).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The expected value is what botocore 1.45.8 computes for the same request.
    #[test]
    fn the_signature_is_botocores() {
        let signer = Signer::new("AKID".into(), "secret".into(), Some("token".into()), "us-east-1".into());
        let url = "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.amazon.nova-pro-v1%3A0/converse";
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
        let headers = signer.headers(&url.parse().unwrap(), b"{}", now).unwrap();
        assert_eq!(
            headers["authorization"],
            "AWS4-HMAC-SHA256 Credential=AKID/20231114/us-east-1/bedrock/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date;x-amz-security-token, \
             Signature=cd9c0cda070491977a3402e8f8b5c92fdd72642196839b1bcc96b640ea8d59f2"
        );
    }
}
