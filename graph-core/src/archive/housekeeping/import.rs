use std::fmt;
use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::claim::taken;
use super::lines::{FORMAT, Heading, Line, Seal};
use super::validator::EntryValidator;
use super::walk::{Part, Walk};
use crate::clock::now_ms;
use crate::limits::MAX_LINE_BYTES;
use crate::storage::{Batch, Entry, EntryKind, InboxChange, Shape, no_wait_store};
use crate::{Archive, Error, ErrorKind, Result, Status, ThreadId, ThreadRecord};

/// Enough for any heading, so that some other file is refused before much of it is read.
const HEADING_LIMIT: usize = 4096;

/// A whole thread in memory, read from an [export](Archive::export) and found sound.
#[derive(Clone)]
pub struct ExportedThread {
    record: ThreadRecord,
    content: Batch,
}

impl ExportedThread {
    /// Reads an export, in UTF-8 or, after a byte order mark, UTF-16. Blank lines and CRLF make no difference.
    ///
    /// It fails with [`Incompatible`](ErrorKind::Incompatible) on any other file or a newer format, and with
    /// [`Damaged`](ErrorKind::Damaged) if the export was changed or cut short, or would not pass a
    /// [check](Archive::check_thread).
    pub fn read(input: impl Read) -> Result<Self> {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut lines =
            Lines { input: BufReader::new(decoded), text: Vec::new(), number: 0, seal: Seal::default() };
        lines.heading()?;
        let Line::Thread(record) = lines.parse()? else {
            return Err(lines.damaged("the thread's record should be here"));
        };
        let (mut validator, mut thread) =
            (EntryValidator::new(record.clone()), Self { record, content: Batch::default() });
        loop {
            let seal = lines.seal;
            let part = match lines.parse()? {
                Line::Thread(_) => return Err(lines.damaged("a second thread starts inside the first")),
                Line::Run(run) => Part::Run(run),
                Line::Signal(signal) => {
                    signal.check().map_err(|error| lines.damaged(error))?;
                    Part::Signal(signal)
                }
                Line::Checkpoint { namespace, number, parent, checksum, body } => Part::Entry(
                    namespace,
                    Entry::stored(number, EntryKind::Checkpoint { parent }, body, checksum),
                ),
                Line::Note { namespace, number, checksum, body } => {
                    Part::Entry(namespace, Entry::stored(number, EntryKind::Note, body, checksum))
                }
                Line::Shape { digest, body } => match Shape::new(body) {
                    shape if shape.digest == digest => Part::Shape(shape),
                    _ => return Err(lines.damaged("a shape does not match its digest")),
                },
                Line::End(stated) if stated == seal => break,
                Line::End(_) => return Err(lines.damaged("a line before this was changed, added or removed")),
            };
            match &part {
                Part::Run(run) => validator.run(run),
                Part::Entry(namespace, entry) => validator.entry(namespace, entry),
                Part::Shape(shape) => drop(validator.shapes.remove(&shape.digest)),
                Part::Thread(_) | Part::Signal(_) => {}
            }
            lines.ensure_sound(&validator)?;
            thread.add(part);
        }
        validator.finish();
        if let Some((digest, user)) = validator.shapes.pop_first() {
            validator.report(Some(user), format!("the shape {digest} that it needs is missing"));
        }
        lines.ensure_sound(&validator)?;
        if lines.advance(HEADING_LIMIT)? {
            let why =
                format!("line {} comes after the end of the export; a file holds one thread", lines.number);
            return Err(Error::new(ErrorKind::Damaged, why));
        }
        Ok(thread)
    }

    /// The thread's record, as it will be saved.
    pub fn record(&self) -> &ThreadRecord {
        &self.record
    }

    /// Gives the thread another id.
    #[must_use]
    pub fn renamed(mut self, id: impl Into<ThreadId>) -> Self {
        let first = self.record.seed().clone();
        self.record.id = id.into();
        self.record.first_id = Some(first).filter(|first| *first != self.record.id);
        self
    }

    fn add(&mut self, part: Part) {
        match part {
            Part::Thread(record) => self.record = record,
            Part::Run(run) => self.content.runs.push(run),
            Part::Signal(signal) => self.content.inbox.push(InboxChange::Add(signal)),
            Part::Entry(namespace, entry) => self.content.entries.push((namespace, entry)),
            Part::Shape(shape) => self.content.shapes.push(shape),
        }
    }
}

impl Archive {
    /// Saves an exported thread, all of it or nothing. An id that is in use fails with
    /// [`ThreadExists`](ErrorKind::ThreadExists). A run that was under way becomes an abandoned one.
    pub async fn import(&self, thread: ExportedThread) -> Result<ThreadRecord> {
        let ExportedThread { mut record, mut content } = thread;
        record.kept_key = 0;
        if !content.inbox.is_empty() {
            self.0.as_wait_store().ok_or_else(no_wait_store)?;
        }
        let claim = self.claim_unused(&record.id).await?.ok_or_else(|| taken(&record.id))?;
        let statuses = content.runs.iter_mut().map(|run| &mut run.status).chain([&mut record.status]);
        statuses.filter(|status| **status == Status::Running).for_each(|status| *status = Status::Abandoned);
        claim.commit(Batch { thread: Some(record.clone()), release: true, ..content }).await?;
        Ok(record)
    }

    /// Copies a thread with its whole history, runs, bookmarks and metadata to the new thread `to`.
    ///
    /// As with an [export](Self::export), a run may go on meanwhile. Like a fork, the copy is not
    /// woken until you have resumed it.
    pub async fn copy(&self, thread: impl Into<ThreadId>, to: impl Into<ThreadId>) -> Result<ThreadRecord> {
        let thread = &thread.into();
        let to = &to.into();
        let mut walk = Walk::start(self, thread).await?;
        let mut copy = ExportedThread { record: walk.validator.record.clone(), content: Batch::default() };
        while let Some(part) = walk.next_sound().await? {
            copy.add(part);
        }
        let now = now_ms();
        (copy.record.created_ms, copy.record.updated_ms) = (now, now);
        copy.record.salt = ThreadRecord::new_salt();
        copy.record.wake = None;
        if copy.record.status == Status::Waiting {
            copy.record.status = Status::Paused;
        }
        self.import(copy.renamed(to)).await
    }
}

struct Lines<R> {
    input: R,
    text: Vec<u8>,
    number: u64,
    seal: Seal,
}

impl<R: BufRead> Lines<R> {
    /// Moves to the next line that is not blank, if there is one. Of a longer line it reads just over `limit`.
    fn advance(&mut self, limit: usize) -> Result<bool> {
        loop {
            self.text.clear();
            self.number += 1;
            let read = self.input.by_ref().take(limit as u64 + 2).read_until(b'\n', &mut self.text);
            let read = read.map_err(|cause| {
                Error::new(ErrorKind::Storage, format!("cannot read the export: {cause}")).caused_by(cause)
            })?;
            if read == 0 || !self.text.trim_ascii().is_empty() {
                return Ok(read > 0);
            }
        }
    }

    fn heading(&mut self) -> Result<()> {
        let any = self.advance(HEADING_LIMIT)?;
        self.seal.add(self.text.trim_ascii());
        let why = match serde_json::from_slice(&self.text).map(|heading: Heading| heading.deepgraph_export) {
            Ok(1..=FORMAT) => return Ok(()),
            Ok(format) if format > FORMAT => {
                format!(
                    "the export has format {format}, and this version reads up to {FORMAT}; upgrade Deepgraph"
                )
            }
            _ if any => "this is not a Deepgraph export; give a file that `export` wrote".to_owned(),
            _ => "the export is empty; export the thread again".to_owned(),
        };
        Err(Error::new(ErrorKind::Incompatible, why))
    }

    fn parse(&mut self) -> Result<Line> {
        const CUT_SHORT: &str = "it is cut short";
        if !self.advance(MAX_LINE_BYTES)? {
            return Err(self.damaged(CUT_SHORT));
        }
        let text = self.text.trim_ascii();
        if text.len() > MAX_LINE_BYTES {
            return Err(self.damaged(format_args!("a line is over {} MiB", MAX_LINE_BYTES >> 20)));
        }
        self.seal.add(text);
        serde_json::from_slice(text)
            .map_err(|error| if error.is_eof() { self.damaged(CUT_SHORT) } else { self.damaged(error) })
    }

    fn ensure_sound(&self, validator: &EntryValidator) -> Result<()> {
        validator.found.first().map_or(Ok(()), |damage| Err(self.damaged(damage)))
    }

    fn damaged(&self, why: impl fmt::Display) -> Error {
        let why = format!("the export is damaged at line {} ({why}); export the thread again", self.number);
        Error::new(ErrorKind::Damaged, why)
    }
}
