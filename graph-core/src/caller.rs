//! Who asked for a run.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A user of a server. Nodes and tools get it from [`Context::caller`](crate::Context::caller).
///
/// A server saves it with each run until that has ended, so put no token in it. Outside a server, give one to
/// [`Run::provide`](crate::Run::provide).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Caller {
    /// Callers with the same id own the same threads and items.
    pub id: String,
    /// Whether it reaches what all users own.
    #[serde(default)]
    pub is_admin: bool,
    /// For your own checks.
    #[serde(default)]
    pub roles: Vec<String>,
    /// Whatever else nodes should know, such as a name or a team.
    #[serde(default)]
    pub details: Map<String, Value>,
}

impl Caller {
    /// An ordinary user.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), is_admin: false, roles: Vec::new(), details: Map::new() }
    }

    /// Makes it an administrator.
    #[must_use]
    pub fn admin(self) -> Self {
        Self { is_admin: true, ..self }
    }

    /// Adds a role.
    #[must_use]
    pub fn with_role(mut self, role: impl Into<String>) -> Self {
        self.roles.push(role.into());
        self
    }

    /// Adds a detail.
    #[must_use]
    pub fn with_detail(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.details.insert(name.into(), value.into());
        self
    }

    /// Whether it has this role.
    pub fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|own| own == role)
    }
}
