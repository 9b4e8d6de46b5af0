//! Opening a connection, with the settings that everything else counts on.

use std::env;
use std::future::poll_fn;
use std::time::Duration;

use deadpool_postgres::{Connect, Manager, ManagerConfig, Pool};
use futures::future::BoxFuture;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::{AsyncMessage, Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::fault::Fault;
use super::schema::Schema;
use super::tls;
use super::url::Url;

/// Whatever the server's defaults are: each statement sees the newest commits; a client whose machine has vanished
/// is dropped within half a minute; and a plan that was made while the tables were empty still uses their indexes.
const SETTINGS: &str = "
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '5s'; SET idle_session_timeout = 0;
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = '25s';
    SET plan_cache_mode = force_generic_plan; SET jit = off;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;";

/// A connection, and the task that drives it until it ends.
pub(super) struct Session {
    pub client: Client,
    pub task: JoinHandle<()>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Clone)]
pub(super) struct Connector {
    config: Config,
    tls: MakeRustlsConnect,
    settings: String,
    /// For a whole handshake, with each of the hosts. The driver's limit covers only opening the socket.
    patience: Duration,
}

impl Connector {
    pub(super) fn new(url: Url, schema: &Schema, limit: Duration, read_only: bool) -> Result<Self, Fault> {
        let (mode, tls) = tls::configure(&url)?;
        let mut config = url.config;
        config.ssl_mode(mode);
        if config.get_password().is_none_or(<[u8]>::is_empty)
            && let Some(password) = env::var_os("PGPASSWORD")
        {
            config.password(password.as_encoded_bytes());
        }
        if config.get_hosts().is_empty() {
            // The driver will not start TLS without a name.
            for address in config.get_hostaddrs().to_vec() {
                config.host(address.to_string());
            }
        }
        let mut settings = format!(
            r#"{SETTINGS} SET search_path = "{}", pg_temp; SET statement_timeout = {};"#,
            schema.name(),
            limit.as_millis()
        );
        if read_only {
            settings.push_str("SET default_transaction_read_only = on;");
        }
        let hosts = u32::try_from(config.get_hosts().len()).unwrap_or(u32::MAX);
        let patience =
            config.get_connect_timeout().map_or(limit, |each| each.saturating_mul(hosts).min(limit));
        Ok(Self { config, tls, settings, patience })
    }

    pub(super) fn pool(&self, size: usize) -> Result<Pool, Fault> {
        let manager = Manager::from_connect(self.config.clone(), self.clone(), ManagerConfig::default());
        let pool = Pool::builder(manager).max_size(size).build();
        pool.map_err(|error| Fault::storage(error.to_string(), "choose another pool size"))
    }

    /// A connection outside the pool. `notified` gets the payload of each notification that it is sent.
    pub(super) async fn session(&self, notified: impl Fn(&str) + Send + 'static) -> Result<Session, Fault> {
        let opened = timeout(self.patience, self.open(notified)).await.map_err(|_| Fault::silent())?;
        Ok(opened.map(|(client, task)| Session { client, task })?)
    }

    async fn open(
        &self,
        notified: impl Fn(&str) + Send + 'static,
    ) -> Result<(Client, JoinHandle<()>), Error> {
        let (client, mut connection) = self.config.connect(self.tls.clone()).await?;
        // An error ends the connection, and the client's next call then reports that.
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    notified(notification.payload());
                }
            }
        });
        client.batch_execute(&self.settings).await?;
        Ok((client, task))
    }
}

impl Connect for Connector {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        Box::pin(self.open(|_| ()))
    }
}
