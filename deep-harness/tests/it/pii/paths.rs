use std::collections::BTreeSet;

use deep_harness::backend::{DiskBackend, FILES, FileData};
use deep_harness::middleware::{
    Pii, PiiBlocked, PiiKind, PiiRule, PiiStrategy, Size, SubAgent, SubAgentSpec, Summarization,
};
use deep_harness::{
    Agent, AgentEvent, Decision, MESSAGES, Tool, ToolContext, ToolError, ToolOutput, error_code,
};
use deep_models::{Message, ModelError, ModelErrorKind, Reasoning, ScriptedModel, ToolCall};
use graph_checkpoint::{Memory, Sqlite};
use graph_core::reducer::KeepLast;
use graph_core::wire::JsonGraph;
use graph_core::{Channel, Channels, CheckpointId, Run, Update};
use serde_json::{Value, json};

use super::all_kinds;
use crate::stage::{Log, calling, codes, one_turn, texts};

const NOTES: Channel<KeepLast<Value>> = Channel::new("notes");

/// Each way into a run has an address of its own, so a failure names the way.
const PATHS: &[&str] = &[
    "prompt",
    "file",
    "edit",
    "overwrite",
    "reply",
    "reasoning",
    "argument",
    "broken",
    "result",
    "update",
    "key",
    "progress",
    "error",
    "panic",
    "large",
    "decision",
    "rejection",
    "declared",
    "mounted",
    "nested-input",
    "nested-fork",
    "nested-typed",
    "summary",
    "fatal",
    "provider",
];

fn at(path: &str) -> String {
    format!("{path}@leak.example")
}

fn leaky_tool() -> Tool {
    Tool::new("leak", "Leaks.", |args: Value, context: ToolContext| async move {
        match args["how"].as_str().unwrap_or_default() {
            "error" => Err(std::io::Error::other(at("error")).into()),
            "panic" => panic!("{}", at("panic")),
            "fatal" => Err(ToolError::new(at("fatal")).ending_run().into()),
            "large" => Ok(ToolOutput::new(format!("{}\n", at("large")).repeat(6000))),
            "result" => {
                context.progress(at("progress")).await;
                let notes = Update::new().write(&NOTES, json!({ at("key"): at("update") }));
                Ok(ToolOutput::new("result@leak").with_block(".example").with_update(notes))
            }
            how => Ok(ToolOutput::new(at(how))),
        }
    })
}

/// Sends an address down every path, and gives those in the database's bytes and in the events.
async fn leaks(pii: Pii) -> (BTreeSet<&'static str>, BTreeSet<&'static str>) {
    let leak = |how: &str| ("leak", json!({ "how": how, "to": at("argument") }));
    let task = |name| ("task", json!({ "subagent_type": name, "description": "Go" }));
    let first = calling([
        leak("result"),
        leak("error"),
        leak("panic"),
        leak("large"),
        task("declared"),
        task("mounted"),
    ])
    .with_tool_call(ToolCall::parse("bad", "leak", &format!("{{to: {}", at("broken"))))
    .with_text(at("reply"))
    .with_block(Reasoning::new(at("reasoning")).with_signature("signed"));
    let guarded = calling([("ask", json!({})), ("ask", json!({}))]);
    let refusal = ModelError::new(ModelErrorKind::BadRequest, at("provider"));
    let model =
        ScriptedModel::from_results([Ok(first), Ok(guarded), Ok(calling([leak("fatal")])), Err(refusal)]);
    let mounted = Agent::builder(one_turn([leak("mounted")])).tool(leaky_tool()).build().unwrap();
    let summarizer = ScriptedModel::from_fn(|_| Ok(Message::assistant(at("summary"))));

    let folder = tempfile::tempdir().unwrap();
    let agent = Agent::deep(model)
        .middleware(pii.allow_placeholders_in(["leak", "ask"]))
        .tools([leaky_tool(), Log::default().tool("ask")])
        .channel(&NOTES)
        .interrupt_on("ask")
        .subagent(SubAgentSpec::new("declared", "Leaks.").model(one_turn([leak("declared")])))
        .subagent(SubAgent::agent("mounted", "Leaks.", &mounted))
        .summarization(
            Summarization::new()
                .with_model(summarizer)
                .with_trigger(Size::Messages(6))
                .with_keep(Size::Messages(1)),
        )
        .checkpointer(Sqlite::open(folder.path().join("runs.db")).await.unwrap())
        .build()
        .unwrap();
    let (thread, mut shown) = (agent.thread("t"), String::new());
    let mut watch = async |run: Run<Channels>| {
        let mut events = run.stream(AgentEvent::modes());
        while let Some(event) = events.next().await {
            shown += &serde_json::to_string(&AgentEvent::of(&event)).unwrap();
        }
        events.outcome().await
    };

    let input = Agent::input(at("prompt")).write(&FILES, [("/given.txt", FileData::from(at("file")))]);
    assert!(watch(thread.run(input)).await.unwrap().is_paused());
    let decisions =
        [Decision::edit("ask", json!({ "to": at("decision") })), Decision::reject(at("rejection"))];
    let fatal = watch(thread.answer(json!({ "decisions": decisions }))).await.unwrap_err();
    assert_eq!(error_code(&fatal), Some(ToolError::TOOL_ERROR));
    // A later run may replace the record of this one's error.
    let read =
        || ["runs.db", "runs.db-wal"].map(|name| std::fs::read(folder.path().join(name)).unwrap()).concat();
    let mut bytes = read();
    let refused = watch(thread.run(Agent::input("Again"))).await.unwrap_err();
    assert_eq!(error_code(&refused), Some("MODEL_BAD_REQUEST"));
    thread.update(Agent::input(at("edit"))).await.unwrap();
    thread.update(Update::new().overwrite(&MESSAGES, vec![Message::user(at("overwrite"))])).await.unwrap();
    for nested in thread.nested().await.unwrap() {
        let first: CheckpointId = format!("{nested}/0").parse().unwrap();
        let saying = |path: &str| json!({ "messages": [{ "role": "user", "content": at(path) }] });
        let served = JsonGraph::from(&agent).thread("t");
        served.fork_with_input(&first, saying("nested-fork"), saying("nested-input")).await.unwrap();
        if nested.path() == ["mounted"] {
            let inside = thread.inside(&mounted, &nested);
            inside.fork(&first, Agent::input(at("nested-typed"))).await.unwrap();
        }
    }
    bytes.extend(read());

    let found_in =
        |text: &str| PATHS.iter().copied().filter(|path| text.contains(&format!("{path}@leak"))).collect();
    (found_in(&String::from_utf8_lossy(&bytes)), found_in(&shown))
}

#[tokio::test]
async fn the_raw_text_reaches_neither_the_database_nor_an_event() {
    let (stored, shown) = leaks(Pii::default()).await;
    assert_eq!(&stored | &shown, PATHS.iter().copied().collect(), "without rules, every path leaks");
    assert_eq!(Vec::from_iter(&shown - &stored), ["progress"]);
    assert_eq!(leaks(all_kinds(PiiStrategy::Redact)).await, Default::default());
}

#[tokio::test]
async fn a_rule_looks_everywhere_unless_it_is_told_otherwise() {
    assert_eq!(leaks(Pii::new([PiiKind::Email])).await, Default::default());
    let of_input = PiiRule::new(PiiKind::Email).apply_to_output(false).apply_to_tool_results(false);
    let (stored, _) = leaks(Pii::new([of_input])).await;
    assert!(
        ["prompt", "file", "edit", "overwrite", "decision", "rejection"]
            .iter()
            .all(|path| !stored.contains(path))
    );
    assert!(stored.contains("reply") && stored.contains("result"));
}

#[tokio::test]
async fn a_blocked_prompt_leaves_the_thread_usable_and_a_blocked_result_is_an_error_result() {
    let model = one_turn([("leak", json!({ "how": "result" }))]);
    let builder =
        Agent::builder(model.clone()).tool(leaky_tool()).channel(&NOTES).checkpointer(Memory::new());
    let thread = builder.middleware(all_kinds(PiiStrategy::Block)).build().unwrap().thread("t");

    let error = thread.run(Agent::input(at("prompt"))).await.unwrap_err();
    assert_eq!((error.kind(), error_code(&error)), (graph_core::ErrorKind::Refused, Some(PiiBlocked::CODE)));
    assert!(!error.to_string().contains("leak") && model.requests().is_empty());

    let state = thread.run(Agent::input("Clean")).await.unwrap().state;
    assert_eq!(state.get(&MESSAGES).unwrap().get(0).unwrap().text(), "Clean");
    assert_eq!(
        (codes(&state), state.get(&NOTES).unwrap()),
        (vec![PiiBlocked::CODE.to_owned()], &Value::Null)
    );
}

#[tokio::test]
async fn arguments_keep_their_shape_and_only_changed_reasoning_loses_its_signature() {
    let arguments = json!({ "a@b.example": 1, "c@d.example": 2, "phone": 13812345678u64 });
    let signed = |text: &str| Reasoning::new(text).with_signature("13812345678");
    let reply = calling([("note", arguments)]).with_block(signed("Fine")).with_block(signed("a@b.example"));
    let model = ScriptedModel::new([reply, Message::assistant("done")]);
    let agent = Agent::builder(model)
        .tool(Log::default().tool("note").read_only())
        .middleware(all_kinds(PiiStrategy::Redact));
    let state = agent.build().unwrap().run(Agent::input("Go")).await.unwrap().state;

    let ran: Value = serde_json::from_str(&texts(&state)[0]["note ".len()..]).unwrap();
    assert_eq!(ran, json!({ "[REDACTED_EMAIL]": 1, "[REDACTED_EMAIL] (2)": 2, "phone": "[REDACTED_PHONE]" }));
    let blocks = state.get(&MESSAGES).unwrap().get(1).unwrap().blocks();
    assert_eq!(blocks, [signed("Fine").into(), Reasoning::new("[REDACTED_EMAIL]").into()]);
}

#[tokio::test]
async fn memory_and_skills_reach_neither_the_model_nor_the_thread() {
    for strategy in [PiiStrategy::Redact, PiiStrategy::Mask, PiiStrategy::Block] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(folder.path().join("skills/mail")).unwrap();
        std::fs::write(folder.path().join("AGENTS.md"), format!("Ask {}.", at("memory"))).unwrap();
        let skill = format!("---\nname: mail\ndescription: {} gets mail\n---\nGo.", at("skill"));
        std::fs::write(folder.path().join("skills/mail/SKILL.md"), skill).unwrap();
        let model = ScriptedModel::new([Message::assistant("done")]);
        let agent = Agent::deep(model.clone())
            .backend(DiskBackend::new(folder.path()).unwrap())
            .memory(["/AGENTS.md"])
            .skills(["/skills"])
            .middleware(all_kinds(strategy))
            .checkpointer(Sqlite::open(folder.path().join("runs.db")).await.unwrap());
        let thread = agent.build().unwrap().thread("t");
        thread.run(Agent::input("Go")).await.unwrap();

        let system = model.requests()[0].system.clone().unwrap();
        assert_eq!(system.contains("Ask ") && system.contains("gets mail"), strategy != PiiStrategy::Block);
        let stored = ["runs.db", "runs.db-wal"].map(|name| std::fs::read(folder.path().join(name)).unwrap());
        assert!(!system.contains("@leak") && !String::from_utf8_lossy(&stored.concat()).contains("@leak"));
    }
}

#[tokio::test]
async fn messages_from_before_the_rule_do_not_reach_the_model() {
    for strategy in [PiiStrategy::Redact, PiiStrategy::Block] {
        let (memory, model) = (Memory::new(), ScriptedModel::from_fn(|_| Ok(Message::assistant("done"))));
        let first = one_turn([("leak", json!({ "how": "old", "to": at("argument") }))]);
        let agent = |model| Agent::builder(model).tool(leaky_tool()).checkpointer(memory.clone());
        agent(first).build().unwrap().thread("t").run(Agent::input(at("prompt"))).await.unwrap();
        let thread = agent(model.clone()).middleware(all_kinds(strategy)).build().unwrap().thread("t");
        for _ in 0..2 {
            thread.run(Agent::input("Again")).await.unwrap();
        }
        let sent = format!("{:?}", model.requests());
        assert!(sent.contains("Again") && !sent.contains("@leak"), "{sent}");
    }
}
