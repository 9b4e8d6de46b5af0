use std::marker::PhantomData;

use super::{OpLog, Reducer};
use crate::record::{ListCodec, Op};
use crate::{Data, List, NodeResult, codec};

/// A write adds its items to the end of a list.
pub struct Append<T>(PhantomData<fn() -> T>);

impl<T: Data> Reducer for Append<T> {
    type Value = List<T>;
    type Write = Vec<T>;

    const NAME: &'static str = "append";
    const LIST: Option<ListCodec> = Some(ListCodec::of::<T>());

    fn reduce(list: &mut List<T>, items: Vec<T>) -> NodeResult<()> {
        list.extend(items);
        Ok(())
    }

    fn combine(earlier: &mut Vec<T>, later: Vec<T>) -> Option<Vec<T>> {
        earlier.extend(later);
        None
    }

    fn reduce_logged(list: &mut List<T>, items: Vec<T>, log: &mut OpLog) -> NodeResult<()> {
        if !items.is_empty() {
            log.push(|| Ok(Op::Append(items.iter().map(codec::encode).collect::<Result<_, _>>()?)))?;
        }
        Self::reduce(list, items)
    }
}
