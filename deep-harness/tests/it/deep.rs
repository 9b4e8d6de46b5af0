//! The deep agent's stack, and profiles.

use deep_harness::backend::{FILES, FileData};
use deep_harness::middleware::{SubAgentSpec, Summarization, Todos, wrap_model_call};
use deep_harness::{Agent, DeepAgentBuilder, MESSAGES, Profile};
use deep_models::{ChatRequest, Message, Role, ScriptedModel};
use graph_core::Update;
use serde_json::json;

use crate::stage::{Log, calling, one_turn};

const SKILL: &str = "---\nname: haiku\ndescription: SKILL-LINE\n---\nCount syllables.";

async fn first_request(
    name: &str,
    configure: impl FnOnce(DeepAgentBuilder) -> DeepAgentBuilder,
) -> ChatRequest {
    let model = ScriptedModel::new([Message::assistant("done")]).with_name(name);
    let files = [("/AGENTS.md", FileData::from("MEMORY-LINE")), ("/skills/haiku/SKILL.md", SKILL.into())];
    configure(Agent::deep(model.clone()))
        .build()
        .unwrap()
        .run(Agent::input("go").write(&FILES, files))
        .await
        .unwrap();
    model.requests().remove(0)
}

fn tools(request: &ChatRequest) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name()).collect()
}

fn profile(json: serde_json::Value) -> Profile {
    serde_json::from_value(json).unwrap()
}

#[tokio::test]
async fn by_default_it_plans_has_files_and_delegates() {
    let request = first_request("m", |agent| agent).await;
    assert_eq!(
        tools(&request),
        ["write_todos", "ls", "read_file", "write_file", "edit_file", "delete", "glob", "grep", "task"]
    );
    assert!(request.tools[8].description().contains("- general-purpose: "));
    assert!(!tools(&first_request("m", DeepAgentBuilder::without_general_purpose).await).contains(&"task"));
}

#[tokio::test]
async fn a_removed_tool_is_not_named_to_the_model() {
    let names = |request: &ChatRequest, tool: &str| {
        let mut texts = request.tools.iter().map(|tool| tool.description()).chain(request.system.as_deref());
        texts.any(|text| text.contains(&format!("`{tool}`")))
    };
    for tool in ["write_todos", "task"] {
        assert!(names(&first_request("m", |agent| agent).await, tool));
        assert!(!names(&first_request("m", |agent| agent.without_tool(tool)).await, tool));
        let without = profile(json!({ "excluded_tools": [tool] }));
        assert!(!names(&first_request("m", |agent| agent.profile("*", without)).await, tool));
    }

    let inner = ScriptedModel::new([Message::assistant("ok")]);
    let reader = SubAgentSpec::new("reader", "Reads.").model(inner.clone()).only_tools(["read_file"]);
    let outer = one_turn([("task", json!({ "subagent_type": "reader", "description": "x" }))]);
    Agent::deep(outer).subagent(reader).build().unwrap().run(Agent::input("go")).await.unwrap();
    assert!(!names(&inner.requests()[0], "write_todos"));
}

#[tokio::test]
async fn a_hook_sees_the_tools_of_the_agent_that_it_runs_in() {
    use deep_harness::middleware::{AgentTools, before_model};

    let log = Log::default();
    let seen = log.clone();
    let look = before_model("look", move |_, context| {
        seen.add(AgentTools::of(&context).unwrap().iter().map(|tool| tool.name()).collect::<String>());
        async { Ok(()) }
    });
    let inner = ScriptedModel::new([Message::assistant("ok")]);
    let reader = SubAgentSpec::new("reader", "Reads.").model(inner).only_tools(["grep"]).middleware(look);
    let outer = one_turn([("task", json!({ "subagent_type": "reader", "description": "x" }))]);
    Agent::deep(outer).subagent(reader).build().unwrap().run(Agent::input("go")).await.unwrap();
    assert_eq!(log.lines(), ["grep"]);
}

#[tokio::test]
async fn the_prompt_is_base_then_users_then_middlewares_and_memory_last() {
    let mine = wrap_model_call("mine", |call, _, next| async move {
        next.run(call.with_instructions("MINE-LINE")).await
    });
    let request = first_request("m", |agent| {
        let agent = agent
            .memory(["/AGENTS.md"])
            .middleware(mine)
            .skills(["/skills"])
            .system_prompt("USER-LINE")
            .base_prompt("BASE-LINE");
        agent
            .middleware(Todos::new().with_instructions("TODO-LINE"))
            .profile("*", profile(json!({ "prompt_suffix": "SUFFIX-LINE" })))
    });
    let system = request.await.system.unwrap();
    let lines = [
        "BASE-LINE",
        "USER-LINE",
        "SUFFIX-LINE",
        "TODO-LINE",
        "## Files",
        "SKILL-LINE",
        "MINE-LINE",
        "MEMORY-LINE",
    ];
    assert!(lines.map(|line| system.find(line).expect(line)).is_sorted(), "{system}");
    assert!(!system.contains("## Planning"), "the replaced built-in is gone");
}

#[tokio::test]
async fn a_request_is_patched_after_the_users_middleware_has_cut_it() {
    let cut = wrap_model_call("cut", |mut call, _, next| {
        call.request.messages.to_mut().retain(|message| message.role() != Role::Assistant);
        async move { next.run(call).await }
    });
    let model = one_turn([("ls", json!({ "path": "/" }))]);
    Agent::deep(model.clone()).middleware(cut).build().unwrap().run(Agent::input("go")).await.unwrap();
    assert!(model.requests()[1].messages.iter().all(|message| message.role() != Role::Tool));
}

#[tokio::test]
async fn profiles_layer_from_every_model_to_the_longest_family() {
    let register = |agent: DeepAgentBuilder| {
        let family = json!({ "prompt_suffix": "FAMILY", "excluded_middleware": ["todos"], "tool_descriptions": { "task": "Delegate." } });
        agent
            .profile("*:Acme-2", profile(family))
            .profile(
                "*",
                profile(json!({ "base_prompt": "ANY", "prompt_suffix": "ALL", "excluded_tools": ["grep"] })),
            )
            .profile("openai:acme-2", profile(json!({ "prompt_suffix": "OTHER PROVIDER" })))
    };
    let request = first_request("vendor/acme-2-mini", register).await;
    assert!(request.system.as_ref().unwrap().starts_with("ANY\n\nFAMILY\n\n## Files"));
    assert_eq!(tools(&request), ["ls", "read_file", "write_file", "edit_file", "delete", "glob", "task"]);
    assert!(
        request.tools[6].description().starts_with("Delegate.")
            && request.tools[6].description().contains("general-purpose")
    );
    assert!(
        first_request("acme-20", register).await.system.unwrap().starts_with("ANY\n\nALL\n\n## Planning")
    );
}

#[tokio::test]
async fn a_profile_adds_middleware_and_a_sub_agent_goes_by_its_own_model() {
    let mut marked = profile(json!({ "general_purpose": { "enabled": false } }));
    let mark =
        wrap_model_call(
            "mark",
            |call, _, next| async move { next.run(call.with_instructions("MARK")).await },
        );
    marked.extra_middleware.push(std::sync::Arc::new(mark));
    assert!(
        !tools(&first_request("special", |agent| agent.profile("*:special", marked.clone())).await)
            .contains(&"task")
    );

    let inner = ScriptedModel::new([Message::assistant("ok")]).with_name("special");
    let outer = ScriptedModel::new([
        calling([("task", json!({ "subagent_type": "s", "description": "x" }))]),
        Message::assistant("done"),
    ]);
    let agent = Agent::deep(outer.clone())
        .profile("*:special", marked)
        .subagent(SubAgentSpec::new("s", "S.").model(inner.clone()));
    agent.build().unwrap().run(Agent::input("go")).await.unwrap();
    assert_eq!(
        [outer, inner].map(|model| model.requests()[0].system.as_ref().unwrap().ends_with("MARK")),
        [false, true]
    );
}

#[tokio::test]
async fn the_window_comes_from_the_agent_or_else_a_profile_or_else_the_built_in_table() {
    async fn summarizes(name: &str, configure: impl FnOnce(DeepAgentBuilder) -> DeepAgentBuilder) -> bool {
        let model = ScriptedModel::from_fn(|_| Ok(Message::assistant("short"))).with_name(name);
        let history: Vec<_> =
            (0..40).flat_map(|_| [Message::assistant("word ".repeat(200)), Message::user("go on")]).collect();
        let outcome = configure(Agent::deep(model))
            .build()
            .unwrap()
            .run(Update::new().write(&MESSAGES, history))
            .await
            .unwrap();
        Summarization::summary(&outcome.state).is_some()
    }
    assert!(summarizes("gpt-4-0613", |agent| agent).await);
    assert!(!summarizes("gpt-4o", |agent| agent).await);
    assert!(!summarizes("gpt-4.1-mini", |agent| agent).await);
    assert!(summarizes("gpt-4o", |agent| agent.profile("*:gpt-4o", small_window())).await);
    assert!(!summarizes("gpt-4", |agent| agent.profile("*", small_window()).context_window(64_000)).await);
}

#[test]
fn what_it_cannot_do_without_or_does_not_have_cannot_be_left_out() {
    let agent = || Agent::deep(ScriptedModel::new([]));
    let error = agent()
        .without_middleware("filesystem")
        .without_middleware("subagents")
        .without_middleware("todo")
        .build()
        .unwrap_err();
    assert_eq!(error.mistakes().len(), 3, "{error}");
    let clash = agent().without_general_purpose().tool(Log::default().tool("grep")).build().unwrap_err();
    assert!(
        clash.to_string().starts_with("the tool `grep` is added by the middleware `filesystem`"),
        "{clash}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_summarizers_piece_size_and_retry_are_settable() {
    use deep_harness::middleware::{ModelRetry, Size};
    use deep_models::{ModelError, ModelErrorKind};
    use std::time::Duration;

    let busy = ModelError::new(ModelErrorKind::RateLimit, "busy").with_retry_after(Duration::from_secs(600));
    let notes = std::iter::repeat_n(Ok(Message::assistant("notes")), 20);
    let summarizer = ScriptedModel::from_results([Err(busy)].into_iter().chain(notes));
    let summarization = Summarization::new()
        .with_model(summarizer.clone())
        .with_trigger(Size::Messages(10))
        .with_keep(Size::Messages(1))
        .with_max_piece_tokens(2000)
        .with_retry(ModelRetry::new().with_max_retry_after(Duration::from_secs(600)));
    let agent = Agent::deep(ScriptedModel::new([Message::assistant("done")])).summarization(summarization);
    let history: Vec<_> = (0..20).map(|_| Message::user("word ".repeat(200))).collect();

    let start = tokio::time::Instant::now();
    agent.build().unwrap().run(Update::new().write(&MESSAGES, history)).await.unwrap();
    assert_eq!(start.elapsed(), Duration::from_secs(600));
    let requests = summarizer.requests();
    assert!(
        requests.len() > 3
            && requests.iter().all(|request| request.messages.totals().token_estimate() <= 2000)
    );
}

fn small_window() -> Profile {
    let mut profile = Profile::new();
    profile.context_window = Some(8000);
    profile
}

#[test]
fn a_mistake_is_laid_to_whoever_made_it() {
    let agent = || Agent::deep(ScriptedModel::new([]));
    let mistakes = |agent: DeepAgentBuilder| agent.build().unwrap_err().mistakes().to_vec();
    let wrong = || Summarization::new().with_context_window(0);
    let why = "summarization has a size of 0; give at least 1";
    assert_eq!(mistakes(agent().summarization(wrong())), [why]);
    let checker = SubAgentSpec::new("checker", "Checks.").middleware(wrong());
    assert_eq!(mistakes(agent().subagent(checker)), [format!("sub-agent `checker`: {why}")]);
    assert!(mistakes(agent().subagent(SubAgentSpec::new(" ", "Checks.")))[0].contains("has no name"));
}
