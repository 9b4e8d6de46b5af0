//! Limits on each user's rate and spending.

use std::time::Duration;

use deep_harness::Agent;
use deep_harness::middleware::{Allowance, Budget, Price, SubAgentSpec, UserBudget};
use deep_models::{
    ChatModel, ChatRequest, Delta, DeltaSink, Message, ModelError, ScriptedModel, ToolCall, async_trait,
};
use futures::future::join_all;
use graph_checkpoint::Memory;
use graph_core::VirtualClock;
use graph_server::{ErrorKind, Server};
use serde_json::json;

use super::{KEY, user, with_users};
use crate::support::{Served, TestServer, free, until};

/// No test crosses the end of it.
const AGES: Duration = Duration::from_secs(1000 * 365 * 86_400);

#[tokio::test]
async fn replicas_share_a_users_count_of_requests() {
    let (database, limit) = (Memory::new(), |server: Server| with_users(server).max_user_requests(100, AGES));
    let replicas =
        [Served::<true>::on(database.clone(), limit).await, Served::<true>::on(database, limit).await];
    let clients = [user(&replicas[0], "ada"), user(&replicas[1], "ada")];
    let answers = join_all(clients.iter().cycle().take(120).map(|ada| ada.get("/info"))).await;
    let count = |wanted| answers.iter().filter(|answer| answer.status == wanted).count();
    assert_eq!((count(200), count(429)), (100, 20));

    let refused = user(&replicas[0], "ada").get("/info").await;
    assert!(refused.header("retry-after").parse::<u64>().unwrap() > 86_400);
    for other in [user(&replicas[0], "bob"), replicas[0].with("x-api-key", KEY)] {
        assert_eq!(other.get("/info").await.status, 200);
    }
    let without_users = Server::new(Memory::new()).max_user_runs(1, AGES).start().await;
    assert_eq!(without_users.err().unwrap().kind(), ErrorKind::Settings);
}

#[tokio::test]
async fn the_count_of_runs_outlasts_a_restart_and_starts_again_with_the_next_period() {
    let clock = VirtualClock::start();
    let (database, limit) = (Memory::new(), |server: Server| with_users(server).max_user_runs(2, AGES));
    let server = TestServer::on(database.clone(), limit).await;
    let ada = user(&server, "ada");
    let refused = json!({ "assistant_id": "steps", "input": { "no_such_channel": 1 } });
    for (run, status) in [(free("a", 1), 200), (refused, 422), (free("a", 1), 200), (free("a", 1), 429)] {
        assert_eq!(ada.post("/runs", run).await.status, status);
    }
    server.stop().await;

    let server = TestServer::on(database, limit).await;
    let (status, why) = user(&server, "ada").post("/runs", free("a", 1)).await.refusal().await;
    assert!(status == 429 && why.contains("2 runs"), "{why}");
    user(&server, "bob").call("/runs/wait", free("b", 1)).await;
    clock.advance(AGES);
    user(&server, "ada").call("/runs/wait", free("a", 1)).await;
}

#[tokio::test]
async fn a_users_budget_counts_sub_agents_and_holds_on_another_worker() {
    let database = Memory::new();
    let serve = async || {
        let arguments = json!({ "subagent_type": "helper", "description": "Help" });
        let task = Message::assistant("").with_tool_call(ToolCall::new("c", "task", arguments));
        let turns = [task, Message::assistant("Helped."), Message::assistant("Done.")];
        let model = ScriptedModel::new(turns.iter().cycle().take(12).cloned().collect::<Vec<_>>());
        let prices = Budget::new().with_price(model.name(), Price::per_million(1.0, 1.0));
        let budget = UserBudget::new(database.clone(), Allowance::new().with_calls(3), AGES, prices);
        let helper = SubAgentSpec::new("helper", "Helps");
        let agent = Agent::deep(model).subagent(helper).middleware(budget.clone()).build().unwrap();
        let configure =
            |server: Server| with_users(server).graph("agent", &agent).error_codes(deep_harness::error_code);
        (Served::<true>::on(database.clone(), configure).await, budget)
    };
    let (first, budget) = serve().await;
    let run =
        json!({ "assistant_id": "agent", "input": { "messages": [{ "role": "user", "content": "Go" }] } });
    assert!(user(&first, "ada").call("/runs/wait", run.clone()).await["messages"].is_array());
    let spent = budget.spending("ada").await.unwrap();
    assert!(spent.model_calls == 3 && spent.tokens > 0 && spent.cost > Some(0.0), "{spent:?}");

    first.stop().await;
    let (second, _) = serve().await;
    let refused = user(&second, "ada").call("/runs/wait", run.clone()).await;
    assert_eq!(refused["__error__"]["error"], "BUDGET_CALLS");
    assert!(user(&second, "bob").call("/runs/wait", run).await["messages"].is_array());
}

/// Writes 10,000 tokens, and never ends.
struct Endless;

#[async_trait]
impl ChatModel for Endless {
    async fn complete(&self, _: &ChatRequest) -> Result<Message, ModelError> {
        std::future::pending().await
    }

    async fn stream(&self, request: &ChatRequest, sink: &mut dyn DeltaSink) -> Result<Message, ModelError> {
        sink.send(Delta::Text("more".repeat(10_000))).await;
        self.complete(request).await
    }
}

#[tokio::test]
async fn a_reply_that_is_stopped_midway_is_charged() {
    let database = Memory::new();
    let budget = UserBudget::new(database.clone(), Allowance::new().with_tokens(10_000), AGES, Budget::new());
    let agent = Agent::builder(Endless).middleware(budget.clone()).build().unwrap();
    let configure =
        |server: Server| with_users(server).graph("agent", &agent).error_codes(deep_harness::error_code);
    let server = TestServer::on(database, configure).await;
    let ada = user(&server, "ada");
    let input = json!({ "messages": [{ "role": "user", "content": "Go" }] });
    let run = json!({ "assistant_id": "agent", "input": input, "stream_mode": "messages-tuple" });
    let mut stream = ada.post("/runs/stream", run.clone()).await;
    while !stream.event().await.unwrap().data.to_string().contains("moremore") {}
    ada.send("POST", &format!("{}/cancel", stream.header("content-location")), "").await;

    until(async || budget.spending("ada").await.unwrap().tokens > 10_000).await;
    assert_eq!(ada.call("/runs/wait", run).await["__error__"]["error"], "BUDGET_TOKENS");
}
