use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde_json::Value;

use super::ops::{self, ChannelOps};
use crate::Reducer;
use crate::codec::{Equal, UNCOMPARED};
use crate::erased::Erased;
use crate::reducer::{ReducerForm, Traits, WireForm, WireOps, form};

/// A typed key to a channel: its name, its [`Reducer`] and where it is visible.
///
/// ```
/// use graph_core::reducer::{Append, Sum};
/// use graph_core::{Channel, Text};
///
/// const NOTES: Channel<Append<Text>> = Channel::new("notes");
/// const CALLS: Channel<Sum<u32>> = Channel::new("calls").private();
/// ```
pub struct Channel<R> {
    pub(crate) name: Cow<'static, str>,
    options: Options,
    wire: Option<&'static dyn WireOps>,
    schema: Option<fn() -> Value>,
    reducer: PhantomData<fn() -> R>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Options {
    pub input: bool,
    pub output: bool,
    /// Whatever `input` and `output` say, a parent graph can give it a value, and take its writes.
    pub from_parent: bool,
    pub to_parent: bool,
    pub saved: bool,
    pub cache: bool,
    pub stamped: bool,
    pub kind: Option<&'static str>,
}

impl<R> Channel<R> {
    /// A key with a fixed name.
    pub const fn new(name: &'static str) -> Self {
        Self::with_name(Cow::Borrowed(name))
    }

    /// A key whose name is known only at run time.
    pub fn named(name: impl Into<String>) -> Self {
        Self::with_name(Cow::Owned(name.into()))
    }

    const fn with_name(name: Cow<'static, str>) -> Self {
        let options = Options {
            input: true,
            output: true,
            from_parent: false,
            to_parent: false,
            saved: true,
            cache: false,
            stamped: false,
            kind: None,
        };
        Self { name, options, wire: None, schema: None, reducer: PhantomData }
    }

    /// Leaves the channel out of the input: a run's input may not write it, and as a subgraph's channel it
    /// does not take its parent's value.
    #[must_use]
    pub const fn no_input(mut self) -> Self {
        self.options.input = false;
        self
    }

    /// Leaves the channel out of the output: a run's outcome has its default, its JSON form omits it, and as
    /// a subgraph's channel it writes nothing to its parent. Checkpoints still hold it.
    #[must_use]
    pub const fn no_output(mut self) -> Self {
        self.options.output = false;
        self
    }

    /// Leaves the channel out of both the input and the output.
    #[must_use]
    pub const fn private(self) -> Self {
        self.no_input().no_output()
    }

    /// Keeps the channel out of checkpoints, so each run starts with its default.
    #[must_use]
    pub const fn unsaved(mut self) -> Self {
        self.options.saved = false;
        self
    }

    /// Makes it a private, unsaved channel for what can be worked out again from the others, such as a running total.
    /// A run starts with its default, or with what an earlier run of the thread left in it, so a node must check that
    /// the value still fits.
    #[must_use]
    pub const fn cache(mut self) -> Self {
        self.options.cache = true;
        self.private().unsaved()
    }

    /// Makes it a private channel whose value comes from outside the graph, through [`Stamps`](crate::Stamps), and
    /// not from a node. A replay takes its recorded values as given.
    #[must_use]
    pub const fn stamped(mut self) -> Self {
        self.options.stamped = true;
        self.private()
    }

    /// Stores a tag, such as `messages/1`, by which tools without the graph's code can tell what it holds.
    /// The default is its reducer's [`KIND`](Reducer::KIND).
    #[must_use]
    pub const fn kind(mut self, tag: &'static str) -> Self {
        self.options.kind = Some(tag);
        self
    }

    /// Declares the JSON schema of its value as clients see it, for [`Schemas`](crate::wire::Schemas).
    #[must_use]
    pub const fn schema(mut self, schema: fn() -> Value) -> Self {
        self.schema = Some(schema);
        self
    }

    /// The channel's name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl<R: Reducer> Channel<R> {
    /// Gives it a JSON form for clients other than its reducer's.
    #[must_use]
    pub const fn wire<W: WireForm<R>>(mut self) -> Self {
        self.wire = Some(form::ops::<R, W>());
        self
    }

    /// For the derive, whose first values come from the struct.
    pub(crate) fn field_spec(&self) -> ChannelSpec {
        let ops = ops::of::<R>();
        ChannelSpec {
            name: self.name.clone(),
            ops,
            traits: ops.traits(),
            options: Options { kind: self.options.kind.or(R::KIND), ..self.options },
            wire: self.wire.unwrap_or(form::ops::<R, ReducerForm>()),
            schema: self.schema,
            first_value: None,
            equal: UNCOMPARED,
        }
    }
}

impl<R> Clone for Channel<R> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), ..*self }
    }
}

impl<R> fmt::Debug for Channel<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channel").field(&self.name).finish()
    }
}

/// The declaration of a channel of any type, for lists of them. A `&Channel` converts into it.
#[derive(Clone)]
pub struct ChannelSpec {
    pub(crate) name: Cow<'static, str>,
    pub(crate) ops: &'static dyn ChannelOps,
    pub(crate) traits: Traits,
    pub(crate) options: Options,
    pub(crate) wire: &'static dyn WireOps,
    pub(crate) schema: Option<fn() -> Value>,
    pub(crate) first_value: Option<fn() -> Erased>,
    /// The `==` of its values, its writes and its items.
    pub(crate) equal: Equal,
}

impl<R: Reducer<Value: Default>> Channel<R> {
    /// Its declaration, for a list of channels of several types.
    pub fn spec(&self) -> ChannelSpec {
        self.into()
    }
}

impl<R: Reducer<Value: Default>> From<&Channel<R>> for ChannelSpec {
    fn from(channel: &Channel<R>) -> Self {
        Self { first_value: Some(|| Erased::new(R::Value::default())), ..channel.field_spec() }
    }
}

impl ChannelSpec {
    /// The channel's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The declaration for a nested graph that is to [share](crate::Sharing) the channel with its parent, even if it
    /// is private. It stays as hidden from clients as it was.
    #[must_use]
    pub fn shared_with_parent(mut self) -> Self {
        (self.options.from_parent, self.options.to_parent) = (true, true);
        self
    }

    /// The declaration for a nested graph that is to [start with](crate::Sharing::read) its parent's value, even if
    /// the channel is private.
    #[must_use]
    pub fn read_from_parent(mut self) -> Self {
        self.options.from_parent = true;
        self
    }

    pub(crate) fn can_take_from_parent(&self) -> bool {
        self.options.input || self.options.from_parent
    }

    pub(crate) fn can_give_to_parent(&self) -> bool {
        self.options.output || self.options.to_parent
    }
}

impl fmt::Debug for ChannelSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.traits.type_name)
    }
}
