//! A graph's state: its channels, and the updates that nodes write to them.

mod channel;
mod into_write;
mod json;
mod live;
mod migration;
mod open;
mod ops;
mod schema;
mod stamps;
mod touched;
mod update;
mod writes;

use std::any::Any;
use std::sync::Arc;

pub use self::channel::{Channel, ChannelSpec};
pub use self::into_write::IntoWrite;
pub(crate) use self::json::by_channel;
pub(crate) use self::live::{ChangeLog, LiveState, NO_TASK};
pub use self::migration::Migration;
pub(crate) use self::migration::Migrations;
pub use self::open::Channels;
pub use self::schema::Schema;
pub use self::stamps::Stamps;
pub(crate) use self::touched::Touched;
pub use self::update::Update;
pub(crate) use self::writes::{Write, Writes};
use crate::{Error, Result};

/// The state of a graph. Derive it on a struct, or use [`Channels`] for a set that is chosen at run time.
/// Do not implement it by hand: its hidden methods can change in any release.
///
/// The derive makes each field a channel, whose first value comes from the struct's `Default`. For a struct
/// `Review` it adds `Review::update()`, which builds a `ReviewUpdate` with one method for each field, and a
/// [`Channel`] key for each field, such as `Review::FINDINGS`.
///
/// ```
/// use graph_core::{List, State, Text};
///
/// #[derive(Clone, Default, State)]
/// struct Review {
///     text: Text,
///     #[reducer(append)]
///     findings: List<Text>,
///     #[reducer(sum)]
///     #[channel(private)]
///     rounds: u32,
/// }
///
/// let update = Review::update().findings(["too long"]).rounds(1);
/// let reset = Review::update().overwrite_findings(List::new());
/// ```
///
/// `#[reducer(..)]` picks one of the [reducers](crate::reducer). `#[channel(..)]` takes `no_input`,
/// `no_output`, `private`, `unsaved`, `kind = ".."`, `wire = Type` and `schema = function`, which mean
/// what the methods of [`Channel`] do.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a graph state",
    note = "add `#[derive(Clone, Default, State)]` to it, or use `Channels`"
)]
pub trait State: Clone + Send + Sync + 'static {
    /// What nodes write, and what a run takes as input.
    type Update: Clone + Default + From<Update<Self>> + Into<Update<Self>> + Send + Sync + 'static;

    #[doc(hidden)]
    fn fields() -> Vec<ChannelSpec>;
    #[doc(hidden)]
    fn initial(schema: &Arc<Schema>) -> Self;
    #[doc(hidden)]
    fn slot(&self, index: usize) -> Option<&dyn Any>;
    #[doc(hidden)]
    fn slot_mut(&mut self, index: usize) -> Option<&mut dyn Any>;
}

/// A state of any type, so that one copy of the engine serves all graphs.
pub(crate) type StateRef = Arc<dyn AnyState>;

/// Makes a state what its caller reads it as.
pub(crate) type Output<S> = fn(StateRef, &Arc<Schema>) -> Result<S>;

pub(crate) trait AnyState: Any + Send + Sync {
    fn channel(&self, index: usize) -> Result<&dyn Any>;
    fn channel_mut(&mut self, index: usize) -> Result<&mut dyn Any>;
    fn duplicate(&self) -> StateRef;
}

impl<S: State> AnyState for S {
    fn channel(&self, index: usize) -> Result<&dyn Any> {
        self.slot(index).ok_or_else(Error::wrong_type::<S>)
    }

    fn channel_mut(&mut self, index: usize) -> Result<&mut dyn Any> {
        self.slot_mut(index).ok_or_else(Error::wrong_type::<S>)
    }

    fn duplicate(&self) -> StateRef {
        Arc::new(self.clone())
    }
}

/// The state for changing: in place if nobody else holds it, or else a copy.
#[inline]
pub(crate) fn make_mut(state: &mut StateRef) -> Result<&mut dyn AnyState> {
    if Arc::strong_count(state) > 1 || Arc::weak_count(state) > 0 {
        *state = state.duplicate();
    }
    Arc::get_mut(state).ok_or_else(Error::wrong_type::<StateRef>)
}

#[inline]
pub(crate) fn typed<S: State>(state: StateRef) -> Result<Arc<S>> {
    let any: Arc<dyn Any + Send + Sync> = state;
    any.downcast().map_err(|_| Error::wrong_type::<S>())
}

pub(crate) fn owned<S: State>(state: StateRef) -> Result<S> {
    typed(state).map(Arc::unwrap_or_clone)
}
