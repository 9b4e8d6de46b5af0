//! Connecting, and saying why that failed.

use std::error::Error as StdError;
use std::time::Duration;

use temporalio_client::errors::ClientConnectError;
use temporalio_client::tonic::{Code, IntoRequest, Status};
use temporalio_client::{Client, ClientOptions, Connection};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;

use super::Temporal;
use crate::{Error, ErrorKind, Result};

const PATIENCE: Duration = Duration::from_secs(10);
const CHECK_THE_ADDRESS: &str = "check that it is running, and the address and TLS settings";

impl Temporal {
    /// Fails at once if the service is down. From then on the client connects again whenever it must.
    pub(super) async fn connect(&self) -> Result<Client> {
        let mut options = self.connection()?;
        options.connect_timeout = Some(PATIENCE);
        let connection = self.in_time(Connection::connect(options)).await?.map_err(|error| match error {
            ClientConnectError::SystemInfoCallError(status) => self.refused(&status),
            error => self.failed(&error),
        })?;
        // The greeting is open to anyone, so only this shows a wrong key or namespace.
        self.check(&connection).await?;
        let options = ClientOptions::new(self.namespace.clone()).build();
        Client::new(connection, options).map_err(|error| self.failed(&error))
    }

    pub(super) async fn check(&self, connection: &Connection) -> Result<()> {
        let request = DescribeNamespaceRequest { namespace: self.namespace.clone(), ..Default::default() };
        let mut service = connection.workflow_service();
        let described = self.in_time(service.describe_namespace(request.into_request())).await?;
        described.map(drop).map_err(|status| self.refused(&status))
    }

    async fn in_time<T>(&self, call: impl Future<Output = T>) -> Result<T> {
        let silent = |_| self.error(&format!("no answer in {} s", PATIENCE.as_secs()), CHECK_THE_ADDRESS);
        tokio::time::timeout(PATIENCE, call).await.map_err(silent)
    }

    pub(super) fn failed(&self, error: &(dyn StdError + 'static)) -> Error {
        // The outer errors are only names for the layers, or the inner ones in their debug form.
        let causes = || std::iter::successors(Some(error), |&error| error.source());
        match causes().find_map(|error| error.downcast_ref()) {
            Some(status) => self.refused(status),
            None => self.error(&causes().last().unwrap_or(error).to_string(), CHECK_THE_ADDRESS),
        }
    }

    pub(super) fn refused(&self, status: &Status) -> Error {
        let remedy = match status.code() {
            Code::Unauthenticated | Code::PermissionDenied => {
                "check the API key or client certificate, and that it is for this namespace"
            }
            Code::NotFound => "create the namespace, or name another",
            Code::InvalidArgument => "check the names of the namespace and the task queue",
            Code::ResourceExhausted => "it is overloaded, so try again later",
            _ => CHECK_THE_ADDRESS,
        };
        match status.source() {
            Some(cause) => self.failed(cause),
            None if status.message().is_empty() => self.error(status.code().description(), remedy),
            None => self.error(status.message().trim_end_matches('.'), remedy),
        }
    }

    fn error(&self, cause: &str, remedy: &str) -> Error {
        // A proxy may repeat the header that it refuses.
        let cause = self.api_key.as_ref().map_or_else(|| cause.to_owned(), |key| cause.replace(key, "***"));
        Error::new(ErrorKind::Temporal, format!("cannot use Temporal's {self}: {cause}; {remedy}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_key_is_not_repeated() {
        let error =
            Temporal::new("host:1").api_key("hunter2").refused(&Status::unauthenticated("bad key hunter2."));
        assert_eq!(
            error.to_string(),
            "cannot use Temporal's task queue `deepgraph` of namespace `default` at host:1: bad key ***; check the \
             API key or client certificate, and that it is for this namespace"
        );
    }
}
