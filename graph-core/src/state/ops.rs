//! A reducer with its types erased.

use std::any::{Any, TypeId};
use std::marker::PhantomData;

use serde_json::value::RawValue;

use crate::codec;
use crate::codec::{Bounds, Equal, Json, StoredValue};
use crate::erased::{Erased, cast, cast_mut};
use crate::reducer::{NextId, OpLog, TouchedParts, Traits};
use crate::{Reducer, Result};

pub(crate) trait ChannelOps: Send + Sync {
    fn traits(&self) -> Traits;
    fn reducer_type(&self) -> TypeId;
    /// Equal for two channels that can take each other's values and writes.
    fn data_types(&self) -> TypeId;

    fn reduce(&self, slot: &mut dyn Any, write: Erased, log: &mut OpLog) -> Result<()>;
    fn combine(&self, earlier: &mut Erased, later: Erased) -> Option<Erased>;
    /// Fills in the missing ids of a write, or of an overwrite's value.
    fn identify(&self, given: &mut Erased, overwrite: bool, next_id: &mut dyn FnMut() -> String);

    /// The id of each item, if it is a list with ids.
    fn ids<'a>(&self, slot: &'a dyn Any) -> Vec<&'a str>;
    fn get(&self, slot: &dyn Any) -> Result<Erased>;
    fn set(&self, slot: &mut dyn Any, value: Erased) -> Result<()>;
    fn reload(&self, slot: &mut dyn Any, touched: &TouchedParts) -> Result<()>;

    fn least_size(&self, slot: &dyn Any) -> Result<usize>;
    fn encode_value(&self, slot: &dyn Any, bounds: Bounds, equal: Equal) -> Result<Json>;
    fn encode_write(&self, write: &dyn Any, equal: Equal) -> Result<Json>;
    fn decode_value(&self, stored: StoredValue) -> Result<Erased>;
    fn decode_write(&self, json: &RawValue) -> Result<Erased>;
}

pub(crate) fn of<R: Reducer>() -> &'static dyn ChannelOps {
    &Ops::<R>(PhantomData)
}

impl dyn ChannelOps {
    /// Decodes what a write gave: a whole value if it overwrites, or else something for the reducer.
    pub(crate) fn decode_given(&self, json: &Json, overwrite: bool) -> Result<Erased> {
        if overwrite { self.decode_value(StoredValue::Whole(json.clone())) } else { self.decode_write(json) }
    }
}

struct Ops<R>(PhantomData<fn() -> R>);

impl<R: Reducer> ChannelOps for Ops<R> {
    fn traits(&self) -> Traits {
        Traits { type_name: std::any::type_name::<R>(), ..R::TRAITS }
    }

    fn reducer_type(&self) -> TypeId {
        TypeId::of::<R>()
    }

    fn data_types(&self) -> TypeId {
        TypeId::of::<(R::Value, R::Write)>()
    }

    fn reduce(&self, slot: &mut dyn Any, write: Erased, log: &mut OpLog) -> Result<()> {
        Ok(R::reduce_logged(cast_mut(slot)?, write.take()?, log)?)
    }

    fn combine(&self, earlier: &mut Erased, later: Erased) -> Option<Erased> {
        match earlier.as_any_mut().downcast_mut() {
            Some(earlier) if later.as_any().is::<R::Write>() => {
                R::combine(earlier, later.take().ok()?).map(Erased::new)
            }
            _ => Some(later),
        }
    }

    fn identify(&self, given: &mut Erased, overwrite: bool, next_id: &mut dyn FnMut() -> String) {
        let (given, next_id) = (given.as_any_mut(), &mut NextId(next_id));
        if overwrite {
            given.downcast_mut().into_iter().for_each(|value| R::identify_value(value, next_id));
        } else {
            given.downcast_mut().into_iter().for_each(|write| R::identify_write(write, next_id));
        }
    }

    fn ids<'a>(&self, slot: &'a dyn Any) -> Vec<&'a str> {
        slot.downcast_ref().map(R::item_ids).unwrap_or_default()
    }

    fn get(&self, slot: &dyn Any) -> Result<Erased> {
        cast::<R::Value>(slot).cloned().map(Erased::new)
    }

    fn set(&self, slot: &mut dyn Any, value: Erased) -> Result<()> {
        *cast_mut::<R::Value>(slot)? = value.take()?;
        Ok(())
    }

    fn reload(&self, slot: &mut dyn Any, touched: &TouchedParts) -> Result<()> {
        Ok(R::reload(cast_mut(slot)?, touched)?)
    }

    fn least_size(&self, slot: &dyn Any) -> Result<usize> {
        cast::<R::Value>(slot).map(codec::least_size)
    }

    fn encode_value(&self, slot: &dyn Any, bounds: Bounds, equal: Equal) -> Result<Json> {
        codec::encode_compared(cast::<R::Value>(slot)?, bounds, equal)
    }

    fn encode_write(&self, write: &dyn Any, equal: Equal) -> Result<Json> {
        codec::encode_compared(cast::<R::Write>(write)?, Bounds::WRITE, equal)
    }

    fn decode_value(&self, stored: StoredValue) -> Result<Erased> {
        match (stored, R::TRAITS.list) {
            (StoredValue::List(items), Some(list)) => (list.collect)(items),
            (StoredValue::Whole(json), _) => codec::load::<R::Value>(&json).map(Erased::new),
            (parts, _) => codec::load::<R::Value>(&parts.to_json()?).map(Erased::new),
        }
    }

    fn decode_write(&self, json: &RawValue) -> Result<Erased> {
        codec::load::<R::Write>(json).map(Erased::new)
    }
}
