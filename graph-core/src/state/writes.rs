//! Writes of any type, on their way from a node to the reducers.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use super::ops::{self, ChannelOps};
use super::{Channel, ChannelSpec, Schema};
use crate::codec::{Bounds, Equal, Json, StoredWrite, UNCOMPARED};
use crate::erased::Erased;
use crate::{Error, ErrorKind, Reducer, Result};

#[derive(Clone)]
pub(crate) struct Write {
    pub name: Cow<'static, str>,
    pub ops: &'static dyn ChannelOps,
    /// The reducer's write, or for an overwrite the channel's value.
    pub given: Erased,
    pub overwrite: bool,
    /// Both are set by [`Writes::resolve`].
    pub channel: u32,
    pub task: u32,
}

impl Write {
    pub(super) fn new<R: Reducer>(channel: &Channel<R>, given: Erased, overwrite: bool) -> Self {
        Self { name: channel.name.clone(), ops: ops::of::<R>(), given, overwrite, channel: 0, task: 0 }
    }

    pub(crate) fn to(index: usize, spec: &ChannelSpec, given: Erased, overwrite: bool) -> Self {
        Self { name: spec.name.clone(), ops: spec.ops, given, overwrite, channel: index as u32, task: 0 }
    }

    #[cold]
    fn misfit(&self, spec: &ChannelSpec) -> Error {
        let (declared, used) = (spec.traits.type_name, self.ops.traits().type_name);
        let why = format!("it is declared as `{declared}` but written as `{used}`");
        spec.blame(Error::new(ErrorKind::InvalidUpdate, why))
    }

    pub(crate) fn encode(&self, equal: Equal) -> Result<Json> {
        let given = self.given.as_any();
        let json = if self.overwrite {
            self.ops.encode_value(given, Bounds::WRITE, equal)
        } else {
            self.ops.encode_write(given, equal)
        };
        json.map_err(|error| error.during(format_args!("channel `{}`", self.name)))
    }
}

/// The writes of one task, in order, joined where their reducer can.
#[derive(Clone, Default)]
pub(crate) struct Writes(pub Vec<Write>);

thread_local! {
    /// An emptied list for the next update, which a node makes with no access to its driver.
    static SPARE: Cell<Vec<Write>> = const { Cell::new(Vec::new()) };
}

/// A longer list is not worth keeping.
const MAX_SPARE: usize = 8;

#[inline]
fn swap_with_spare(empty: &mut Vec<Write>) {
    // A thread that is ending has none.
    let _ = SPARE.try_with(|spare| spare.swap(Cell::from_mut(empty)));
}

impl Writes {
    #[inline]
    pub(crate) fn push(&mut self, write: Write) {
        if self.0.capacity() > 0 {
            return self.fold_in(write);
        }
        swap_with_spare(&mut self.0);
        self.0.reserve_exact(1);
        self.0.push(write);
    }

    /// Keeps the room of a list whose writes have all been taken out.
    #[inline]
    pub(crate) fn recycle(mut emptied: Vec<Write>) {
        if emptied.is_empty() && (1..=MAX_SPARE).contains(&emptied.capacity()) {
            swap_with_spare(&mut emptied);
        }
    }

    fn fold_in(&mut self, mut write: Write) {
        if write.overwrite {
            self.0.retain(|earlier| earlier.name != write.name);
        } else if let Some(earlier) = self.0.iter_mut().rfind(|earlier| earlier.name == write.name)
            && !earlier.overwrite
            && earlier.ops.data_types() == write.ops.data_types()
        {
            let Some(apart) = earlier.ops.combine(&mut earlier.given, write.given) else { return };
            write.given = apart;
        }
        self.0.push(write);
    }

    pub(crate) fn append(&mut self, later: Self) {
        later.0.into_iter().for_each(|write| self.push(write));
    }

    pub(crate) fn last_to(&self, name: &str) -> Option<&Erased> {
        self.0.iter().rfind(|write| write.name == name && !write.overwrite).map(|write| &write.given)
    }

    pub(super) fn last_to_mut(&mut self, name: &str) -> Option<&mut Erased> {
        self.0.iter_mut().rfind(|write| write.name == name && !write.overwrite).map(|write| &mut write.given)
    }

    /// Binds each write to its channel in `schema`, and to the task that made it.
    #[inline]
    pub(crate) fn resolve(&mut self, schema: &Schema, task: u32) -> Result<()> {
        for write in &mut self.0 {
            let (index, spec) = schema.require(&write.name)?;
            if spec.ops.data_types() != write.ops.data_types() {
                return Err(write.misfit(spec));
            }
            (write.ops, write.channel, write.task) = (spec.ops, index as u32, task);
        }
        Ok(())
    }

    /// Gives the list items of resolved writes that lack an id one.
    #[inline]
    pub(crate) fn identify(&mut self, schema: &Schema, next_id: &mut dyn FnMut() -> String) {
        for write in self.0.iter_mut().filter(|write| schema.channels[write.channel as usize].traits.has_ids)
        {
            write.ops.identify(&mut write.given, write.overwrite, next_id);
        }
    }

    /// The stored form, which leaves unsaved channels out.
    pub(crate) fn to_stored(&self, schema: &Schema) -> Result<Vec<StoredWrite>> {
        let mut stored = Vec::new();
        for write in &self.0 {
            let (_, spec) = schema.require(&write.name)?;
            if spec.options.saved {
                let (channel, version) = (write.name.as_ref().into(), schema.migrations.version());
                stored.push(StoredWrite {
                    channel,
                    value: write.encode(spec.equal)?,
                    overwrite: write.overwrite,
                    version,
                    wire: false,
                });
            }
        }
        Ok(stored)
    }

    pub(crate) fn from_stored(stored: &[StoredWrite], schema: &Schema) -> Result<Self> {
        let mut writes = Self::default();
        for write in stored.iter().filter(|write| !schema.has_dropped(&write.channel)) {
            let Some(write) = schema.migrations.upgrade_write(write, schema)? else { continue };
            let StoredWrite { channel, value, overwrite, wire, .. } = &*write;
            let (index, spec) = schema.require_stored(channel)?;
            let given = if *wire {
                let read = spec.wire.read(crate::codec::decode(value)?, *overwrite);
                read.map_err(|error| error.with_kind(ErrorKind::Incompatible))
            } else {
                spec.ops.decode_given(value, *overwrite)
            };
            let given = given.map_err(|error| spec.blame(error))?;
            writes.push(Write::to(index, spec, given, *overwrite));
        }
        Ok(writes)
    }
}

impl fmt::Debug for Writes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        for write in &self.0 {
            match write.encode(UNCOMPARED) {
                Ok(json) if write.overwrite => map.entry(&write.name, &format_args!("overwrite {json}")),
                Ok(json) => map.entry(&write.name, &format_args!("{json}")),
                Err(error) => map.entry(&write.name, &error),
            };
        }
        map.finish()
    }
}
