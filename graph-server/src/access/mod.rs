//! Who may reach what. [`Access::reaches`] is the one rule, and a route gets only views that apply it.

mod handler;
mod threads;
mod workspace;

use std::sync::Arc;

use axum::http::StatusCode;
use graph_core::store::UserStore;
use graph_core::{Caller, Checkpointer, Error, ErrorKind, Store, ThreadId, ThreadRecord};
use serde_json::{Map, Value};

pub(crate) use self::handler::{AsCaller, View, Whole, check_named_threads};
use self::threads::UserThreads;
use self::workspace::UserWorkspace;
use crate::auth::SignIn;
use crate::reply::{Refusal, Reply};
use crate::workspace::Workspace;

/// A request's caller. The default has none, and reaches everything: the server itself, or a client with its key.
#[derive(Clone, Default)]
pub(crate) struct Access(Option<Arc<(Caller, Option<SignIn>)>>);

impl Access {
    pub(crate) fn of(caller: Option<Caller>) -> Self {
        Self(caller.map(|caller| Arc::new((caller, None))))
    }

    pub(crate) fn signed_in(caller: Caller, sign_in: SignIn) -> Self {
        Self(Some(Arc::new((caller, Some(sign_in)))))
    }

    /// Ends once the request's credentials no longer hold, which for the server's key is never.
    pub(crate) async fn lapse(&self) {
        match self.0.as_deref() {
            Some((caller, Some(sign_in))) => Box::pin(sign_in.lapse(caller)).await,
            _ => std::future::pending().await,
        }
    }

    /// Whether a [`lapse`](Self::lapse) has ended.
    pub(crate) fn has_lapsed(&self) -> bool {
        matches!(self.0.as_deref(), Some((_, Some(sign_in))) if sign_in.has_lapsed())
    }

    pub(crate) fn caller(&self) -> Option<&Caller> {
        self.0.as_deref().map(|(caller, _)| caller)
    }

    /// The owner of what it creates.
    pub(crate) fn owner(&self) -> Option<&str> {
        self.caller().map(|caller| caller.id.as_str())
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.caller().is_none_or(|caller| caller.is_admin)
    }

    /// Whether it may see and change what has this owner. What has none is for administrators.
    pub(crate) fn reaches(&self, owner: Option<&str>) -> bool {
        self.is_admin() || owner == self.owner()
    }

    pub(crate) fn require_admin(&self) -> Reply<()> {
        let refusal = || Refusal::new(StatusCode::FORBIDDEN, "only an administrator may do this");
        self.is_admin().then_some(()).ok_or_else(refusal)
    }

    /// Refuses another's thread as an unknown one. One that does not exist passes.
    pub(crate) fn check(&self, thread: Option<&ThreadRecord>) -> Reply<()> {
        match thread {
            Some(record) if !self.reaches(record.owner()) => Err(unknown(&record.id).into()),
            _ => Ok(()),
        }
    }

    /// Refuses metadata that names an owner whom the caller may not name.
    pub(crate) fn check_labels(&self, metadata: &Map<String, Value>) -> Reply<()> {
        let key = ThreadRecord::OWNER;
        match metadata.get(key) {
            Some(owner) if !self.reaches(owner.as_str()) => {
                let why = format!("only an administrator may change a thread's owner; leave out `{key}`");
                Err(Refusal::new(StatusCode::FORBIDDEN, why))
            }
            Some(owner) if !owner.is_null() && owner.as_str().is_none_or(str::is_empty) => {
                Err(Refusal::invalid(format!("`{key}` must be a user's id, or null")))
            }
            _ => Ok(()),
        }
    }

    /// Makes the caller the owner in a new thread's metadata, unless that names one.
    pub(crate) fn own(&self, metadata: &mut Map<String, Value>) {
        if let Some(owner) = self.owner() {
            metadata.entry(ThreadRecord::OWNER).or_insert_with(|| owner.into());
        }
    }

    /// The threads that it reaches.
    pub(crate) fn threads(&self, all: &Arc<dyn Checkpointer>) -> Arc<dyn Checkpointer> {
        if self.is_admin() {
            return all.clone();
        }
        Arc::new(UserThreads { all: all.clone(), access: self.clone() })
    }

    /// The items that it reaches.
    pub(crate) fn store(&self, all: &Arc<dyn Store>) -> Arc<dyn Store> {
        let Some(caller) = self.caller() else { return all.clone() };
        let own = UserStore::new(all.clone(), &caller.id);
        Arc::new(if caller.is_admin { own.admin() } else { own })
    }

    /// The files of `threads`, which are those that it reaches.
    pub(crate) fn workspace(
        &self,
        all: Option<&Arc<dyn Workspace>>,
        threads: &Arc<dyn Checkpointer>,
    ) -> Option<Arc<dyn Workspace>> {
        let all = all?.clone();
        if self.is_admin() {
            return Some(all);
        }
        Some(Arc::new(UserWorkspace { all, threads: threads.clone() }))
    }
}

fn unknown(thread: &ThreadId) -> Error {
    Error::new(ErrorKind::UnknownThread, format!("there is no thread `{thread}`"))
}
