//! Where a run goes next.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use crate::erased::Erased;
use crate::{NodeError, NodeResult, Text};

/// Where every run enters the graph.
pub const START: &str = "__start__";

/// Ends one path through the graph. Other paths go on.
pub const END: &str = "__end__";

/// The name of a node together with the type of payload that it takes.
///
/// ```
/// # use graph_core::Target;
/// const FETCH: Target<String> = Target::new("fetch");
/// let fan_out: Vec<_> = ["a", "b"].map(|page| FETCH.send(page.to_owned())).into();
/// ```
pub struct Target<P> {
    pub(crate) name: Cow<'static, str>,
    payload: PhantomData<fn(P)>,
}

impl<P> Target<P> {
    /// A target with a fixed name.
    pub const fn new(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), payload: PhantomData }
    }

    /// A target whose name is known only at run time.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Cow::Owned(name.into()), payload: PhantomData }
    }

    /// The node's name, for edges and for a branch's list of targets.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl<P: Clone + Send + Sync + 'static> Target<P> {
    /// A task of its own for the node in the next step, with this payload: LangGraph's `Send`.
    pub fn send(&self, payload: P) -> Goto {
        Goto { node: self.name.clone(), payload: Some(Erased::new(payload)) }
    }
}

impl<P> AsRef<str> for Target<P> {
    fn as_ref(&self) -> &str {
        self.name()
    }
}

impl<P> Clone for Target<P> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), payload: PhantomData }
    }
}

impl<P> fmt::Debug for Target<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Target").field(&self.name).finish()
    }
}

/// One destination: a node's name, which converts into it, or what [`Target::send`] gives.
///
/// A node that is named several times in a step runs once. Each send runs.
#[derive(Clone)]
pub struct Goto {
    pub(crate) node: Cow<'static, str>,
    pub(crate) payload: Option<Erased>,
}

impl From<&'static str> for Goto {
    #[inline]
    fn from(node: &'static str) -> Self {
        Self { node: node.into(), payload: None }
    }
}

impl From<String> for Goto {
    fn from(node: String) -> Self {
        Self { node: node.into(), payload: None }
    }
}

impl From<Text> for Goto {
    fn from(node: Text) -> Self {
        String::from(node).into()
    }
}

impl fmt::Debug for Goto {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.node, if self.payload.is_some() { "(..)" } else { "" })
    }
}

/// Any number of destinations: a name or a send, or a `Vec`, array or `Option` of them. Implement it for an enum
/// of your own to route by that.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say where to go",
    note = "give a node's name, `target.send(payload)`, or a `Vec`, array or `Option` of those"
)]
pub trait Route {
    /// Adds its destinations to the list.
    fn add_to(self, destinations: &mut Vec<Goto>);

    /// Lets a `Vec<Goto>` be taken over and not copied.
    #[doc(hidden)]
    fn add_all(routes: Vec<Self>, destinations: &mut Vec<Goto>)
    where
        Self: Sized,
    {
        destinations.reserve(routes.len());
        routes.into_iter().for_each(|route| route.add_to(destinations));
    }
}

macro_rules! routes {
    (one: $($one:ty),*; many: $([$($generics:tt)*] $many:ty),*) => {
        $(impl Route for $one {
            #[inline]
            fn add_to(self, destinations: &mut Vec<Goto>) {
                destinations.push(self.into());
            }

            fn add_all(routes: Vec<Self>, destinations: &mut Vec<Goto>) {
                let routes = routes.into_iter().map(Goto::from);
                if destinations.is_empty() { *destinations = routes.collect() } else { destinations.extend(routes) }
            }
        })*
        $(impl<R: Route, $($generics)*> Route for $many {
            fn add_to(self, destinations: &mut Vec<Goto>) {
                let routes = self.into_iter();
                destinations.reserve(routes.len());
                routes.for_each(|route| route.add_to(destinations));
            }
        })*
    };
}

routes!(one: &'static str, String, Text, Goto; many: [] Option<R>, [const N: usize] [R; N]);

impl<R: Route> Route for Vec<R> {
    fn add_to(self, destinations: &mut Vec<Goto>) {
        R::add_all(self, destinations);
    }
}

/// What a branch returns: a [`Route`], or a `Result` of one. No other type can implement it.
#[diagnostic::on_unimplemented(
    message = "a branch cannot return `{Self}`",
    note = "return a node's name, `target.send(payload)`, a `Vec`, array or `Option` of those, or a `Result` of one"
)]
pub trait BranchOutput {
    #[doc(hidden)]
    fn try_add_to(self, destinations: &mut Vec<Goto>, _: Seal) -> NodeResult<()>;
}

/// Other crates cannot name it, so they can neither write nor call a method that takes it.
#[derive(Debug)]
pub struct Seal;

#[diagnostic::do_not_recommend]
impl<R: Route> BranchOutput for R {
    #[inline]
    fn try_add_to(self, destinations: &mut Vec<Goto>, _: Seal) -> NodeResult<()> {
        self.add_to(destinations);
        Ok(())
    }
}

impl<R: Route, E: Into<NodeError>> BranchOutput for Result<R, E> {
    fn try_add_to(self, destinations: &mut Vec<Goto>, _: Seal) -> NodeResult<()> {
        self.map(|route| route.add_to(destinations)).map_err(Into::into)
    }
}
