//! The terminal's input modes. Elsewhere than on Unix, or with stdin not a terminal, these do nothing.

#[cfg(unix)]
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};

/// Puts the modes back as they were when it is dropped.
pub(crate) struct Keyboard(#[cfg(unix)] Option<Termios>);

#[cfg(unix)]
impl Keyboard {
    pub(crate) fn save() -> Self {
        // A job in the background would be stopped for changing them.
        let is_foreground = termios::tcgetpgrp(std::io::stdin()) == Ok(rustix::process::getpgrp());
        Self(termios::tcgetattr(std::io::stdin()).ok().filter(|_| is_foreground))
    }

    /// Keeps what is typed off the screen. It waits for the next prompt.
    pub(crate) fn mute(self) -> Self {
        if let Some(mut modes) = self.0.clone() {
            modes.local_modes.remove(LocalModes::ECHO);
            let _ = termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &modes);
        }
        self
    }

    /// Drops what has been typed and not read.
    pub(crate) fn discard() {
        let _ = termios::tcflush(std::io::stdin(), QueueSelector::IFlush);
    }
}

#[cfg(unix)]
impl Drop for Keyboard {
    fn drop(&mut self) {
        if let Some(modes) = &self.0 {
            let _ = termios::tcsetattr(std::io::stdin(), OptionalActions::Now, modes);
        }
    }
}

#[cfg(not(unix))]
impl Keyboard {
    pub(crate) fn save() -> Self {
        Self()
    }

    pub(crate) fn mute(self) -> Self {
        self
    }

    pub(crate) fn discard() {}
}
