//! Ctrl-C and requests to terminate.

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::exit::{Failure, Result};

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
        let streams =
            streams.map_err(|error| Failure::failed(format!("cannot watch for Ctrl-C: {error}")))?;
        Ok(Self { streams, is_terminated: false })
    }

    pub(crate) async fn next(&mut self) -> Stop {
        #[cfg(unix)]
        let stop = tokio::select! {
            _ = self.streams.0.recv() => Stop::Interrupt,
            _ = self.streams.1.recv() => Stop::Terminate,
        };
        #[cfg(windows)]
        let stop = self.streams.recv().await.map_or(Stop::Terminate, |()| Stop::Interrupt);
        self.is_terminated |= stop == Stop::Terminate;
        stop
    }
}
