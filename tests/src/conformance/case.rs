//! The format of a case, as `tests/conformance/engine/README.md` gives it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

/// A graph, and what to do with one thread of it.
#[derive(Deserialize)]
pub struct Case {
    /// Its name, which starts with the rule that it shows.
    pub name: String,
    pub(super) graph: GraphSpec,
    pub(super) script: Vec<Action>,
    pub(super) saver: Option<bool>,
    /// What LangGraph did, one value for each action. The runner is not given this.
    #[serde(default)]
    pub expected: Vec<Value>,
}

#[derive(Deserialize)]
pub(super) struct GraphSpec {
    pub channels: BTreeMap<String, Kind>,
    pub nodes: Vec<NodeSpec>,
    pub edges: Vec<(Sources, String)>,
    #[serde(default)]
    pub branches: Vec<BranchSpec>,
    #[serde(default)]
    pub interrupt_before: Vec<String>,
    #[serde(default)]
    pub interrupt_after: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Last,
    Ephemeral,
    KeepLast,
    Append,
    Sum,
    Merge,
    Messages,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Sources {
    One(String),
    Join(Vec<String>),
}

#[derive(Deserialize)]
pub(super) struct NodeSpec {
    pub name: String,
    #[serde(default)]
    pub ops: Vec<GuardedOp>,
    pub graph: Option<GraphSpec>,
    pub retry: Option<u32>,
    #[serde(default)]
    pub defer: bool,
}

#[derive(Clone, Deserialize)]
pub(super) struct BranchSpec {
    pub from: String,
    pub when: Option<Condition>,
    pub then: Vec<TargetSpec>,
    #[serde(default, rename = "else")]
    pub otherwise: Vec<TargetSpec>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub(super) enum TargetSpec {
    Name(String),
    Send { send: String, arg: Value, each: Option<Value> },
}

pub(super) type Condition = (Value, String, Value);

#[derive(Clone, Deserialize)]
pub(super) struct GuardedOp {
    pub when: Option<Condition>,
    #[serde(flatten)]
    pub op: Op,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(super) enum Op {
    Write {
        to: String,
        value: Value,
        #[serde(default)]
        overwrite: bool,
    },
    Goto {
        to: Vec<TargetSpec>,
        #[serde(default)]
        parent: bool,
    },
    Interrupt {
        value: Value,
    },
    Fail {
        times: u32,
    },
    Sleep {
        ms: u64,
    },
}

#[derive(Deserialize)]
pub(super) struct Action {
    #[serde(rename = "do")]
    pub verb: Verb,
    #[serde(default, alias = "values")]
    pub input: Map<String, Value>,
    #[serde(default)]
    pub value: Value,
    pub answers: Option<Vec<(Value, Value)>>,
    #[serde(rename = "as")]
    pub as_node: Option<String>,
    pub at: Option<usize>,
    pub limit: Option<u64>,
    #[serde(default)]
    pub stream: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verb {
    Invoke,
    Resume,
    Continue,
    Update,
    State,
    History,
    Reopen,
}
