use std::collections::BTreeMap;

use super::migration::Migrations;
use super::{AnyState, ChannelSpec, StateRef, make_mut};
use crate::codec::{Bounds, Json};
use crate::{Error, ErrorKind, Result, Text};

/// A graph's channels. A channel's place in it is its index.
pub struct Schema {
    pub(crate) channels: Vec<ChannelSpec>,
    pub(crate) migrations: Migrations,
    /// The starts of the names of channels that may be dropped with no migration.
    pub(crate) optional: Vec<Text>,
}

impl Schema {
    /// Keeps the first declaration of each name, and describes later ones that disagree with it.
    pub(crate) fn new(
        declared: Vec<ChannelSpec>,
        migrations: Migrations,
        mistakes: &mut Vec<String>,
    ) -> Self {
        let mut schema = Self { channels: Vec::new(), migrations, optional: Vec::new() };
        for spec in declared {
            match schema.find(&spec.name) {
                None => schema.channels.push(spec),
                Some((_, first)) if first.ops.reducer_type() != spec.ops.reducer_type() => {
                    let (first, second) = (first.traits.type_name, spec.traits.type_name);
                    mistakes
                        .push(format!("channel `{}` is declared as `{first}` and as `{second}`", spec.name));
                }
                Some((_, first)) if first.options != spec.options => {
                    mistakes
                        .push(format!("channel `{}` is declared twice, with different options", spec.name));
                }
                Some(_) => {}
            }
        }
        schema
    }

    /// A scan, since comparing a few short names is quicker than hashing one.
    #[inline]
    pub(crate) fn find(&self, name: &str) -> Option<(usize, &ChannelSpec)> {
        self.channels.iter().enumerate().find(|(_, spec)| same_name(&spec.name, name))
    }

    #[inline]
    pub(crate) fn require(&self, name: &str) -> Result<(usize, &ChannelSpec)> {
        self.find(name).ok_or_else(|| self.no_such_channel(name))
    }

    #[cold]
    fn no_such_channel(&self, name: &str) -> Error {
        let known = crate::error::listed(self.channels.iter().map(|spec| &spec.name));
        Error::new(ErrorKind::InvalidUpdate, format!("the graph has no channel `{name}`; it has {known}"))
    }

    /// Whether a stored channel is an optional one that the graph no longer has.
    pub(crate) fn has_dropped(&self, name: &str) -> bool {
        self.optional.iter().any(|prefix| name.starts_with(prefix.as_str())) && self.find(name).is_none()
    }

    /// The channel that a stored value belongs to.
    pub(crate) fn require_stored(&self, name: &str) -> Result<(usize, &ChannelSpec)> {
        self.require(name).map_err(|error| {
            let remedy = "rename or remove the channel in a `Migration`";
            Error::new(
                ErrorKind::Incompatible,
                format!("the thread was saved by a different graph: {error}; {remedy}"),
            )
        })
    }

    /// Gives the channels that do not outlive a run the values that they have in `fresh`.
    pub(crate) fn reset_unsaved(&self, state: &mut StateRef, fresh: &dyn AnyState) -> Result<()> {
        let channels = self.channels.iter().enumerate();
        channels
            .filter(|(_, spec)| !spec.options.saved && !spec.options.cache)
            .try_for_each(|(index, spec)| spec.reset(state, index, fresh))
    }

    /// No more than the saved channels' JSON takes.
    pub(crate) fn least_size(&self, state: &dyn AnyState) -> Result<usize> {
        let saved = self.channels.iter().enumerate().filter(|(_, spec)| spec.options.saved);
        saved.map(|(index, spec)| spec.ops.least_size(state.channel(index)?)).sum()
    }

    pub(crate) fn encode(
        &self,
        state: &dyn AnyState,
        wanted: impl Fn(&ChannelSpec) -> bool,
    ) -> Result<BTreeMap<Text, Json>> {
        let channels = self.channels.iter().enumerate().filter(|(_, spec)| wanted(spec));
        channels
            .map(|(index, spec)| Ok((spec.name.as_ref().into(), spec.encode(state, index, Bounds::CHANNEL)?)))
            .collect()
    }
}

impl ChannelSpec {
    pub(crate) fn encode(&self, state: &dyn AnyState, index: usize, bounds: Bounds) -> Result<Json> {
        self.ops.encode_value(state.channel(index)?, bounds, self.equal).map_err(|error| self.blame(error))
    }

    /// Gives this channel of `state` the value that it has in `source`.
    pub(crate) fn reset(&self, state: &mut StateRef, index: usize, source: &dyn AnyState) -> Result<()> {
        self.ops.set(make_mut(state)?.channel_mut(index)?, self.ops.get(source.channel(index)?)?)
    }

    #[cold]
    pub(crate) fn blame(&self, error: Error) -> Error {
        error.during(format_args!("channel `{}`", self.name))
    }
}

/// Names are mostly the very same constant, which need not be read.
#[inline]
fn same_name(a: &str, b: &str) -> bool {
    std::ptr::eq(a, b) || a == b
}
