//! How writes to a channel become its value.
//!
//! | Reducer | `#[reducer(..)]` | Value | A write |
//! | --- | --- | --- | --- |
//! | [`Last`] | (none) | `T` | replaces it; two tasks writing in one step is an error |
//! | [`KeepLast`] | `keep_last` | `T` | replaces it; the last task wins |
//! | [`Ephemeral`] | `ephemeral` | `T` | as `Last`, for one step; then it is back to its default |
//! | [`Append`] | `append` | [`List<T>`](crate::List) | adds items |
//! | [`Sum`] | `sum` | a number | adds to it |
//! | [`Merge`] | `merge` | [`Map<V>`](crate::Map) | puts and removes keys |
//! | [`ById`] | `by_id` | [`List<T>`](crate::List) | appends, replaces and removes by id |
//! | [`Remember`] | `with = Remember` | [`Remembered`] | is what a nested graph changed of its state |
//! | your own | `with = Type` | any | see [`Reducer`] |

mod append;
mod by_id;
pub(crate) mod form;
mod log;
mod merge;
pub(crate) mod remember;
mod replace;
mod sum;
mod touched;
mod traits;

use serde_json::Value;

pub use self::append::Append;
pub use self::by_id::{ById, Identified, ListEdit, ListEdits};
pub use self::form::WireForm;
pub(crate) use self::form::{ReducerForm, WireOps, marked};
pub(crate) use self::log::OpLog;
pub use self::merge::{MapEdit, MapEdits, Merge};
pub use self::remember::{Recollection, Remember, Remembered};
pub use self::replace::{Ephemeral, KeepLast, Last};
pub use self::sum::{Number, Sum};
pub(crate) use self::touched::TouchedParts;
pub(crate) use self::traits::{NextId, Traits};
use crate::{Data, ListMark, NodeResult, codec};

/// A rule for folding writes into a channel's value. A step's writes arrive in task order.
///
/// Checkpoints store what a reducer did, not what it was given, so changing one never changes the past.
/// For a reducer of your own that is its whole value, once for each step that writes it.
///
/// ```
/// use graph_core::{NodeResult, Reducer, State};
///
/// struct Highest;
///
/// impl Reducer for Highest {
///     type Value = u32;
///     type Write = u32;
///
///     fn reduce(value: &mut u32, write: u32) -> NodeResult<()> {
///         *value = write.max(*value);
///         Ok(())
///     }
/// }
///
/// #[derive(Clone, Default, State)]
/// struct Auction {
///     #[reducer(with = Highest)]
///     bid: u32,
/// }
/// ```
pub trait Reducer: 'static {
    /// What the channel holds.
    type Value: Data;
    /// What a node writes to it.
    type Write: Data;

    /// Folds one write into the value. An error fails the step as an invalid update.
    fn reduce(value: &mut Self::Value, write: Self::Write) -> NodeResult<()>;

    /// Joins two writes of one task into `earlier`, or gives `later` back to be applied after it.
    fn combine(earlier: &mut Self::Write, later: Self::Write) -> Option<Self::Write> {
        let _ = earlier;
        Some(later)
    }

    /// The [kind tag](crate::Channel::kind) of its channels that declare none.
    const KIND: Option<&'static str> = None;

    /// The value, for a client. This and the next four are the [`WireForm`] of its channels
    /// that declare none, and use the serde forms by default.
    fn value_to_json(value: &Self::Value) -> NodeResult<Value> {
        form::to_json(value)
    }

    /// The value that a client overwrites a channel with.
    fn value_from_json(json: Value) -> NodeResult<Self::Value> {
        form::from_json(&json)
    }

    /// A task's write, for a client.
    fn write_to_json(write: &Self::Write) -> NodeResult<Value> {
        form::to_json(write)
    }

    /// A client's write.
    fn write_from_json(json: Value) -> NodeResult<Self::Write> {
        form::from_json(&json)
    }

    /// The JSON schema of the value as a client sees it.
    fn json_schema() -> Option<Value> {
        None
    }

    #[doc(hidden)]
    const TRAITS: Traits = Traits::CUSTOM;

    #[doc(hidden)]
    fn items_to_json(
        _: &Self::Value,
        _: Option<&ListMark>,
        _: &mut dyn FnMut(Value),
    ) -> NodeResult<Option<ListMark>> {
        Ok(None)
    }

    #[doc(hidden)]
    fn reduce_logged(value: &mut Self::Value, write: Self::Write, log: &mut OpLog) -> NodeResult<()> {
        log.replaced();
        Self::reduce(value, write)
    }

    #[doc(hidden)]
    fn reload(value: &mut Self::Value, _: &TouchedParts) -> NodeResult<()> {
        *value = codec::reloaded(&*value)?;
        Ok(())
    }

    #[doc(hidden)]
    fn identify_write(_: &mut Self::Write, _: &mut NextId<'_>) {}

    #[doc(hidden)]
    fn identify_value(_: &mut Self::Value, _: &mut NextId<'_>) {}

    #[doc(hidden)]
    fn item_ids(_: &Self::Value) -> Vec<&str> {
        Vec::new()
    }
}
