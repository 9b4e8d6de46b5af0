use std::marker::PhantomData;

use super::{Reducer, Traits};
use crate::{Data, NodeResult};

macro_rules! replacing_reducer {
    ($(#[$doc:meta])* $name:ident, $tag:literal, one_writer: $one_writer:literal, ephemeral: $ephemeral:literal) => {
        $(#[$doc])*
        pub struct $name<T>(PhantomData<fn() -> T>);

        impl<T: Data> Reducer for $name<T> {
            type Value = T;
            type Write = T;

            const TRAITS: Traits =
                Traits { replaces: true, one_writer: $one_writer, ephemeral: $ephemeral, ..Traits::named($tag) };

            fn reduce(value: &mut T, write: T) -> NodeResult<()> {
                *value = write;
                Ok(())
            }

            fn combine(earlier: &mut T, later: T) -> Option<T> {
                *earlier = later;
                None
            }
        }
    };
}

replacing_reducer! {
    /// A write replaces the value. Two tasks writing in one step is an error that names both.
    Last, "last", one_writer: true, ephemeral: false
}
replacing_reducer! {
    /// A write replaces the value. Of several in one step, the last in task order wins.
    KeepLast, "keep_last", one_writer: false, ephemeral: false
}
replacing_reducer! {
    /// As [`Last`], but only the next step sees the value: a step that does not write it resets it.
    Ephemeral, "ephemeral", one_writer: true, ephemeral: true
}
