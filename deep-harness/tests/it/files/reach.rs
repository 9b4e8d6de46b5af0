//! How far permissions reach: into folders, edits, skills, memory and sub-agents.

use deep_harness::backend::{FILES, FileData};
use deep_harness::middleware::FileOperation::{Read, Write};
use deep_harness::middleware::{Filesystem, MemoryFiles, Permission, Skills, SubAgent, SubAgentSpec};
use deep_harness::{Agent, ApprovalRequest, Profile};
use deep_models::{Message, ScriptedModel};
use graph_checkpoint::Memory;
use graph_core::event::{EventKind, Modes};
use serde_json::json;

use super::tools::Echo;
use super::{DENIED, Workspace, delete, edit, glob, grep, ls, play, read, write};
use crate::stage::one_turn;

fn guarded(workspace: &Workspace, permissions: impl IntoIterator<Item = Permission>) -> Filesystem {
    Filesystem::new(workspace.backend()).with_permissions(permissions)
}

#[tokio::test]
async fn a_rule_that_matches_a_folder_covers_what_is_in_it() {
    for pattern in ["/**/.ssh", "/*/.ssh", "/home/.s?h", "/home/*sh", "/{x,home}/.[s]sh", "/*/.ssh/"] {
        let workspace = Workspace::with(&[("home/.ssh/old/id", "key"), ("home/open", "key")]);
        workspace.link("alias", "home/.ssh/old");
        let calls = [
            read("/home/.ssh/old/id"),
            read("/alias/id"),
            ls("/home/.ssh/old"),
            grep("key", "/home/.ssh/old"),
            write("/home/.ssh/new", "x"),
            edit("/alias/id", "key", "x"),
            delete("/home/.ssh/old"),
            delete("/home"),
            grep("key", "/"),
            glob("**/.ssh/**", "/"),
        ];
        let (codes, texts) =
            play(guarded(&workspace, [Permission::deny([Read, Write], [pattern])]), calls).await;
        assert_eq!(codes[..8], [DENIED; 8], "{pattern}");
        assert!(texts[8] == "/home/open\n  1: key" && !texts[9].contains("id"), "{pattern}: {texts:?}");
    }
}

#[tokio::test]
async fn that_holds_for_allow_and_interrupt_and_the_first_rule_still_decides() {
    let workspace = Workspace::with(&[("docs/a/open", "x"), ("docs/a/.ssh/id", "x"), ("top", "x")]);
    let rules = [
        Permission::deny([Read], ["/**/.ssh"]),
        Permission::allow([Read], ["/docs"]),
        Permission::deny([Read], ["/"]),
    ];
    let (_, texts) = play(guarded(&workspace, rules), [grep("x", "/")]).await;
    assert_eq!(texts, ["/docs/a/open\n  1: x"]);
    let (_, texts) = play(guarded(&workspace, [Permission::deny([Read], ["/*/**"])]), [ls("/")]).await;
    assert_eq!(texts, ["/top"]);

    let model = one_turn([read("/docs/a/.ssh/id"), read("/top"), edit("/docs/a/.ssh/id", "x", "y")]);
    let files = guarded(&workspace, [Permission::interrupt([Read], ["/*/*/.ssh"])]);
    let thread =
        Agent::builder(model).middleware(files).checkpointer(Memory::new()).build().unwrap().thread("t");
    let paused = thread.run(Agent::input("go")).await.unwrap();
    let request = ApprovalRequest::of(&paused.interrupts[0]).unwrap();
    let asked: Vec<_> = request.action_requests.iter().map(|action| &action.name).collect();
    assert_eq!(asked, ["read_file", "edit_file"]);
}

#[tokio::test]
async fn an_edit_tells_nothing_of_a_file_that_may_not_be_read() {
    let workspace = Workspace::with(&[("pin", "1234")]);
    let calls = [edit("/pin", "12", "12"), edit("/pin", "99", "99")];
    let (codes, texts) = play(guarded(&workspace, [Permission::deny([Read], ["/pin"])]), calls).await;
    assert!(codes == [DENIED; 2] && texts[0] == texts[1], "{texts:?}");
}

#[tokio::test]
async fn a_denied_skill_or_memory_file_reaches_neither_the_model_nor_an_event() {
    let skill = |about: &str| format!("---\ndescription: {about}\n---\n{about}");
    let workspace = Workspace::with(&[
        ("s/tea/SKILL.md", &skill("Steeps")),
        ("s/HIDDEN-one/SKILL.md", &skill("HIDDEN")),
        ("s/HIDDEN-broken/SKILL.md", "HIDDEN"),
        ("s/HIDDEN-misnamed/skill.md", "HIDDEN"),
        ("vault/SKILL.md", &skill("HIDDEN")),
        ("s/linked-file/notes", ""),
    ]);
    workspace.link("s/linked", "../vault").link("s/linked-file/SKILL.md", "../../vault/SKILL.md");
    workspace.link("AGENTS.md", "vault/SKILL.md");
    let files = || guarded(&workspace, [Permission::deny([Read], ["/s/HIDDEN-*", "/vault"])]);
    let memory = ["/AGENTS.md", "/vault/SKILL.md"];
    let search = || ("use_skill", json!({ "name": "which" }));
    let task = ("task", json!({ "subagent_type": "general-purpose", "description": "Work." }));

    let [in_deep, in_plain] = [(); 2].map(|()| {
        let replies = [crate::stage::calling([search(), task.clone()])];
        ScriptedModel::new(
            replies.into_iter().chain([Message::assistant("done"), Message::assistant("done")]),
        )
    });
    let deep = Agent::deep(in_deep.clone()).filesystem(files()).skills(["/s"]).memory(memory).build();
    let plain = Agent::builder(in_plain.clone())
        .middleware(Skills::new().with_folders(workspace.backend(), ["/s"]))
        .middleware(files())
        .middleware(MemoryFiles::new().with_files(workspace.backend(), memory))
        .build();
    for (agent, model) in [(deep, in_deep), (plain, in_plain)] {
        let mut run = agent.unwrap().run(Agent::input("go")).stream(Modes::CUSTOM);
        while let Some(event) = run.next().await {
            if let EventKind::Custom(_, custom) = event.kind {
                let event = custom.get::<deep_harness::middleware::SkillEvent>();
                assert!(event.is_none_or(|event| format!("{event:?}").contains("/s/tea/")), "{event:?}");
            }
        }
        run.outcome().await.unwrap();
        for request in model.requests().iter().map(|request| format!("{request:?}")) {
            assert!(request.contains("Steeps") && !request.contains("HIDDEN"), "{request}");
        }
    }
}

#[tokio::test]
async fn a_sub_agents_own_rules_come_before_its_parents() {
    let workspace = Workspace::with(&[]);
    let child =
        one_turn([write("/vault/a", "x"), write("/own", "x"), write("/vault/out", "x"), write("/b", "x")]);
    let rules = [Permission::deny([Write], ["/own"]), Permission::allow([Write], ["/vault/out"])];
    let agent =
        Agent::deep(one_turn([("task", json!({ "subagent_type": "clerk", "description": "Work." }))]))
            .filesystem(guarded(&workspace, [Permission::deny([Write], ["/vault"])]))
            .subagent(SubAgentSpec::new("clerk", "Files.").model(child).permissions(rules));
    agent.build().unwrap().run(Agent::input("go")).await.unwrap();
    let written = ["vault/a", "own", "vault/out", "b"].map(|path| workspace.text(path).is_some());
    assert_eq!(written, [false, false, true, true]);
}

#[tokio::test]
async fn a_mounted_agent_gets_its_parents_state_files_with_the_rules_on_them() {
    let child =
        one_turn([read("/vault/a"), write("/vault/a", "x"), grep("KEY", "/"), write("/vault/out", "x")]);
    let mounted = Agent::deep(child.clone())
        .permissions([Permission::allow([Write], ["/vault/out"])])
        .memory(["/vault/a"]);
    let agent =
        Agent::deep(one_turn([("task", json!({ "subagent_type": "clerk", "description": "Work." }))]))
            .permissions([Permission::deny([Read, Write], ["/vault"])])
            .subagent(SubAgent::agent("clerk", "Files.", &mounted.build().unwrap()));
    let input = Agent::input("go").write(&FILES, [("/vault/a", FileData::from("KEY HIDDEN"))]);
    let state = agent.build().unwrap().run(input).await.unwrap().state;
    let files =
        state.get(&FILES).unwrap().iter().map(|(path, file)| (path.as_str(), file.as_text().unwrap()));
    assert_eq!(files.collect::<Vec<_>>(), [("/vault/a", "KEY HIDDEN"), ("/vault/out", "x")]);
    assert!(!format!("{:?}", child.requests()).contains("HIDDEN"));
}

#[test]
fn every_way_to_leave_out_execute_satisfies_the_build() {
    let rules = || [Permission::deny([Read], ["/a"])];
    let deep = || Agent::deep(ScriptedModel::new([])).backend(Echo);
    let plain =
        || Agent::builder(ScriptedModel::new([])).middleware(Filesystem::new(Echo).with_permissions(rules()));
    let clerk = || SubAgentSpec::new("clerk", "Files.").permissions(rules());
    let mut profile = Profile::new();
    profile.excluded_tools = vec!["execute".into()];
    for built in [
        plain().without_tool("execute").build(),
        plain().only_tools(["ls"]).build(),
        deep().permissions(rules()).without_tool("execute").build(),
        deep().permissions(rules()).profile("*", profile).build(),
        deep().subagent(clerk().only_tools(["ls"])).build(),
    ] {
        built.unwrap();
    }
    for built in [plain().build(), deep().permissions(rules()).build(), deep().subagent(clerk()).build()] {
        assert!(built.unwrap_err().to_string().contains("allow_unguarded_execute"));
    }
}

#[tokio::test]
async fn the_prompt_tells_only_of_tools_that_the_agent_has() {
    let workspace = Workspace::with(&[("s/tea/SKILL.md", "---\ndescription: Steeps\n---\n")]);
    let prompt_keeping = async |tools: &[&str]| {
        let model = ScriptedModel::new([Message::assistant("done")]);
        let agent = Agent::builder(model.clone())
            .middleware(Skills::new().with_folders(workspace.backend(), ["/s"]))
            .middleware(Filesystem::new(Echo))
            .only_tools(tools.to_vec());
        agent.build().unwrap().run(Agent::input("go")).await.unwrap();
        model.requests()[0].system.as_deref().unwrap_or_default().to_owned()
    };
    assert_eq!(prompt_keeping(&[]).await, "");
    let reading = prompt_keeping(&["read_file"]).await;
    assert!(
        reading.contains("Steeps") && !reading.contains("use_skill") && !reading.contains("ommand"),
        "{reading}"
    );
}
