//! Ctrl-C, requests to terminate, and the closing of the terminal.

use std::pin::{Pin, pin};

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

use crate::exit::{Exit, Failure, Result};
use crate::terminal;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stop {
    Interrupt,
    #[cfg_attr(not(unix), allow(dead_code))]
    Terminate,
}

/// From its making on, these signals no longer end the process, so a run can record its end and stop its commands.
pub(crate) struct Signals {
    #[cfg(unix)]
    streams: (Signal, Signal),
    #[cfg(unix)]
    hangup: Option<Signal>,
    #[cfg(windows)]
    streams: tokio::signal::windows::CtrlC,
    /// Whether a request to terminate has come.
    pub is_terminated: bool,
}

impl Signals {
    pub(crate) fn watch() -> Result<Self> {
        #[cfg(unix)]
        let streams =
            signal(SignalKind::interrupt()).and_then(|first| Ok((first, signal(SignalKind::terminate())?)));
        #[cfg(windows)]
        let streams = tokio::signal::windows::ctrl_c();
        let unwatched = |error| Failure::failed(format!("cannot watch for Ctrl-C: {error}"));
        Ok(Self {
            streams: streams.map_err(unwatched)?,
            #[cfg(unix)]
            hangup: (!ignores_hangup())
                .then(|| signal(SignalKind::hangup()))
                .transpose()
                .map_err(unwatched)?,
            is_terminated: false,
        })
    }

    pub(crate) async fn next(&mut self) -> Stop {
        #[cfg(unix)]
        let stop = tokio::select! {
            _ = self.streams.0.recv() => Stop::Interrupt,
            _ = self.streams.1.recv() => Stop::Terminate,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {
                // The shell and the system each send one, which must not count as a second request to stop.
                self.hangup = None;
                Stop::Terminate
            }
        };
        #[cfg(windows)]
        let stop = self.streams.recv().await.map_or(Stop::Terminate, |()| Stop::Interrupt);
        self.is_terminated |= stop == Stop::Terminate;
        stop
    }

    /// Lends `work` a future that the first signal makes ready. A second signal ends the process.
    pub(crate) async fn stop_gently<T>(
        mut self,
        work: impl AsyncFnOnce(Pin<Box<dyn Future<Output = ()>>>) -> T,
    ) -> T {
        let (stop, stopped) = oneshot::channel::<()>();
        let mut work = pin!(work(Box::pin(async { drop(stopped.await) })));
        let mut stop = Some(stop);
        loop {
            tokio::select! {
                result = &mut work => return result,
                _ = self.next() => match stop.take() {
                    Some(_) => terminal::note("Stopping. Another signal ends it at once."),
                    None => std::process::exit(Exit::Cancelled as i32),
                },
            }
        }
    }
}

/// Whether `nohup` or the like started us, which a handler would undo. Only Linux tells; elsewhere the sign is
/// that `nohup` leaves no output on the terminal.
#[cfg(unix)]
fn ignores_hangup() -> bool {
    use std::io::{IsTerminal, stderr, stdout};

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.map_or_else(|| !stdout().is_terminal() && !stderr().is_terminal(), |signals| signals & 1 == 1)
}
