//! Random trees of agents make random calls under random rules, and a second matcher judges what they saw and did.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use deep_harness::middleware::FileOperation::{self, Read, Write};
use deep_harness::middleware::{Filesystem, Permission, Size, SubAgent, SubAgentSpec, Summarization};
use deep_harness::{Agent, DeepAgentBuilder, Tool};
use deep_models::{ChatRequest, Message, ScriptedModel, ToolCall};
use graph_checkpoint::Memory;
use serde_json::{Value, json};

use super::{DENIED, Workspace, delete, edit, glob, grep, ls, read, write};

const FOLDERS: [&str; 7] = ["", "/a", "/b", "/.ssh", "/a/b", "/a/.ssh", "/b/a/.ssh"];
const PRIVATE: [&str; 2] = ["/large_tool_results", "/conversation_history"];

#[derive(Clone, Debug)]
struct Rule {
    allows: bool,
    operations: &'static [FileOperation],
    segments: Vec<&'static str>,
}

fn permissions(rules: &[Rule]) -> Vec<Permission> {
    let permission = |rule: &Rule| {
        let (operations, paths) = (rule.operations.to_vec(), [format!("/{}", rule.segments.join("/"))]);
        if rule.allows { Permission::allow(operations, paths) } else { Permission::deny(operations, paths) }
    };
    rules.iter().map(permission).collect()
}

/// Whether a glob matches the path or a folder above it.
fn covers(segments: &[&str], names: &[&str]) -> bool {
    match (segments, names) {
        ([], _) => true,
        (_, []) => false,
        (["**", rest @ ..], [_, deeper @ ..]) => covers(rest, names) || covers(segments, deeper),
        ([segment, rest @ ..], [name, deeper @ ..]) => {
            segment.strip_prefix('*').map_or(segment == name, |end| name.ends_with(end))
                && covers(rest, deeper)
        }
    }
}

fn may(rules: &[Rule], operation: FileOperation, path: &str) -> bool {
    let names: Vec<_> = path.split('/').skip(1).collect();
    let decides = |rule: &&Rule| rule.operations.contains(&operation) && covers(&rule.segments, &names);
    rules.iter().find(decides).is_none_or(|rule| rule.allows)
}

/// The regular files under `root`, by their paths in the workspace.
fn snapshot(root: &Path) -> BTreeMap<String, String> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (path, kind) = (entry.path(), entry.file_type().unwrap());
            if kind.is_dir() {
                folders.push(path);
            } else if kind.is_file() {
                let name = format!("/{}", path.strip_prefix(root).unwrap().display());
                files.insert(name, std::fs::read_to_string(path).unwrap());
            }
        }
    }
    files
}

#[derive(Default)]
struct World {
    seed: u64,
    draws: u64,
    root: PathBuf,
    /// Each file's path, and the word that only it holds.
    secrets: Vec<(String, String)>,
    /// What calls may name: files and folders, also through links.
    paths: Vec<String>,
    files: BTreeMap<String, String>,
    last_call: Option<(Vec<Rule>, &'static str)>,
    thread: usize,
    calls_left: usize,
    faults: Vec<String>,
    seen: BTreeSet<&'static str>,
}

impl World {
    fn below(&mut self, end: usize) -> usize {
        self.draws += 1;
        xxhash_rust::xxh3::xxh3_64_with_seed(&self.draws.to_le_bytes(), self.seed) as usize % end
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn rules(&mut self) -> Vec<Rule> {
        let names = ["a", "a", "b", "b", ".ssh", ".ssh", "*", "**", "*.key"];
        let count = self.below(4);
        let rule = |_| Rule {
            allows: self.below(4) == 0,
            operations: self.pick(&[&[Read][..], &[Write], &[Read, Write]]),
            segments: (0..=self.below(3)).map(|_| self.pick(&names)).collect(),
        };
        (0..count).map(rule).collect()
    }

    fn furnish(&mut self) -> Workspace {
        let mut files = Vec::new();
        for (n, folder) in FOLDERS.iter().enumerate() {
            for (name, kind) in
                [(format!("f{n}.txt"), 't'), (format!("f{n}.key"), 'k'), ("SKILL.md".into(), 's')]
            {
                let (path, word) = (format!("{folder}/{name}"), format!("token{n}{kind}"));
                files.push((path[1..].to_owned(), format!("---\ndescription: {word}\n---\n{word}")));
                self.secrets.push((path, word));
            }
        }
        let workspace = Workspace::with(&Vec::from_iter(files.iter().map(|(path, text)| (&**path, &**text))));
        self.paths = self.secrets.iter().map(|(path, _)| path.clone()).collect();
        self.paths.extend(FOLDERS.map(|folder| format!("{folder}/")));
        for n in 0..3 {
            let (folder, target) = (self.pick(&FOLDERS), self.below(28));
            let target = self.paths[target].clone();
            let (link, up) = (format!("{folder}/link{n}"), "../".repeat(folder.matches('/').count()));
            workspace.link(&link[1..], format!("{up}.{target}"));
            let inside = self.secrets.iter().filter_map(|(path, _)| path.strip_prefix(&target));
            let through: Vec<_> = inside.take(2).map(|rest| format!("{link}/{rest}")).collect();
            self.paths.extend(through.into_iter().chain([link]));
        }
        self.root = workspace.path("");
        self.files = snapshot(&self.root);
        workspace
    }

    /// Agents make one call at a time, so a change is the last call's.
    fn check_changes(&mut self) {
        let Some((rules, tool)) = self.last_call.take() else { return };
        let now = snapshot(&self.root);
        for path in now.keys().chain(self.files.keys()).filter(|path| now.get(*path) != self.files.get(*path))
        {
            self.seen.insert("a change");
            let is_change = ["write_file", "edit_file", "delete"].contains(&tool);
            if !is_change || !may(&rules, Write, path) || (tool == "edit_file" && !may(&rules, Read, path)) {
                self.faults.push(format!("{tool} changed {path} under {rules:?}"));
            }
        }
        self.files = now;
    }

    fn check_request(&mut self, owner: &str, rules: &[Rule], request: &ChatRequest) {
        let messages = || request.messages.iter();
        let all = request.system.as_deref().unwrap().to_owned()
            + &messages().map(Message::text).collect::<String>();
        let last = messages().next_back().unwrap();
        let is_listing = last.error_code().is_none() && matches!(last.tool_name(), Some("ls" | "glob"));
        for (path, word) in &self.secrets {
            let is_shown = all.contains(word) || (is_listing && last.text().lines().any(|line| line == path));
            if is_shown && !may(rules, Read, path) {
                self.faults.push(format!("{owner} saw {path} under {rules:?}"));
            }
        }
        if all.matches("flood of ").count() != all.matches(&format!("flood of {owner};")).count() {
            self.faults.push(format!("{owner} saw another's result"));
        }
        let found = if last.tool_name() == Some("grep") { last.text() } else { "".into() };
        let signs = [
            ("a denial", last.error_code() == Some(DENIED)),
            ("a read", last.tool_name() == Some("read_file") && last.text().contains("token")),
            ("its own evicted result", found.starts_with(PRIVATE[0]) && found.contains("flood of")),
            ("its own history", found.starts_with(PRIVATE[1]) && found.contains("token")),
            ("a nested agent's sub-agent", owner.contains(".m.")),
        ];
        self.seen.extend(signs.into_iter().filter(|(_, is_there)| *is_there).map(|(sign, _)| sign));
    }

    fn reply(&mut self, name: &str, rules: &[Rule], children: &[&str], request: &ChatRequest) -> Message {
        // The general-purpose sub-agent has its parent's model, and no `task`.
        let delegates = request.tools.iter().any(|tool| tool.name() == "task");
        let owner = format!("{name} in thread {} ({delegates})", self.thread);
        self.check_changes();
        self.check_request(&owner, rules, request);
        if self.calls_left == 0 || ((name != "main" || !delegates) && self.below(8) == 0) {
            return Message::assistant("done");
        }
        self.calls_left -= 1;
        let (path, folder) = (self.pick(&self.paths.clone()), self.pick(&["/", "/", PRIVATE[0], PRIVATE[1]]));
        let (tool, arguments) = match self.below(if delegates { 18 } else { 14 }) {
            0 | 1 => read(&path),
            2 => ls(&path),
            3 => glob("**/*", &path),
            4 => grep("token", &path),
            5 | 6 => grep("token", folder),
            7 => grep("flood of", folder),
            8 => write(&format!("{path}{}", self.pick(&["", "/new.key"])), "new"),
            9 => edit(&path, "description: ", "description:  "),
            10 => delete(&path),
            11 => ("use_skill", json!({ "name": self.pick(&["a", "b", ".ssh", "?"]) })),
            12 | 13 => ("flood", json!({ "owner": owner })),
            _ => ("task", json!({ "subagent_type": self.pick(children), "description": "Work." })),
        };
        self.last_call = Some((rules.to_vec(), tool));
        Message::assistant("").with_tool_call(ToolCall::new(format!("c{}", self.draws), tool, arguments))
    }
}

type Shared = Arc<Mutex<World>>;

fn model(world: &Shared, name: &str, rules: Vec<Rule>, children: Vec<&'static str>) -> ScriptedModel {
    let (world, name) = (world.clone(), name.to_owned());
    ScriptedModel::from_fn(move |request| Ok(world.lock().unwrap().reply(&name, &rules, &children, request)))
        .without_recording()
}

fn agent(world: &Shared, workspace: &Workspace, name: &str, depth: usize) -> DeepAgentBuilder {
    let (rules, own, memory) = {
        let world = &mut *world.lock().unwrap();
        (world.rules(), world.rules(), world.pick(&world.paths.clone()))
    };
    let children = ["general-purpose", "heir", "own", "m"][..if depth > 0 { 4 } else { 3 }].to_vec();
    let declared = |child, rules| {
        let model = model(world, &format!("{name}.{child}"), rules, Vec::new());
        SubAgentSpec::new(child, "Works.").model(model).skills(["/a"])
    };
    let own_first = if own.is_empty() { Vec::new() } else { [&own[..], &rules].concat() };
    let flood = async |arguments: Value, _| {
        Ok(format!("flood of {};\n", arguments["owner"].as_str().unwrap()).repeat(20))
    };
    let summarization = Summarization::new()
        .with_model(ScriptedModel::from_fn(|_| Ok(Message::assistant("S"))))
        .with_trigger(Size::Messages(7))
        .with_keep(Size::Messages(2));
    let builder = Agent::deep(model(world, name, rules.clone(), children))
        .filesystem(
            Filesystem::new(workspace.backend()).with_limits(|limits| limits.evict_tokens = Some(100)),
        )
        .permissions(permissions(&rules))
        .summarization(summarization)
        .skills(["/", "/a"])
        .memory([memory])
        .tool(Tool::new("flood", "Floods.", flood))
        .subagent(declared("heir", rules))
        .subagent(declared("own", own_first).permissions(permissions(&own)));
    let Some(depth) = depth.checked_sub(1) else { return builder };
    let nested = agent(world, workspace, &format!("{name}.m"), depth).build().unwrap();
    builder.subagent(SubAgent::agent("m", "Works.", &nested))
}

#[tokio::test]
async fn no_agent_sees_or_changes_what_its_rules_deny_or_what_is_anothers() {
    let (mut seen, mut faults) = (BTreeSet::new(), Vec::new());
    for seed in 0..12 {
        let world = Arc::new(Mutex::new(World { seed, ..World::default() }));
        let workspace = world.lock().unwrap().furnish();
        let agent = agent(&world, &workspace, "main", seed as usize % 3);
        let agent = agent.checkpointer(Memory::new()).build().unwrap();
        for thread in 0..2 {
            {
                let world = &mut *world.lock().unwrap();
                (world.thread, world.calls_left) = (thread, 30);
            }
            agent.thread(thread.to_string()).run(Agent::input("Work.")).await.unwrap();
        }
        let world = &mut *world.lock().unwrap();
        faults.extend(world.faults.first().map(|fault| format!("seed {seed}: {fault}")));
        seen.append(&mut world.seen);
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(seen.len(), 6, "the calls must reach every case: {seen:?}");
}
