//! What runs is what the rules judged: after an edit, and with numbers in quotes.

use deep_harness::backend::{FILES, FileData};
use deep_harness::middleware::{FileOperation, Permission, SubAgentSpec};
use deep_harness::{Agent, ApprovalRequest, ApprovalResponse, ApprovalRule, Decision, DecisionKind, Tool};
use deep_models::ToolSpec;
use graph_checkpoint::Memory;
use graph_core::{Channels, Outcome};
use serde_json::{Value, json};

use super::{approve, task};
use crate::stage::{codes, one_turn, texts};

#[derive(Debug, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Payment {
    cents: u32,
    account: String,
    rate: Option<f64>,
    #[serde(default)]
    parts: Vec<Payment>,
}

fn pay() -> Tool {
    Tool::new("pay", "Pays.", async |payment: Payment, _| Ok(json!(payment)))
}

fn edit(tool: &str, arguments: Value) -> ApprovalResponse {
    Decision::edit(tool, arguments).into()
}

fn asked(outcome: &Outcome<Channels>) -> ApprovalRequest {
    ApprovalRequest::of(outcome.interrupts.first().expect("it waits")).unwrap()
}

#[tokio::test]
async fn a_quoted_number_is_a_number_where_the_schema_takes_no_text() {
    let schema = json!({ "type": "object", "additionalProperties": { "$ref": "#/$defs/count" },
        "$defs": { "count": { "anyOf": [{ "$ref": "#/$defs/count" }, { "type": "integer" }] } },
        "properties": {
            "either": { "type": ["string", "integer"] },
            "any": {},
            "pair": { "type": "array", "prefixItems": [{ "type": "string" }, { "type": "number" }] },
        },
    });
    let echo = Tool::from_spec(ToolSpec::new("echo", "Echoes.", schema), async |given: Value, _| Ok(given));
    let model = one_turn([
        (
            "pay",
            json!({ "cents": "40", "account": "7", "rate": "0.5", "parts": [{ "cents": " 2", "account": "1" }] }),
        ),
        ("echo", json!({ "either": "1", "any": "2", "pair": ["3", "-4.5"], "more": "5", "half": "5.5" })),
        ("pay", json!({ "cents": "40 cents", "account": "7" })),
    ]);
    let agent = Agent::builder(model).tools([pay(), echo]).build().unwrap();
    let state = agent.run(Agent::input("go")).await.unwrap().state;
    assert_eq!(codes(&state), ["ok", "ok", "INVALID_ARGUMENTS"]);
    let part = json!({ "cents": 2, "account": "1", "rate": null, "parts": [] });
    assert_eq!(
        [0, 1].map(|call| texts(&state)[call].parse::<Value>().unwrap()),
        [
            json!({ "cents": 40, "account": "7", "rate": 0.5, "parts": [part] }),
            json!({ "either": "1", "any": "2", "pair": ["3", -4.5], "more": 5, "half": "5.5" }),
        ]
    );
}

#[tokio::test]
async fn a_rule_sees_a_quoted_number_as_the_tool_will() {
    let large = ApprovalRule::new("pay").when(|call| call.sendable_arguments()["cents"].as_u64() > Some(100));
    let agent = Agent::builder(one_turn([("pay", json!({ "cents": "900", "account": "a" }))])).tool(pay());
    let thread = agent.interrupt_on(large).checkpointer(Memory::new()).build().unwrap().thread("t");
    assert_eq!(asked(&thread.run(Agent::input("go")).await.unwrap()).action_requests[0].args["cents"], 900);
    let state = thread.answer(edit("pay", json!({ "cents": "800", "account": "a" }))).await.unwrap().state;
    assert!(codes(&state) == ["ok"] && texts(&state)[0].contains(r#""cents":800"#), "{:?}", texts(&state));
}

#[tokio::test]
async fn an_edit_that_does_not_fit_the_tool_leaves_the_question_open() {
    for is_nested in [false, true] {
        let payer = one_turn([("pay", json!({ "cents": 5, "account": "a", "memo": "the model's" }))]);
        let model = if is_nested { one_turn([task("payer")]) } else { payer.clone() };
        let agent = Agent::deep(model).tool(pay()).subagent(SubAgentSpec::new("payer", "Pays.").model(payer));
        let thread = agent.interrupt_on("pay").checkpointer(Memory::new()).build().unwrap().thread("t");
        let paused = thread.run(Agent::input("go")).await.unwrap();
        for (arguments, why) in [
            (json!({ "cnets": 4, "account": "a" }), "`cnets`"),
            (json!({ "cents": 4, "account": "a", "rat": 0.5 }), "`rat`"),
            (json!({ "cents": 4, "account": "a", "parts": [{ "cents": 1, "acount": "b" }] }), "`acount`"),
            (json!({ "account": "a" }), "`cents`"),
            (json!({ "cents": "four", "account": "a" }), "integer"),
            (json!({ "cents": -4, "account": "a" }), "u32"),
        ] {
            let error = thread.answer(edit("pay", arguments)).await.unwrap_err();
            assert!(error.to_string().contains(why), "{error}");
            assert_eq!(thread.state().await.unwrap().interrupts, paused.interrupts);
        }
        let good = edit("pay", json!({ "cents": 4, "account": "a", "memo": "the model's" }));
        assert_eq!(codes(&thread.answer(good).await.unwrap().state), ["ok"]);
    }
}

#[tokio::test]
async fn an_edit_that_comes_under_another_rule_is_asked_about_under_that_rule() {
    let write = |path: &str| json!({ "file_path": path, "content": "x" });
    let start = async || {
        let agent = Agent::deep(one_turn([("write_file", write("/a"))]))
            .interrupt_on("write_file")
            .interrupt_on(ApprovalRule::new("delete").allow([DecisionKind::Reject]))
            .permissions([Permission::interrupt([FileOperation::Write], ["/vault/**"])]);
        let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
        thread.run(Agent::input("go").write(&FILES, [("/keep", FileData::from("kept"))])).await.unwrap();
        thread
    };
    let paths =
        |state: &Channels| state.get(&FILES).unwrap().keys().map(ToString::to_string).collect::<Vec<_>>();

    let thread = start().await;
    let paused = thread.answer(edit("delete", json!({ "file_path": "/keep" }))).await.unwrap();
    assert_eq!(asked(&paused).review_configs[0].allowed_decisions, [DecisionKind::Reject]);
    approve(&thread, &paused).await.unwrap_err();
    let state = thread.answer(asked(&paused).reject_all("")).await.unwrap().state;
    assert_eq!((codes(&state), paths(&state)), (vec!["REJECTED".to_owned()], vec!["/keep".to_owned()]));

    let thread = start().await;
    let paused = thread.answer(edit("write_file", write("/vault/b"))).await.unwrap();
    assert_eq!(asked(&paused).action_requests[0].args, write("/vault/b"));
    assert_eq!(paths(&approve(&thread, &paused).await.unwrap().state), ["/keep", "/vault/b"]);
    assert!(thread.replay().await.unwrap().difference.is_none());

    assert_eq!(
        paths(&start().await.answer(edit("write_file", write("/b"))).await.unwrap().state),
        ["/b", "/keep"]
    );
}
