//! What the code of `#[derive(State)]` calls. Not for direct use.

use std::any::Any;
use std::marker::PhantomData;

use crate::codec::Equal;
pub use crate::state::Schema;
use crate::{Channel, ChannelSpec, List, Map, Reducer};

#[diagnostic::on_unimplemented(
    message = "this reducer needs a `List`, not `{Self}`",
    note = "`graph_core::List` clones in constant time, so a step never copies it"
)]
pub trait ListField {
    type Item;
}

impl<T: Clone> ListField for List<T> {
    type Item = T;
}

#[diagnostic::on_unimplemented(
    message = "`merge` needs a `Map`, not `{Self}`",
    note = "`graph_core::Map` clones in constant time, so a step never copies it"
)]
pub trait MapField {
    type Value;
}

impl<V: Clone> MapField for Map<V> {
    type Value = V;
}

/// Declares a field's channel, and proves that its reducer holds the field's type.
pub fn field<T, R: Reducer<Value = T>>(channel: &Channel<R>) -> ChannelSpec {
    channel.field_spec()
}

/// Gives the channel its `==`, by which it compares what it saves with what that loads as.
pub fn compared(spec: ChannelSpec, equal: Equal) -> ChannelSpec {
    ChannelSpec { equal, ..spec }
}

/// Its `equal` is the inherent one if `T` has `==`, and otherwise that of [`Uncompared`].
#[derive(Debug)]
pub struct Compare<T>(PhantomData<T>);

impl<T: PartialEq + 'static> Compare<T> {
    /// True also for values of another type.
    pub fn equal(a: &dyn Any, b: &dyn Any) -> bool {
        a.downcast_ref::<T>() == b.downcast_ref::<T>()
    }
}

pub trait Uncompared {
    fn equal(_: &dyn Any, _: &dyn Any) -> bool {
        true
    }
}

impl<T> Uncompared for Compare<T> {}
