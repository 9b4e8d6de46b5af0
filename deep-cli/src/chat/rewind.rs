//! `/undo` and `/rewind`.

use deep_harness::middleware::Snapshots;
use graph_core::CheckpointId;

use super::{After, Chat, todos, turns};
use crate::exit::{Failure, Result};
use crate::rewinding::{ensure_no_conflict, ensure_works_in, show_progress};
use crate::terminal::{self, Style, say};

/// How many changed files are listed.
const MOST_ROWS: usize = 40;

impl Chat<'_> {
    /// `None` if the argument does not have the command's form.
    pub(super) async fn go_back(&mut self, name: &str, argument: &str) -> Result<Option<After>> {
        let Some(mut words) = shlex::split(argument) else { return Ok(None) };
        let [is_dry_run, is_forced] =
            ["--dry-run", "--force"].map(|flag| words.iter().any(|word| word == flag));
        words.retain(|word| word != "--dry-run" && word != "--force");
        let (files, thread) = (self.database.files(&self.flags.place)?, self.thread.id().clone());
        if self.thread.record().await?.is_none() {
            return Err(Failure::usage("there is nothing to take back yet"));
        }
        let here = match Snapshots::folder_of(&**self.files.filesystem.backend()) {
            Some(folder) => folder,
            None => self.flags.place.workspace()?,
        };
        ensure_works_in(&files, &thread, &here).await?;
        let rewind = match (name, words.as_slice()) {
            ("/undo", []) => files.undo(&thread),
            ("/rewind", [turn]) if !turn.starts_with('-') => files.rewind(&thread, &self.end_of(turn).await?),
            ("/rewind", [flag, at]) if flag == "--at" => {
                files.rewind(&thread, &self.thread.resolve(at).await?)
            }
            _ => return Ok(None),
        };
        let rewound = rewind.dry_run(is_dry_run).force(is_forced).on_progress(show_progress()).await;
        let rewound = rewound.map_err(|error| self.advice().explain(error))?;
        self.advice().report(&rewound, is_dry_run, MOST_ROWS).into_iter().for_each(terminal::note);
        ensure_no_conflict(&rewound)?;
        if rewound.checkpoint.is_some() {
            self.todos = todos(&self.thread.state().await?.state);
            if rewound.has_next {
                say(Style::Yellow, "The turn is unfinished here, and /retry goes on with it.");
            }
        }
        Ok(Some(After::Prompt))
    }

    async fn end_of(&self, number: &str) -> Result<CheckpointId> {
        let turns = turns::of(&self.database.archive, self.thread.id()).await?;
        match turns::numbered(&turns, number, "rewind")? {
            (thread, checkpoint) if thread == self.thread.id() => Ok(checkpoint.clone()),
            _ => Err(Failure::usage(format!(
                "turn {number} is in the thread that this one was forked from; `/fork {number}` goes back to it"
            ))),
        }
    }
}
