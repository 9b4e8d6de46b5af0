//! The terminal's input modes. Elsewhere than on Unix, or with stdin not a terminal, these do nothing.

#[cfg(unix)]
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios};

/// Puts the modes back as they were when it is dropped.
pub(crate) struct Keyboard(#[cfg(unix)] Option<Termios>);

#[cfg(unix)]
impl Keyboard {
    pub(crate) fn save() -> Self {
        // A job in the background would be stopped for changing them.
        let is_foreground = termios::tcgetpgrp(std::io::stdin()) == Ok(rustix::process::getpgrp());
        Self(termios::tcgetattr(std::io::stdin()).ok().filter(|_| is_foreground))
    }

    /// Keeps what is typed off the screen. It waits for the next prompt, even through a Ctrl-C.
    pub(crate) fn mute(self) -> Self {
        self.change(quieten);
        self
    }

    /// As `mute`, and stdin gives unfinished lines too, and ends once no key has come for so many tenths of a
    /// second. `None` if that cannot be had.
    pub(crate) fn until_quiet(self, tenths: u8) -> Option<Self> {
        let changed = self.change(|modes| {
            quieten(modes);
            modes.local_modes.remove(LocalModes::ICANON);
            modes.special_codes[SpecialCodeIndex::VMIN] = 0;
            modes.special_codes[SpecialCodeIndex::VTIME] = tenths;
        });
        changed.map(|()| self)
    }

    /// Drops what has been typed and not read, which the shell would otherwise get.
    pub(crate) fn discard(&self) {
        if self.0.is_some() {
            let _ = termios::tcflush(std::io::stdin(), QueueSelector::IFlush);
        }
    }

    fn change(&self, change: impl FnOnce(&mut Termios)) -> Option<()> {
        let mut modes = self.0.clone()?;
        change(&mut modes);
        termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &modes).ok()
    }
}

#[cfg(unix)]
fn quieten(modes: &mut Termios) {
    modes.local_modes.remove(LocalModes::ECHO);
    modes.local_modes.insert(LocalModes::NOFLSH);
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

    pub(crate) fn until_quiet(self, _: u8) -> Option<Self> {
        None
    }

    pub(crate) fn discard(&self) {}
}
