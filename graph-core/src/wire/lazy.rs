//! A state whose JSON is made a part at a time.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::error::contain_panic;
use crate::event::Values;
use crate::state::{AnyState, Schema, StateRef};
use crate::{ChannelSpec, Error, ErrorKind, ListMark, Result};

/// A state that gives its JSON by channel and by item, so that you can write out a long one without building it.
///
/// [`Values`] convert into it, and so does a [lazy](super::JsonThread::lazily) thread's snapshot. It is cheap to clone.
#[derive(Clone)]
pub struct LazyState {
    state: StateRef,
    schema: Arc<Schema>,
    is_shown: fn(&ChannelSpec) -> bool,
}

/// One channel of a [`LazyState`].
pub struct LazyChannel<'a> {
    state: &'a dyn AnyState,
    index: usize,
    spec: &'a ChannelSpec,
}

impl LazyState {
    /// With all channels that are not private.
    pub(super) fn new(state: StateRef, schema: Arc<Schema>) -> Self {
        Self { state, schema, is_shown: |spec| !spec.is_private() }
    }

    /// Only its output channels.
    #[must_use]
    pub fn output(self) -> Self {
        Self { is_shown: |spec| spec.options.output, ..self }
    }

    /// Its channels, in the order of their declarations.
    pub fn channels(&self) -> impl Iterator<Item = LazyChannel<'_>> {
        let shown = self.schema.channels.iter().enumerate().filter(|(_, spec)| (self.is_shown)(spec));
        shown.map(|(index, spec)| LazyChannel { state: &*self.state, index, spec })
    }

    /// All of it, as a JSON object.
    pub fn to_json(&self) -> Result<Value> {
        self.schema.state_to_json(&*self.state, self.is_shown)
    }
}

impl<'a> LazyChannel<'a> {
    /// Its name.
    pub fn name(&self) -> &'a str {
        self.spec.name()
    }

    /// Its whole value.
    pub fn to_json(&self) -> Result<Value> {
        self.spec.show(self.state.channel(self.index)?, true)
    }

    /// Gives `each` the items of a list in turn, or only those that were added `since` an earlier state's mark.
    /// It returns the list's mark.
    ///
    /// It gives no item and returns `None` if the channel is not an `append` or `by_id` list in its reducer's own
    /// form, or if it cannot tell what was [added](crate::List::added_since).
    pub fn for_each_item(
        &self,
        since: Option<&ListMark>,
        each: &mut dyn FnMut(Value),
    ) -> Result<Option<ListMark>> {
        let value = self.state.channel(self.index)?;
        let shown = contain_panic(|| {
            let shown = self.spec.wire.show_items(value, since, each);
            shown.map_err(|error| Error::from(error).with_kind(ErrorKind::Encode))
        });
        shown.map_err(|error| self.spec.blame(error))
    }
}

/// With the output channels.
impl From<Values> for LazyState {
    fn from(values: Values) -> Self {
        Self::new(values.state, values.schema).output()
    }
}

impl fmt::Debug for LazyState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.channels()).finish()
    }
}

impl fmt::Debug for LazyChannel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
