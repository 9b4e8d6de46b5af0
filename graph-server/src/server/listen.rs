//! Listening, and stopping on a signal.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

use crate::{Error, ErrorKind, Result, Service, connections, routes};

/// `127.0.0.1:2024`, where LangGraph's tools look for a local server.
pub const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 2024);

/// All the clients of a server that has restarted come back at once.
const BACKLOG: u32 = 4096;
/// How long connections get, after a drain, to take what was written to them.
const LAST_WRITES: Duration = Duration::from_secs(2);

pub(crate) fn open(address: SocketAddr) -> Result<TcpListener> {
    #[cfg(unix)]
    raise_file_limit();
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows it would let another program take the port.
        socket.set_reuseaddr(cfg!(not(windows)))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().map_err(|error: io::Error| {
        let why = format!("cannot listen on {address}: {error}; choose another address or port");
        Error::new(ErrorKind::Bind, why)
    })
}

/// The usual soft limit, 256 or 1,024, is less than one connection for each run.
#[cfg(unix)]
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    // macOS may refuse more than the second, whatever its hard limit says.
    for wanted in [65_536, 10_240] {
        let current = Some(limit.maximum.map_or(wanted, |hard| hard.min(wanted)));
        if limit.current.is_none()
            || limit.current >= current
            || setrlimit(Resource::Nofile, Rlimit { current, ..limit }).is_ok()
        {
            return;
        }
    }
}

fn file_limit() -> usize {
    #[cfg(unix)]
    if let Some(files) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return usize::try_from(files).unwrap_or(usize::MAX);
    }
    usize::MAX
}

/// A server that has its address. Connections wait until it [serves](Self::serve).
#[derive(Debug)]
#[must_use = "no request is answered until it serves"]
pub struct Listening {
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
    address: SocketAddr,
    service: Service,
}

impl Listening {
    pub(crate) fn new(
        listener: TcpListener,
        tls: Option<Arc<ServerConfig>>,
        service: Service,
    ) -> Result<Self> {
        let address = listener.local_addr().map_err(failed)?;
        Ok(Self { listener, tls, address, service })
    }

    /// Where it listens, with the port that the system chose if it was given 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until SIGTERM or Ctrl-C, and then [drains](Service::drain). A second signal ends the grace.
    pub async fn serve(self) -> Result<()> {
        let (first, second) = stop_signals()?;
        self.run(first, second).await
    }

    /// Serves until `stop` is ready, and then [drains](Service::drain).
    pub async fn serve_until(self, stop: impl Future<Output = ()>) -> Result<()> {
        self.run(stop, std::future::pending()).await
    }

    async fn run(self, stop: impl Future<Output = ()>, hurry: impl Future<Output = ()> + Send) -> Result<()> {
        let (app, drained) = (routes::standalone(self.service.router()), CancellationToken::new());
        let serving = connections::serve(self.listener, self.tls, app, file_limit(), drained.clone());
        // Requests are answered during the drain, so that clients can still follow and cancel their runs.
        let stopping = async {
            stop.await;
            self.service.drain_until(hurry).await;
            drained.cancel();
            tokio::time::sleep(LAST_WRITES).await;
        };
        tokio::select! {
            () = serving => Ok(()),
            () = stopping => Ok(()),
        }
    }
}

fn failed(error: io::Error) -> Error {
    Error::new(ErrorKind::Bind, format!("cannot serve: {error}"))
}

/// The first SIGTERM or Ctrl-C from now on, and the second.
pub(crate) fn stop_signals() -> Result<(impl Future<Output = ()>, impl Future<Output = ()>)> {
    let (mut first, mut both) = (Signals::watch().map_err(failed)?, Signals::watch().map_err(failed)?);
    let second = async move {
        both.next().await;
        both.next().await;
    };
    Ok((async move { first.next().await }, second))
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn watch() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn watch() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
