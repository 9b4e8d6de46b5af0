//! Making a state in memory the same as a load would give, at the cost of what was written to it.

use std::collections::BTreeMap;

use super::{Schema, StateRef, make_mut};
use crate::codec::Change;
use crate::reducer::TouchedParts;
use crate::{Result, Text};

/// What has been written to a state since it was loaded, by channel.
#[derive(Default)]
pub(crate) struct Touched(BTreeMap<Text, TouchedParts>);

impl Touched {
    pub(crate) fn note(&mut self, changes: &[Change]) {
        changes.iter().for_each(|change| self.0.entry(change.channel.clone()).or_default().note(&change.op));
    }

    /// Replaces all that with what it loads as.
    pub(crate) fn reload(&self, schema: &Schema, state: &mut StateRef) -> Result<()> {
        self.0.iter().try_for_each(|(name, parts)| {
            let (index, spec) = schema.require(name)?;
            spec.ops.reload(make_mut(state)?.channel_mut(index)?, parts)
        })
    }
}
