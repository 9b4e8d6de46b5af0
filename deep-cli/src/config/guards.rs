//! The settings that restrict the agent. Consent to a shell or a server is given with these in place, so it lapses
//! when one is removed or changed. Each is described so that adding another guard leaves it the same.

use serde_json::Value;

use super::Settings;
use crate::trust::Item;

/// The middleware that restricts nothing.
const NO_GUARDS: [&str; 5] = ["todos", "skills", "summarization", "patch_tool_calls", "memory"];

impl Settings {
    pub(super) fn guards(&self) -> Vec<Item> {
        let table = &self.table;
        let mut guards = approval_rules(&table["interrupt_on"]);
        guards.extend(permissions(items(&table["permissions"])));
        let mut add = |name: &str, value: &Value| guards.push(Item::new(format!("{name:?}"), value));
        for key in ["pii", "excluded_tools", "end_run_on"] {
            items(&table[key]).iter().for_each(|item| add(key, item));
        }
        for key in ["limits", "budget"] {
            entries(&table[key]).for_each(|(name, value)| add(&format!("{key}.{name}"), value));
        }
        for (name, profile) in entries(&table["profiles"]) {
            let key = format!("profiles.{name}.excluded_tools");
            items(&profile["excluded_tools"]).iter().for_each(|tool| add(&key, tool));
        }
        for (table, key) in [("backend", "type"), ("backend", "hide"), ("files", "tools")] {
            self.table[table].get(key).into_iter().for_each(|value| add(&format!("{table}.{key}"), value));
        }
        // As a whole, since another model or policy can let more through.
        table.get("auto_approval").into_iter().for_each(|settings| add("auto_approval", settings));
        // Without it, the threads of all users would have the same files.
        if table.get("users").is_some() {
            add("users", &table["backend"]["shared"]);
        }
        // These loosen a guard by being there, so it is their absence that is recorded.
        if table["allow_unguarded_execute"] != true {
            add("allow_unguarded_execute", &Value::Null);
        }
        add("limits.repeated_turns", &table["limits"]["repeated_turns"]);
        // Another root or route gives a file a path that no permission names.
        add("backend.root", &table["backend"]["root"]);
        add("routes", &table["routes"]);
        let lists = entries(&table["profiles"]).map(|(_, profile)| profile).chain([table]);
        let excluded = lists.flat_map(|settings| items(&settings["excluded_middleware"]));
        let excluded_guards = excluded.filter(|name| !NO_GUARDS.iter().any(|harmless| **name == *harmless));
        add("excluded_middleware", &excluded_guards.cloned().collect::<Value>());
        let own = items(&table["subagents"]).iter().flat_map(|agent| {
            let keys = ["permissions", "interrupt_on", "limits", "budget", "tools"];
            keys.into_iter().filter_map(|key| Some((&agent["name"], key, agent.get(key)?)))
        });
        guards.push(Item::new("the sub-agents' own rules, limits and tools".into(), own.collect::<Vec<_>>()));
        guards
    }
}

/// A narrower entry wins over a pattern, so a pattern's guard includes the entries that could weaken it.
fn approval_rules(rules: &Value) -> Vec<Item> {
    let weaker: std::collections::BTreeMap<_, _> =
        entries(rules).filter(|(_, rule)| **rule != true).collect();
    let guards = entries(rules).filter(|(_, rule)| **rule != false).map(|(tool, rule)| {
        Item::new(format!("the approval rule for {tool:?}"), (rule, tool.contains('*').then_some(&weaker)))
    });
    guards.collect()
}

/// The first match decides, so a rule's guard includes the weaker rules before it.
fn permissions(rules: &[Value]) -> impl Iterator<Item = Item> {
    let strength = |rule: &Value| ["interrupt", "deny"].iter().position(|mode| rule["mode"] == *mode);
    rules.iter().enumerate().filter(move |(_, rule)| strength(rule).is_some()).map(move |(place, rule)| {
        let weaker: Vec<_> =
            rules[..place].iter().filter(|earlier| strength(earlier) < strength(rule)).collect();
        Item::new(format!("the permission for {}", rule["paths"]), (rule, weaker))
    })
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}
