//! Finding where a run starts.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::answers::add_defaults;
use super::keeping::kept_head;
use super::restore::{apply_saved_results, check_unfinished, restore};
use super::stamping::tell_opened;
use super::waking::ensure_due;
use super::{Answers, Driver, ResumeCommand, address};
use crate::codec::digest;
use crate::error::no_checkpointer;
use crate::record::{Destination, Loaded, Note, NoteEvent, Progress, Reader, Recorder, transplant};
use crate::state::Writes;
use crate::storage::Batch;
use crate::task::{GraphInstance, Plan, Session};
use crate::{CheckpointId, CheckpointSource, Error, ErrorKind, Namespace, Result, RunStart};

pub(crate) enum Start {
    Input {
        writes: Writes,
        at: Option<CheckpointId>,
    },
    Resume(Answers),
    /// A resume, if the thread is due.
    Wake,
    Rerun(CheckpointId),
    Command(Box<ResumeCommand>),
}

pub(super) struct Options {
    /// Whether the `admit` hooks have seen the start.
    pub is_admitted: bool,
    pub saves_only_at_exit: bool,
    pub run_id: Option<String>,
}

/// Everything that can refuse the run comes before its first commit.
pub(super) async fn open(
    session: Arc<Session>,
    plan: Arc<Plan>,
    start: Start,
    options: Options,
) -> Result<Driver> {
    let root = Namespace::root();
    let instance = |end| GraphInstance::outermost(session.clone(), plan.clone(), Namespace::root(), end);
    let Some(recorder) = &session.recorder else {
        let Start::Input { writes, .. } = start else { return Err(no_checkpointer()) };
        let mut driver = Driver::new(instance(0));
        return driver.accept(writes).await.map(|()| driver);
    };
    if !plan.admit.is_empty() {
        session.admitting.get_or_init(|| plan.clone());
    }
    let reader = recorder.reader().for_schema(&plan.schema);
    match start {
        Start::Input { writes, at } => {
            let kept = kept_head(&plan, &session, at.as_ref(), true).await;
            let mut found = kept.map(|(loaded, end)| Base { loaded, is_newest: true, end });
            if found.is_none() && (recorder.existed || at.is_some()) {
                found = base(reader, at.as_ref()).await?;
            }
            let end = found.as_ref().map_or(0, |base| base.end);
            let mut driver = match found {
                Some(base) => restore(instance(end), base.loaded, false)?,
                None => Driver::new(instance(0)),
            };
            tell_opened(&mut driver, None).await?;
            if plan.keep_finished {
                driver.progress.iter_mut().for_each(Progress::abandon);
                apply_saved_results(&mut driver)?;
            }
            if let Some(writer) = driver.writer.as_mut().filter(|_| options.saves_only_at_exit) {
                writer.input_digest = Some(input_digest(&plan, &writes, end, options.run_id.as_deref()));
            }
            recorder.begin_run(RunStart::Input(CheckpointId::new(&root, end)));
            driver.accept(writes).await.map(|()| driver)
        }
        Start::Command(command) => Box::pin(command.open(&session, recorder, &plan)).await,
        start @ (Start::Resume(_) | Start::Wake) => {
            let answers = match start {
                Start::Resume(answers) => answers,
                _ => Box::pin(ensure_due(recorder)).await.map(|()| Answers::ById(Vec::new()))?,
            };
            let (mut loaded, end) = match kept_head(&plan, &session, None, false).await {
                Some(kept) => kept,
                None => reader.require_head(&root).await?,
            };
            let mut answers = address(answers, &loaded.progress, (!options.is_admitted).then_some(&*plan))?;
            add_defaults(&mut answers, &loaded.progress);
            loaded.progress.answer(answers.clone());
            session.questions.get_or_init(|| std::mem::take(&mut loaded.progress.questions));
            let mut driver = restore(instance(end), loaded, true)?;
            let checked = check_unfinished(&driver, reader).await?;
            tell_opened(&mut driver, None).await?;
            recorder.begin_run(RunStart::Resume(answers.keys().cloned().collect()));
            let mut batch = Batch::default();
            if !answers.is_empty() {
                let note = Note {
                    round: driver.round,
                    run: recorder.run_number(),
                    event: NoteEvent::Answers(answers),
                };
                batch.entries.push((root, note.to_entry(driver.instance.take_seq())?));
            }
            if checked.can_wait() {
                recorder.hold(batch);
                return Ok(driver);
            }
            recorder.commit_now(batch).await.map(|()| driver)
        }
        Start::Rerun(id) => {
            recorder.begin_run(RunStart::Rerun(id.clone()));
            let (batch, outermost) = rewind(recorder, &id).await?;
            // Only to find out, before anything is saved, whether the graph still fits and its hooks agree.
            let mut trial = restore(instance(0), outermost, true)?;
            tell_opened(&mut trial, Some(&id)).await?;
            recorder.commit_now(batch).await?;
            let (mut loaded, end) = reader.require_head(&root).await?;
            session.questions.get_or_init(|| std::mem::take(&mut loaded.progress.questions));
            restore(instance(end), loaded, true)
        }
    }
}

/// The same for a second try of the run, as far as that can be told: the same input, at the same place and with
/// the same id. Input that is not saved whole cannot be compared, and counts as new.
fn input_digest(plan: &Plan, writes: &Writes, end: u64, run_id: Option<&str>) -> u64 {
    let whole = writes.to_stored(&plan.schema).ok().filter(|stored| stored.len() == writes.0.len());
    let digest = whole.and_then(|stored| digest(&(end, run_id, stored)).ok());
    digest.map_or_else(|| fastrand::u64(..), |digest| xxh3_64(digest.as_bytes()))
}

/// The root graph's checkpoint that a run branches from, or goes on from.
pub(super) struct Base {
    /// The newest comes with the progress of its step.
    pub loaded: Loaded,
    pub is_newest: bool,
    /// The first unused entry number.
    pub end: u64,
}

/// The checkpoint `at`, or else the newest if there is one.
pub(super) async fn base(reader: Reader<'_>, at: Option<&CheckpointId>) -> Result<Option<Base>> {
    let root = Namespace::root();
    let newest =
        || async { Ok(reader.head(&root).await?.map(|(loaded, end)| Base { loaded, is_newest: true, end })) };
    let Some(at) = at else { return newest().await };
    require_root(at)?;
    let found = match reader.newest(&root).await {
        Ok(Some(tip)) if tip.id == *at => newest().await,
        other => other.map(|_| None),
    };
    match found {
        // A damaged tip must not stand in the way of a branch from before it.
        Err(error) if error.kind() != ErrorKind::Damaged => Err(error),
        Ok(Some(base)) => Ok(Some(base)),
        _ => Ok(Some(Base { loaded: reader.at(at).await?, is_newest: false, end: reader.end(&root).await? })),
    }
}

pub(crate) fn require_root(id: &CheckpointId) -> Result<()> {
    if id.namespace.is_root() {
        return Ok(());
    }
    let why = format!("`{id}` is inside a nested graph, and input goes to the root graph");
    Err(Error::new(ErrorKind::UnknownCheckpoint, why))
}

/// The entries that make `id` the thread's tip, with all its tasks to run anew; and the root graph's
/// checkpoint that the run will start from.
async fn rewind(recorder: &Recorder, id: &CheckpointId) -> Result<(Batch, Loaded)> {
    let (reader, root) = (recorder.reader(), Namespace::root());
    let end = reader.end(&root).await?;
    let (copy, _) = transplant(reader, id, Destination::Branch(end), recorder.run_number(), &[]).await?;
    let outermost =
        reader.opening(&root, id.namespace.levels().next().map_or(id.seq, |level| level.round)).await?;
    let is_edit = matches!(outermost.header.source, CheckpointSource::Update | CheckpointSource::Fork);
    if is_edit && reader.history(&root, end, 1).await?.iter().any(|newest| newest.id == *id) {
        // It is the start of a branch already, so a copy would add nothing.
        let restart =
            Note { round: end, run: recorder.run_number(), event: NoteEvent::Restart }.to_entry(end)?;
        return Ok((Batch { entries: vec![(root, restart)], ..Batch::default() }, outermost));
    }
    Ok((copy, outermost))
}
