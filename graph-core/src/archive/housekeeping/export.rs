use std::io::Write;

use super::lines::{FORMAT, Heading, Line, Seal, encode};
use super::walk::Walk;
use crate::limits::MAX_LINE_BYTES;
use crate::{Archive, Error, ErrorKind, Result, ThreadId};

/// A thread on its way out as JSON Lines. It holds a page of entries at a time.
///
/// The last line seals the others, so an export that failed or was cut short cannot be imported.
pub struct Export {
    walk: Walk,
    /// `None` before the first line.
    seal: Option<Seal>,
    ended: bool,
}

impl Archive {
    /// Starts to export a thread with all that it needs: its records, signals, branches, nested graphs and shapes.
    ///
    /// A run may go on meanwhile; the export is the thread as it is now. If the thread is pruned, rolled back or
    /// deleted meanwhile, a line fails with [`Busy`](ErrorKind::Busy).
    pub async fn export(&self, thread: impl Into<ThreadId>) -> Result<Export> {
        let thread = &thread.into();
        Ok(Export { walk: Walk::start(self, thread).await?, seal: None, ended: false })
    }
}

impl Export {
    /// The next line, in printable ASCII and without a line end. After an error there are no more.
    pub async fn next_line(&mut self) -> Result<Option<String>> {
        if self.ended {
            return Ok(None);
        }
        let line = self.make_line().await.inspect_err(|_| self.ended = true)?;
        self.seal.get_or_insert_default().add(line.as_bytes());
        Ok(Some(line))
    }

    /// Writes the remaining lines to `output`, and flushes it.
    pub async fn write_to(mut self, mut output: impl Write) -> Result<()> {
        let failed = |cause: std::io::Error| {
            Error::new(ErrorKind::Storage, format!("cannot write the export: {cause}")).caused_by(cause)
        };
        while let Some(line) = self.next_line().await? {
            output.write_all((line + "\n").as_bytes()).map_err(failed)?;
        }
        output.flush().map_err(failed)
    }

    async fn make_line(&mut self) -> Result<String> {
        let Some(seal) = self.seal else { return encode(&Heading { deepgraph_export: FORMAT }) };
        let part = self.walk.next_sound().await?;
        self.ended = part.is_none();
        let line = encode(&part.map_or(Line::End(seal), Line::from))?;
        if line.len() > MAX_LINE_BYTES {
            let limit = MAX_LINE_BYTES >> 20;
            let why =
                format!("an entry is over the {limit} MiB that an import takes; copy the database instead");
            return Err(Error::new(ErrorKind::Encode, why));
        }
        Ok(line)
    }
}
