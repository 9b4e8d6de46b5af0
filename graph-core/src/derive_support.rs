//! What the code of `#[derive(State)]` calls. Not for direct use.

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
