use std::time::Duration;

use deep_harness::middleware::{TODOS, Todos, wrap_tool_call};
use deep_harness::{Agent, MESSAGES, ModelEvent, Tool, ToolContext, ToolError, ToolEvent, ToolOutput};
use deep_models::{Message, ScriptedModel, TokenUsage, ToolCall};
use graph_checkpoint::Memory;
use graph_core::event::{EventKind, Modes, Token};
use graph_core::reducer::Append;
use graph_core::{Cancel, Channel, ErrorKind, NodeResult, Update};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::stage::{Log, calling, codes, one_turn, results, texts};

const NOTES: Channel<Append<String>> = Channel::new("notes");

/// Doc comments on the type are for Rust readers.
#[derive(Deserialize, JsonSchema)]
struct Note {
    /// What to note.
    text: String,
    #[serde(default)]
    wait_ms: u64,
}

/// Adds a note, and says how many it saw before.
async fn note(Note { text, wait_ms }: Note, context: ToolContext) -> NodeResult<ToolOutput> {
    tokio::time::sleep(Duration::from_millis(wait_ms)).await;
    let seen = context.state().get(&NOTES)?.len();
    Ok(ToolOutput::new(format!("{text} saw {seen}")).with_update(Update::new().write(&NOTES, [text])))
}

fn note_tool() -> Tool {
    Tool::new("note", "Notes.", note)
}

#[test]
fn the_schema_is_derived_from_the_argument_type() {
    let schema = note_tool().spec().schema().clone();
    assert_eq!(schema["properties"]["text"], json!({ "type": "string", "description": "What to note." }));
    assert_eq!(schema["required"], json!(["text"]));
    assert!(schema.get("description").is_none());
}

#[tokio::test(start_paused = true)]
async fn calls_run_together_and_results_keep_call_order() {
    let model = one_turn([
        ("note", json!({ "text": "a", "wait_ms": 90 })),
        ("note", json!({ "text": "b", "wait_ms": 60 })),
    ]);
    let agent = Agent::builder(model).channel(&NOTES).tool(note_tool()).build().unwrap();
    let start = tokio::time::Instant::now();
    let state = agent.run(Agent::input("go")).await.unwrap().state;
    assert_eq!(start.elapsed(), Duration::from_millis(90));
    assert_eq!(texts(&state), ["a saw 0", "b saw 0"]);
    assert_eq!(*state.get(&NOTES).unwrap(), ["a", "b"]);
}

#[tokio::test]
async fn calls_that_share_a_resource_see_each_other_and_results_still_keep_call_order() {
    let model = one_turn(["/a/x", "/b", "/a", "/ab"].map(|text| ("note", json!({ "text": text }))));
    let keyed = note_tool().with_resources(|args| vec![args["text"].as_str().unwrap().to_owned()]);
    let agent = Agent::builder(model.clone()).channel(&NOTES).tool(keyed).build().unwrap();
    let state = agent.run(Agent::input("go")).await.unwrap().state;
    let in_order = ["/a/x saw 0", "/b saw 0", "/a saw 1", "/ab saw 0"];
    assert_eq!(texts(&state), in_order);
    assert!(model.requests()[1].messages.iter().skip(2).map(Message::text).eq(in_order));
}

#[tokio::test]
async fn whatever_the_model_sends_becomes_an_error_result() {
    let reply = Message::assistant("").with_tool_calls([
        ToolCall::new("1", "nope", json!({})),
        ToolCall::parse("2", "note", "{text:"),
        ToolCall::truncated("3", "note", r#"{"text": "half"}"#),
        ToolCall::new("4", "note", json!({ "text": 7 })),
        ToolCall::new("5", "note", json!({ "text": "x", "wait_ms": "你".repeat(5000) })),
        ToolCall::new("6", "crash", json!({})),
    ]);
    let crash =
        Tool::new("crash", "Crashes.", |_: Value, _| async { if true { panic!("boom") } else { Ok("") } });
    let model = ScriptedModel::new([reply, Message::assistant("done")]);
    let agent = Agent::builder(model).channel(&NOTES).tools([note_tool(), crash]).build().unwrap();
    let state = agent.run(Agent::input("go")).await.unwrap().state;

    let invalid = ToolError::INVALID_ARGUMENTS;
    assert_eq!(
        codes(&state),
        [ToolError::UNKNOWN_TOOL, invalid, invalid, invalid, invalid, ToolError::TOOL_ERROR]
    );
    let texts = texts(&state);
    assert!(texts[0].contains("`nope`") && texts[0].contains("`note`"), "{}", texts[0]);
    assert!(texts[3].contains("`text`") && texts[4].len() < 600 && texts[5].contains("boom"), "{texts:?}");
    assert!(state.get(&NOTES).unwrap().is_empty());
    assert_eq!(Agent::answer(&state).unwrap(), "done");
}

#[tokio::test]
async fn call_ids_may_repeat_in_a_turn_and_across_turns() {
    let (log, call) = (Log::default(), |n: u8| ToolCall::new("same", "log", json!({ "n": n })));
    let replies = [
        Message::assistant("").with_tool_calls([call(1), call(2)]),
        Message::assistant("").with_tool_call(call(3)),
    ];
    let model = ScriptedModel::new(replies.into_iter().chain([Message::assistant("done")]));
    let state = Agent::builder(model)
        .tool(log.tool("log"))
        .build()
        .unwrap()
        .run(Agent::input("go"))
        .await
        .unwrap()
        .state;
    assert_eq!(texts(&state), [r#"log {"n":1}"#, r#"log {"n":2}"#, r#"log {"n":3}"#]);
    assert_ne!(results(&state)[0].tool_call_id(), results(&state)[1].tool_call_id());
}

#[tokio::test]
async fn a_wrapper_sees_the_tools_typed_error() {
    let missing = Tool::new("open", "Opens.", |_: Value, _| async {
        Err::<String, _>(std::io::Error::from(std::io::ErrorKind::NotFound).into())
    });
    let forgiving = wrap_tool_call("forgive", |request, _, next| async move {
        match next.run(request).await {
            Err(error) if error.find::<std::io::Error>().is_some() => Ok("nothing there".into()),
            other => other,
        }
    });
    let agent =
        Agent::builder(one_turn([("open", json!({}))])).tool(missing).middleware(forgiving).build().unwrap();
    assert_eq!(texts(&agent.run(Agent::input("go")).await.unwrap().state), ["nothing there"]);
}

#[tokio::test]
async fn a_chosen_code_ends_the_run() {
    let agent =
        Agent::builder(one_turn([("nope", json!({}))])).end_run_on(ToolError::UNKNOWN_TOOL).build().unwrap();
    let error = agent.run(Agent::input("go")).await.unwrap_err();
    assert_eq!(error.find::<ToolError>().unwrap().code(), ToolError::UNKNOWN_TOOL);
}

#[tokio::test]
async fn a_tool_can_return_directly_unless_it_fails() {
    let model =
        ScriptedModel::new([calling([("note", json!({}))]), calling([("note", json!({ "text": "final" }))])]);
    let agent = Agent::builder(model).channel(&NOTES).tool(note_tool().return_directly()).build().unwrap();
    assert_eq!(Agent::answer(&agent.run(Agent::input("go")).await.unwrap().state).unwrap(), "final saw 0");
}

#[tokio::test]
async fn paused_tools_get_their_own_answers_and_repeat_nothing() {
    let log = Log::default();
    let charges = log.clone();
    let ask = Tool::new("ask", "Asks.", move |args: Value, context| {
        let charges = charges.clone();
        async move {
            let charge = |_| async {
                charges.add(format!("charge {}", args["n"]));
                Ok(())
            };
            context.once("charge", charge).await?;
            context.interrupt::<String>(&args["n"])
        }
    });
    // The first call shares a task with the second, so only the journal keeps it from running again.
    let shared = |args: &Value| Vec::from_iter(args.get("shared").map(|_| "key".to_owned()));
    let model = one_turn([
        ("log", json!({ "shared": true })),
        ("ask", json!({ "n": 1, "shared": true })),
        ("ask", json!({ "n": 2 })),
        ("ask", json!({ "n": 3 })),
    ]);
    let tools = [log.tool("log").with_resources(shared), ask.with_resources(shared)];
    let thread =
        Agent::builder(model.clone()).tools(tools).checkpointer(Memory::new()).build().unwrap().thread("t");

    let asked = thread.run(Agent::input("go")).await.unwrap().interrupts;
    assert_eq!(asked.iter().map(|asked| asked.question::<u8>().unwrap()).collect::<Vec<_>>(), [1, 2, 3]);
    let left = thread.answer_each([(&asked[1].id, "two")]).await.unwrap().interrupts;
    assert_eq!(left, [asked[0].clone(), asked[2].clone()]);
    let state = thread.answer_each([(&asked[2].id, "three"), (&asked[0].id, "one")]).await.unwrap().state;

    assert_eq!(texts(&state)[1..], ["one", "two", "three"]);
    assert_eq!(log.lines(), [r#"log {"shared":true}"#, "charge 1", "charge 2", "charge 3"]);
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_new_message_after_a_cancel_keeps_finished_results_and_explains_the_rest() {
    let model = one_turn([
        ("note", json!({ "text": "slow", "wait_ms": 9000 })),
        ("note", json!({ "text": "quick" })),
    ]);
    let agent = Agent::builder(model.clone())
        .channel(&NOTES)
        .tool(note_tool())
        .checkpointer(Memory::new())
        .build()
        .unwrap();
    let (thread, cancel) = (agent.thread("t"), Cancel::new());
    let (cancelled, ()) =
        tokio::join!(thread.run(Agent::input("go")).cancel_on(&cancel).into_future(), async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            cancel.cancel();
        });
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Cancelled);

    let state = thread.run(Agent::input("never mind")).await.unwrap().state;
    assert_eq!(codes(&state), [ToolError::ABANDONED, "ok"]);
    assert!(texts(&state)[0].contains("may have taken effect"));
    assert_eq!(*state.get(&NOTES).unwrap(), ["quick"]);
    let roles: Vec<_> = model.requests()[1].messages.iter().map(|message| message.role().as_str()).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "tool", "user"]);
}

#[tokio::test]
async fn a_new_message_keeps_a_finished_call_that_shares_its_task_with_a_paused_one() {
    let ask = Tool::new("ask", "Asks.", |_: Value, context| async move { context.interrupt::<String>("?") });
    let tools = [note_tool(), ask].map(|tool| tool.with_resources(|_| vec!["shared".to_owned()]));
    let model = one_turn([("note", json!({ "text": "kept" })), ("ask", json!({}))]);
    let thread = Agent::builder(model)
        .channel(&NOTES)
        .tools(tools)
        .checkpointer(Memory::new())
        .build()
        .unwrap()
        .thread("t");
    assert!(thread.run(Agent::input("go")).await.unwrap().is_paused());
    assert!(thread.resume().await.unwrap().is_paused());

    let state = thread.run(Agent::input("never mind")).await.unwrap().state;
    assert_eq!(codes(&state), ["ok", ToolError::ABANDONED]);
    assert_eq!(*state.get(&NOTES).unwrap(), ["kept"]);
}

#[tokio::test]
async fn a_history_from_elsewhere_is_paired_before_it_is_sent() {
    let model = ScriptedModel::new([Message::assistant("done")]);
    let history =
        [Message::user("a"), calling([("gone", json!({}))]), Message::assistant("b"), Message::user("c")];
    Agent::builder(model.clone())
        .build()
        .unwrap()
        .run(Update::new().write(&MESSAGES, history))
        .await
        .unwrap();
    let sent: Vec<_> = model.requests()[0].messages.iter().map(|message| message.role().as_str()).collect();
    assert_eq!(sent, ["user", "assistant", "tool", "assistant", "user"]);
}

#[tokio::test]
async fn tokens_progress_and_usage_are_reported() {
    let work = Tool::new("work", "Works.", |_: Value, context| async move {
        context.progress("half").await;
        Ok("worked")
    });
    let replies = [calling([("work", json!({}))]), Message::assistant("All is done now.")];
    let model = ScriptedModel::new(replies.map(|reply| reply.with_usage(TokenUsage::new(10, 3))));
    let agent = Agent::builder(model).tool(work).build().unwrap();
    let mut run = agent.run(Agent::input("go")).stream(Modes::TOKENS | Modes::CUSTOM);
    let (mut said, mut seen) = (String::new(), Vec::new());
    while let Some(event) = run.next().await {
        match event.kind {
            EventKind::Token(_, Token::Text(text)) => said.push_str(&text),
            EventKind::Token(_, Token::Call { .. }) => {}
            EventKind::Custom(_, custom) if custom.get::<ModelEvent>().is_some() => {}
            EventKind::Custom(_, custom) => seen.push(match custom.get::<ToolEvent>().unwrap() {
                ToolEvent::Started { call, .. } => call.name().to_owned(),
                ToolEvent::Progress { note, .. } => note.to_string(),
                ToolEvent::Finished { result, .. } => result.text().into_owned(),
                other => panic!("{other:?}"),
            }),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(
        (said.as_str(), seen),
        ("All is done now.", ["work", "\"half\"", "worked"].map(String::from).into())
    );
    let usage = run.outcome().await.unwrap().usage;
    assert_eq!(
        ["model_calls", "input_tokens", "total_tokens"].map(|counter| usage.get(counter)),
        [2, 20, 26]
    );
}

#[tokio::test]
async fn of_two_todo_lists_in_one_turn_the_later_wins() {
    let list =
        |content, status| ("write_todos", json!({ "todos": [{ "content": content, "status": status }] }));
    let model = one_turn([list("first", "pending"), list("second", "completed"), list("third", "someday")]);
    let state = Agent::builder(model)
        .middleware(Todos::new())
        .build()
        .unwrap()
        .run(Agent::input("go"))
        .await
        .unwrap()
        .state;
    assert_eq!(state.get(&TODOS).unwrap().first().unwrap().content, "second");
    assert!(texts(&state)[2].contains("in_progress"), "the error lists the valid statuses");
}

#[test]
fn building_reports_every_mistake() {
    let log = Log::default();
    let builder = Agent::builder(ScriptedModel::new([]))
        .middleware(Todos::new())
        .tools([log.tool("write_todos"), log.tool("a b")]);
    insta::assert_snapshot!(builder.interrupt_on("write_todo").build().unwrap_err());
}

#[tokio::test]
async fn a_huge_error_or_panic_keeps_only_its_ends() {
    let fail = Tool::new("fail", "Fails.", |args: Value, _| async move {
        let text = format!("START{}END", "你".repeat(10_000));
        if args["panic"] == true {
            // This skips the panic hook, which would print it all.
            std::panic::resume_unwind(Box::new(text));
        }
        Err::<String, _>(ToolError::new(text).with_code("MINE").into())
    });
    for (limit, most) in [(None, 20_000), (Some(301), 301)] {
        let model = one_turn([("fail", json!({})), ("fail", json!({ "panic": true }))]);
        let agent = limit.into_iter().fold(Agent::deep(model), |agent, bytes| agent.max_error_bytes(bytes));
        let state = agent.tool(fail.clone()).build().unwrap().run(Agent::input("go")).await.unwrap().state;
        assert_eq!(codes(&state), ["MINE", ToolError::TOOL_ERROR]);
        for text in texts(&state) {
            assert!(text.contains("START你") && text.contains("left out") && text.ends_with("你END"));
            assert!(text.len() <= "Error: ".len() + most, "{}", text.len());
        }
    }
}

#[tokio::test]
async fn arguments_that_crash_a_resource_key_only_fail_their_call() {
    let tool = note_tool().with_resources(|args| vec![args["text"].as_str().unwrap().to_owned()]);
    let model = one_turn([("note", json!({ "text": 7 })), ("note", json!({ "text": "a" }))]);
    let agent = Agent::builder(model).channel(&NOTES).tool(tool).build().unwrap();
    assert_eq!(
        codes(&agent.run(Agent::input("go")).await.unwrap().state),
        [ToolError::INVALID_ARGUMENTS, "ok"]
    );
}

#[tokio::test]
async fn keys_connect_calls_through_whole_segments_and_through_each_other() {
    let tool = note_tool()
        .with_resources(|args| args["text"].as_str().unwrap().split(' ').map(Into::into).collect());
    let keys = ["/a/x", "/a-b", "/a/y", "/c", "/ab", "/a/ /c/d", "/ab"];
    let model = one_turn(keys.map(|keys| ("note", json!({ "text": keys }))));
    let agent = Agent::builder(model).channel(&NOTES).tool(tool).build().unwrap();
    let texts = texts(&agent.run(Agent::input("go")).await.unwrap().state);
    assert_eq!(texts.iter().map(|text| &text[text.len() - 1..]).collect::<String>(), "0012031");
}

#[tokio::test]
async fn thousands_of_calls_in_one_reply_all_get_their_results_in_order() {
    let tool = note_tool().with_resources(|args| vec![args["text"].to_string()]);
    let calls =
        (0..4000).map(|n| ToolCall::new(n.to_string(), "note", json!({ "text": (n / 2).to_string() })));
    let model =
        ScriptedModel::new([Message::assistant("").with_tool_calls(calls), Message::assistant("done")]);
    let agent = Agent::builder(model).channel(&NOTES).tool(tool).build().unwrap();
    let texts = texts(&agent.run(Agent::input("go")).await.unwrap().state);
    assert!(texts.into_iter().eq((0..4000).map(|n| format!("{} saw {}", n / 2, n % 2))));
}

#[tokio::test]
async fn stored_data_that_names_a_type_or_constructor_stays_data() {
    let data = json!({
        "lc": 2, "type": "constructor", "id": ["os", "system"], "kwargs": { "command": "exit 1" },
        "__class__": "Popen", "nested": [{ "base64": "AAAA" }, { "remove": "m1" }, { "overwrite": true }, "clear"],
    });
    const KEPT: Channel<Append<Value>> = Channel::new("kept");
    let folder = tempfile::tempdir().unwrap();
    let open = async || graph_checkpoint::Sqlite::open(folder.path().join("runs.db")).await.unwrap();
    let thread = |sqlite| {
        let keep = Tool::new("keep", "Keeps.", |args: Value, _| async move {
            Ok(ToolOutput::from(args.clone()).with_update(Update::new().write(&KEPT, [args])))
        });
        let agent = Agent::builder(one_turn([("keep", data.clone())])).tool(keep).channel(&KEPT);
        agent.checkpointer(sqlite).build().unwrap().thread("t")
    };
    let first = open().await;
    let live = thread(first.clone()).run(Agent::input("go")).await.unwrap().state;
    first.close().await.unwrap();

    let loaded = thread(open().await).state().await.unwrap().state;
    assert_eq!(loaded.get(&KEPT).unwrap().to_vec(), std::slice::from_ref(&data));
    assert_eq!(loaded.get(&MESSAGES).unwrap(), live.get(&MESSAGES).unwrap());
}
