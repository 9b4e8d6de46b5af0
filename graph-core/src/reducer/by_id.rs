use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::form::{each_item, from_json, marked, to_json};
use super::{NextId, OpLog, Reducer, TouchedParts, Traits};
use crate::codec::{ListCodec, Op};
use crate::{Data, List, ListMark, NodeError, NodeResult, Text};

/// A list whose items have ids: a write appends new ones, replaces known ones in place, and removes.
///
/// An item without an id gets one, derived from its thread, its task and its position, so it is the same
/// however often the run is stopped and resumed.
pub struct ById<T, Marker = ()>(PhantomData<fn(Marker) -> T>);

/// An item of a [`ById`] list.
///
/// To implement it for another crate's type, give a type of your own as `Marker`, here and in [`ById`].
#[diagnostic::on_unimplemented(
    message = "`by_id` needs items with ids, and `{Self}` has none",
    note = "implement `graph_core::reducer::Identified` for it"
)]
pub trait Identified<Marker = ()> {
    /// Its id, if it has one yet.
    fn id(&self) -> Option<&str>;

    /// Gives it an id. Called only when it has none.
    fn set_id(&mut self, id: String);

    /// The [kind tag](crate::Channel::kind) of lists of it.
    const KIND: Option<&'static str> = None;

    /// An item or a removal, for a client. See [`wire`](crate::wire) for the default.
    fn edit_to_json(edit: ListEdit<&Self>) -> NodeResult<Value>
    where
        Self: Data,
    {
        match edit {
            ListEdit::Put(item) => to_json(item),
            ListEdit::Remove(id) => Ok(json!({ "__remove__": id })),
            ListEdit::Clear => Ok(json!({ "__clear__": true })),
        }
    }

    /// A client's item or removal.
    fn edit_from_json(mut json: Value) -> NodeResult<ListEdit<Self>>
    where
        Self: Data,
    {
        if marked(&mut json, "__clear__").is_some_and(|mark| *mark == true) {
            return Ok(ListEdit::Clear);
        }
        match marked(&mut json, "__remove__") {
            Some(id) => from_json(id).map(ListEdit::Remove),
            None => from_json(&json).map(ListEdit::Put),
        }
    }

    /// The JSON schema of an item as a client sees it.
    fn json_schema() -> Option<Value> {
        None
    }
}

/// One change to a [`ById`] channel. These are the stored format's, so there will be no others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ListEdit<T> {
    /// Replaces the item with the same id in place, or else appends.
    Put(T),
    /// Removes the item with this id. An unknown id is an error.
    Remove(Text),
    /// Removes every item.
    Clear,
}

/// A write to a [`ById`] channel: changes, taken in order. An item, or several, convert into it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ListEdits<T>(pub Vec<ListEdit<T>>);

impl<T> ListEdits<T> {
    /// No changes yet.
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Replaces the item with the same id in place, or else appends.
    #[must_use]
    pub fn put(self, item: T) -> Self {
        self.with(ListEdit::Put(item))
    }

    /// Removes the item with this id. An unknown id is an error.
    #[must_use]
    pub fn remove(self, id: impl Into<Text>) -> Self {
        self.with(ListEdit::Remove(id.into()))
    }

    /// Removes every item.
    #[must_use]
    pub fn clear(self) -> Self {
        self.with(ListEdit::Clear)
    }

    /// The items that it puts.
    pub fn items(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.0.iter().filter_map(|edit| if let ListEdit::Put(item) = edit { Some(item) } else { None })
    }

    fn with(mut self, edit: ListEdit<T>) -> Self {
        self.0.push(edit);
        self
    }
}

impl<T> Default for ListEdits<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> FromIterator<T> for ListEdits<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().map(ListEdit::Put).collect())
    }
}

impl<T: Data + Identified<Marker>, Marker: 'static> Reducer for ById<T, Marker> {
    type Value = List<T>;
    type Write = ListEdits<T>;

    const TRAITS: Traits =
        Traits { list: Some(ListCodec::of::<T>()), has_ids: true, ..Traits::named("by_id") };
    const KIND: Option<&'static str> = T::KIND;

    fn reduce(list: &mut List<T>, edits: ListEdits<T>) -> NodeResult<()> {
        Self::reduce_logged(list, edits, &mut OpLog::new(None))
    }

    fn combine(earlier: &mut ListEdits<T>, later: ListEdits<T>) -> Option<ListEdits<T>> {
        earlier.0.extend(later.0);
        None
    }

    fn value_to_json(list: &List<T>) -> NodeResult<Value> {
        list.iter().map(|item| T::edit_to_json(ListEdit::Put(item))).collect()
    }

    fn items_to_json(
        list: &List<T>,
        since: Option<&ListMark>,
        each: &mut dyn FnMut(Value),
    ) -> NodeResult<Option<ListMark>> {
        let show = |item: &T| T::edit_to_json(ListEdit::Put(item)).map(&mut *each);
        match since.map(|mark| list.added_since(mark)) {
            None => list.iter().try_for_each(show)?,
            Some(Some(mut added)) => added.try_for_each(show)?,
            Some(None) => return Ok(None),
        }
        Ok(Some(list.mark()))
    }

    fn value_from_json(json: Value) -> NodeResult<List<T>> {
        // Through the reducer, so that no id is there twice.
        let mut list = List::new();
        Self::reduce(&mut list, Self::write_from_json(json)?).map(|()| list)
    }

    fn write_to_json(edits: &ListEdits<T>) -> NodeResult<Value> {
        let borrowed = edits.0.iter().map(|edit| match edit {
            ListEdit::Put(item) => ListEdit::Put(item),
            ListEdit::Remove(id) => ListEdit::Remove(id.clone()),
            ListEdit::Clear => ListEdit::Clear,
        });
        borrowed.map(T::edit_to_json).collect()
    }

    fn write_from_json(json: Value) -> NodeResult<ListEdits<T>> {
        each_item(json, T::edit_from_json).map(ListEdits)
    }

    fn json_schema() -> Option<Value> {
        Some(json!({ "type": "array", "items": T::json_schema().unwrap_or(json!({})) }))
    }

    fn reload(list: &mut List<T>, touched: &TouchedParts) -> NodeResult<()> {
        Ok(touched.reload_list(list)?)
    }

    fn reduce_logged(list: &mut List<T>, edits: ListEdits<T>, log: &mut OpLog) -> NodeResult<()> {
        for edit in edits.0 {
            match edit {
                ListEdit::Put(item) => {
                    let json = log.is_saving().then(|| log.encoder::<T>()(&item)).transpose()?;
                    match (list.put(item, T::id), json) {
                        (Some(index), Some(json)) => log.push(|| Ok(Op::Replace(index, json)))?,
                        (None, Some(json)) => log.push(|| Ok(Op::Append(vec![json])))?,
                        (_, None) => {}
                    }
                }
                ListEdit::Remove(id) => {
                    let unknown = || NodeError::msg(format!("cannot remove `{id}`: no item has that id"));
                    let index = list.position_of(&id, T::id).ok_or_else(unknown)?;
                    list.remove(index, T::id);
                    log.push(|| Ok(Op::Delete(index)))?;
                }
                ListEdit::Clear => {
                    *list = List::new();
                    log.replaced();
                }
            }
        }
        Ok(())
    }

    fn identify_write(edits: &mut ListEdits<T>, next_id: &mut NextId<'_>) {
        for edit in &mut edits.0 {
            if let ListEdit::Put(item) = edit {
                identify(item, next_id);
            }
        }
    }

    fn identify_value(list: &mut List<T>, next_id: &mut NextId<'_>) {
        if list.iter().any(|item| item.id().is_none()) {
            let mut items = list.to_vec();
            items.iter_mut().for_each(|item| identify(item, next_id));
            *list = items.into();
        }
    }

    fn item_ids(list: &List<T>) -> Vec<&str> {
        list.iter().map(|item| item.id().unwrap_or_default()).collect()
    }
}

fn identify<Marker>(item: &mut impl Identified<Marker>, next_id: &mut NextId<'_>) {
    if item.id().is_none() {
        item.set_id((next_id.0)());
    }
}
