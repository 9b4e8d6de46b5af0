use std::marker::PhantomData;

use serde_json::{Value, json};

use super::form::{each_item, from_json, to_json};
use super::{OpLog, Reducer, TouchedParts, Traits};
use crate::codec::{ListCodec, Op};
use crate::{Data, List, ListMark, NodeResult};

/// A write adds its items to the end of a list.
pub struct Append<T>(PhantomData<fn() -> T>);

impl<T: Data> Reducer for Append<T> {
    type Value = List<T>;
    type Write = Vec<T>;

    const TRAITS: Traits = Traits { list: Some(ListCodec::of::<T>()), ..Traits::named("append") };

    fn reduce(list: &mut List<T>, items: Vec<T>) -> NodeResult<()> {
        list.extend(items);
        Ok(())
    }

    fn combine(earlier: &mut Vec<T>, later: Vec<T>) -> Option<Vec<T>> {
        earlier.extend(later);
        None
    }

    fn items_to_json(
        list: &List<T>,
        since: Option<&ListMark>,
        each: &mut dyn FnMut(Value),
    ) -> NodeResult<Option<ListMark>> {
        if since.is_some() {
            return Ok(None);
        }
        for item in list.iter() {
            each(to_json(item)?);
        }
        Ok(Some(list.mark()))
    }

    fn write_from_json(json: Value) -> NodeResult<Vec<T>> {
        // An item may itself be a list.
        each_item(json.clone(), |item| from_json(&item))
            .or_else(|why| from_json(&json).map(|only| vec![only]).map_err(|_| why))
    }

    fn json_schema() -> Option<Value> {
        Some(json!({ "type": "array" }))
    }

    fn reload(list: &mut List<T>, touched: &TouchedParts) -> NodeResult<()> {
        Ok(touched.reload_list(list)?)
    }

    fn reduce_logged(list: &mut List<T>, items: Vec<T>, log: &mut OpLog) -> NodeResult<()> {
        if !items.is_empty() {
            let encode = log.encoder::<T>();
            log.push(|| Ok(Op::Append(items.iter().map(encode).collect::<Result<_, _>>()?)))?;
        }
        Self::reduce(list, items)
    }
}
