use std::any::TypeId;
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::codec;
use crate::codec::{Json, StoredWrite};
use crate::erased::{Erased, cast};
use crate::state::{Schema, Writes};
use crate::{Data, Error, ErrorKind, Result, State, Update};

/// The type of payload that a node takes, and its way into a checkpoint and back.
#[derive(Clone)]
pub(crate) struct PayloadCodec {
    pub type_id: TypeId,
    pub type_name: &'static str,
    encode: Arc<Encode>,
    decode: Arc<Decode>,
    read: Arc<Read>,
}

type Encode = dyn Fn(&Erased) -> Result<Json> + Send + Sync;
type Decode = dyn Fn(&RawValue) -> Result<Erased> + Send + Sync;
type Read = dyn Fn(Value) -> Result<Erased> + Send + Sync;

impl PayloadCodec {
    pub(crate) fn of<P: Data>() -> Self {
        Self::new::<P>(
            Arc::new(|payload| codec::encode(cast::<P>(payload.as_any())?)),
            Arc::new(|json| codec::load::<P>(json).map(Erased::new)),
            Arc::new(|json| Ok(Erased::new(crate::reducer::form::from_json::<P>(&json)?))),
        )
    }

    /// For a payload that is a graph's input.
    pub(crate) fn of_input<S: State>(schema: &Arc<Schema>) -> Self {
        let (to_encode, to_decode, to_read) = (schema.clone(), schema.clone(), schema.clone());
        Self::new::<S::Update>(
            Arc::new(move |payload| {
                let input: Update<S> = cast::<S::Update>(payload.as_any())?.clone().into();
                serde_json::value::to_raw_value(&input.writes.to_stored(&to_encode)?)
                    .map_err(|error| Error::new(ErrorKind::Encode, error.to_string()))
            }),
            Arc::new(move |json| {
                // An import leaves a send in the form that a client gives.
                let writes = if json.get().starts_with('{') {
                    to_decode.writes_from_json(codec::decode(json)?)?
                } else {
                    Writes::from_stored(&codec::decode::<Vec<StoredWrite>>(json)?, &to_decode)?
                };
                Ok(Erased::new(S::Update::from(Update::from(writes))))
            }),
            Arc::new(move |json| {
                Ok(Erased::new(S::Update::from(Update::from(to_read.writes_from_json(json)?))))
            }),
        )
    }

    fn new<P: 'static>(encode: Arc<Encode>, decode: Arc<Decode>, read: Arc<Read>) -> Self {
        Self { type_id: TypeId::of::<P>(), type_name: std::any::type_name::<P>(), encode, decode, read }
    }

    pub(crate) fn encode(&self, payload: &Erased) -> Result<Json> {
        (self.encode)(payload)
    }

    /// A client's payload.
    pub(crate) fn read(&self, json: Value) -> Result<Erased> {
        (self.read)(json)
    }

    pub(crate) fn decode(&self, json: &RawValue) -> Result<Erased> {
        (self.decode)(json)
    }
}
