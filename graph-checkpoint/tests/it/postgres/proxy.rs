//! Stands between a checkpointer and the test server, and plays an unreliable network.

use std::io::{Read as _, Write as _};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use super::Site;

/// The message that ends each request.
const SYNC: &[u8] = b"S\0\0\0\x04";

/// What happens to a request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mishap {
    /// It is carried out, and the connection breaks before the reply.
    ReplyLost,
    /// As `ReplyLost`, and the server is then away.
    ReplyLostThenDown,
    /// All but its last message arrives, as from a client that froze just then.
    SyncWithheld,
    /// The connection breaks and the server is away, but the request is still on its way.
    DelayedThenDown,
}

#[derive(Default)]
struct State {
    is_down: bool,
    sockets: Vec<TcpStream>,
    armed: Option<(&'static str, Mishap)>,
    /// The server's end of a connection, and what has not been delivered to it.
    withheld: Option<(TcpStream, Vec<u8>)>,
    requests: usize,
}

#[derive(Clone)]
pub(super) struct Proxy {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub(super) fn before(site: &Site) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = Site { address: listener.local_addr().unwrap().to_string(), ..site.clone() }.url();
        let proxy = Self { url: url + "&sslmode=disable", state: Arc::default() };
        let (acceptor, address) = (proxy.clone(), site.address.clone());
        thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let mut state = acceptor.state();
                if !state.is_down {
                    state.sockets.push(client.try_clone().unwrap());
                    let (proxy, server) = (acceptor.clone(), TcpStream::connect(&address).unwrap());
                    thread::spawn(move || proxy.carry(client, server));
                }
            }
        });
        proxy
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Going down breaks every connection.
    pub(super) fn set_down(&self, is_down: bool) {
        let mut state = self.state();
        state.is_down = is_down;
        if is_down {
            state.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        }
    }

    /// For the next request that holds this text.
    pub(super) fn arm(&self, text: &'static str, mishap: Mishap) {
        self.state().armed = Some((text, mishap));
    }

    pub(super) fn has_struck(&self) -> bool {
        self.state().armed.is_none()
    }

    pub(super) fn is_down(&self) -> bool {
        self.state().is_down
    }

    /// How many statements have been run.
    pub(super) fn requests(&self) -> usize {
        self.state().requests
    }

    /// Delivers what was withheld, and gives the connection's end.
    pub(super) fn deliver(&self) -> TcpStream {
        let (mut server, bytes) = self.state().withheld.take().unwrap();
        server.write_all(&bytes).unwrap();
        server
    }

    fn carry(&self, mut client: TcpStream, mut server: TcpStream) -> std::io::Result<()> {
        let fate = Arc::new(Mutex::new(None));
        let (proxy, ends, seen) = (self.clone(), (server.try_clone()?, client.try_clone()?), fate.clone());
        thread::spawn(move || proxy.carry_replies(ends.0, ends.1, &seen));
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let (request, mut state) = (&buffer[..length], self.state());
            state.requests += usize::from(request.starts_with(b"B") && request.ends_with(SYNC));
            let holds = |text: &str| request.windows(text.len()).any(|bytes| bytes == text.as_bytes());
            let mishap = state.armed.take_if(|(text, _)| holds(text)).map(|(_, mishap)| mishap);
            let (now, later) = request.split_at(match mishap {
                Some(Mishap::SyncWithheld) => request.strip_suffix(SYNC).unwrap().len(),
                Some(Mishap::DelayedThenDown) => 0,
                _ => length,
            });
            if !later.is_empty() {
                state.withheld = Some((server.try_clone()?, later.to_vec()));
            }
            drop(state);
            *fate.lock().unwrap() = mishap;
            server.write_all(now)?;
            if mishap == Some(Mishap::DelayedThenDown) {
                self.set_down(true);
                return Ok(());
            }
        }
        server.shutdown(Shutdown::Both)
    }

    fn carry_replies(&self, mut server: TcpStream, mut client: TcpStream, fate: &Mutex<Option<Mishap>>) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = server.read(&mut buffer) {
            let mishap = *fate.lock().unwrap();
            if mishap == Some(Mishap::ReplyLostThenDown) {
                self.set_down(true);
            }
            if mishap == Some(Mishap::ReplyLost) || client.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = client.shutdown(Shutdown::Both);
    }
}
