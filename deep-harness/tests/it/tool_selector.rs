//! A model chooses the tools.

use deep_harness::middleware::ToolSelector;
use deep_harness::{Agent, AgentBuilder, Decision, error_code};
use deep_models::structured::Structured;
use deep_models::{Message, ScriptedModel};
use graph_checkpoint::Memory;
use serde_json::json;

use crate::stage::{Log, calling};

fn choosing(tools: &[&str]) -> Message {
    calling([("select_tools", json!({ "tools": tools }))])
}

fn agent(model: &ScriptedModel, selector: ToolSelector) -> AgentBuilder {
    Agent::builder(model.clone())
        .tools(["a", "b", "c", "d"].map(|name| Log::default().tool(name)))
        .middleware(selector)
}

fn offered(model: &ScriptedModel) -> Vec<String> {
    model.requests().iter().map(|request| request.tools.iter().map(|tool| tool.name()).collect()).collect()
}

#[tokio::test]
async fn it_is_asked_once_for_each_user_message() {
    let chooser = ScriptedModel::new([choosing(&["d", "c", "c", "a", "b"]), choosing(&["b"])]);
    let model = ScriptedModel::new([
        calling([("a", json!({}))]),
        Message::assistant("Use b?"),
        Message::assistant("done"),
    ]);
    let selector = ToolSelector::new().with_model(chooser.clone()).with_max_tools(2).always_include(["d"]);
    let thread =
        agent(&model, selector).interrupt_on("a").checkpointer(Memory::new()).build().unwrap().thread("t");

    assert!(thread.run(Agent::input("Go")).await.unwrap().is_paused());
    thread.answer(json!({ "decisions": [Decision::Approve] })).await.unwrap();
    assert_eq!(chooser.requests().len(), 1);
    thread.run(Agent::input("Yes")).await.unwrap();
    assert_eq!(offered(&model), ["acd", "acd", "bd"]);
    let asked = chooser.requests()[1].messages.last().unwrap().text().into_owned();
    assert!(asked.contains("Use b?") && asked.ends_with("Yes"));
}

#[tokio::test]
async fn a_bad_choice_goes_back_once_and_then_fails_or_offers_all() {
    let chooser = ScriptedModel::from_fn(|_| Ok(choosing(&["z"])));
    let (model, selector) =
        (ScriptedModel::new([Message::assistant("done")]), ToolSelector::new().with_model(chooser.clone()));
    let run = |selector| agent(&model, selector).build().unwrap().run(Agent::input("Go"));

    assert_eq!(error_code(&run(selector.clone()).await.unwrap_err()), Some("STRUCTURED_OUTPUT"));
    assert!(chooser.requests()[1].messages.last().unwrap().text().contains("no tool `z`"));
    run(selector.offer_all_on_failure()).await.unwrap();
    assert_eq!((offered(&model), chooser.requests().len()), (vec!["abcd".to_owned()], 4));
}

#[tokio::test]
async fn the_answers_tool_is_always_offered_and_a_misspelt_tool_is_a_mistake() {
    let model = ScriptedModel::new([choosing(&["a"]), Message::assistant("1")]);
    let built =
        agent(&model, ToolSelector::new()).response_format(Structured::<u8>::new().with_name("N")).build();
    built.unwrap().run(Agent::input("Go")).await.unwrap();
    assert_eq!(offered(&model), ["select_tools", "aN"]);

    let error = agent(&model, ToolSelector::new().always_include(["e"])).build().unwrap_err();
    assert!(error.to_string().contains("`e`"));
}
