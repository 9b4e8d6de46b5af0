use std::sync::Arc;
use std::time::Duration;

use deep_harness::middleware::{
    Allowance, Budget, ModelFallback, Price, Size, SubAgent, SubAgentSpec, Summarization,
};
use deep_harness::{Agent, DeepAgentBuilder, LimitError, MESSAGES, Tool, call_model};
use deep_models::{ChatRequest, Message, ModelError, ModelErrorKind, ScriptedModel, TokenUsage};
use graph_checkpoint::Memory;
use graph_core::{Channels, Context, START, StateGraph, Status, Update};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{approve, busy, code, done, lines, outage, task, watch};
use crate::stage::{Log, codes, one_turn};

const SECOND: Duration = Duration::from_secs(1);

fn per_task(allowance: Allowance) -> Budget {
    Budget::new().per_task(allowance)
}

/// A graph that knows nothing of agents, and calls the model in a loop.
fn looping(model: &ScriptedModel) -> StateGraph<Channels> {
    let model = model.clone();
    let ask = move |_: Arc<Channels>, context: Context| {
        let model = model.clone();
        async move { call_model(&context, &model, &ChatRequest::new([Message::user("hi")])).await.map(drop) }
    };
    StateGraph::new().node("ask", ask).edge(START, "ask").branch("ask", ["ask"], |_| "ask")
}

#[tokio::test(start_paused = true)]
async fn parallel_subagents_of_every_kind_share_the_calls_exactly() {
    let workers = busy().with_latency(Duration::from_millis(1));
    let (mounted, graph) =
        (Agent::builder(workers.clone()).build().unwrap(), looping(&workers).compile().unwrap());
    let main = one_turn([task("declared"), task("declared"), task("agent"), task("agent"), task("graph")]);
    let agent = Agent::deep(main.clone())
        .subagent(SubAgentSpec::new("declared", "Helps.").model(workers.clone()))
        .subagent(SubAgent::agent("agent", "Helps.", &mounted))
        .subagent(SubAgent::graph("graph", "Helps.", &graph, |_| Update::new(), |_| ""))
        .middleware(per_task(Allowance::new().with_calls(23)));
    let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
    let error = thread.run(Agent::input("go")).await.unwrap_err();
    assert_eq!(error.find::<LimitError>().unwrap().code(), "BUDGET_CALLS");
    assert_eq!((main.requests().len(), workers.requests().len()), (1, 22));
    assert_eq!(thread.usage().await.unwrap().get("model_calls"), 23);
}

#[tokio::test]
async fn a_task_lasts_through_approvals_and_restarts_and_a_thread_through_tasks() {
    let (model, saver) = (busy(), Arc::new(Memory::new()));
    // Built anew for each run, as after a restart.
    let thread = |calls| {
        let budget =
            per_task(Allowance::new().with_calls(calls)).per_thread(Allowance::new().with_tokens(550));
        let agent = Agent::builder(model.clone()).tool(Log::default().tool("work")).interrupt_on("work");
        agent.middleware(budget).checkpointer(saver.clone()).build().unwrap().thread("t")
    };
    for (calls, is_new, total, stop) in
        [(2, true, 2, "CALLS"), (2, false, 2, "CALLS"), (3, false, 3, "CALLS"), (3, true, 5, "TOKENS")]
    {
        let mut result =
            if is_new { thread(calls).run(Agent::input("go")) } else { thread(calls).resume() }.await;
        while let Some(paused) = result.as_ref().ok().filter(|_| model.requests().len() < 9) {
            result = approve(&thread(calls), paused).await;
        }
        assert_eq!((model.requests().len(), code(result)), (total, format!("BUDGET_{stop}")));
    }
}

#[tokio::test]
async fn money_follows_each_models_price() {
    let mut usage = TokenUsage::new(1000, 100);
    (usage.cached_tokens, usage.cache_write_tokens) = (600, 100);
    let small = ScriptedModel::new([done().with_usage(usage)]).with_name("small");
    let big = ScriptedModel::from_fn(|_| {
        Ok(crate::stage::calling([task("helper")]).with_usage(TokenUsage::new(100, 10)))
    });
    let budget = per_task(Allowance::new().with_cost(0.003))
        .with_price("scripted", Price::per_million(10.0, 100.0))
        .with_price("small", Price::per_million(1.0, 5.0).with_cached(0.25).with_cache_write(2.0));
    let agent =
        Agent::deep(big).subagent(SubAgentSpec::new("helper", "Helps.").model(small)).middleware(budget);
    let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
    assert_eq!(code(thread.run(Agent::input("go")).await), "BUDGET_COST");
    assert_eq!(
        thread.usage().await.unwrap().get("cost_nanos"),
        2_000_000 + 300_000 + 150_000 + 200_000 + 500_000
    );
}

#[tokio::test]
async fn a_model_without_a_price_is_never_called() {
    let unpriced = busy().with_name("unpriced");
    let summaries = Summarization::new().with_trigger(Size::Messages(4)).with_keep(Size::Messages(1));
    let refused = ScriptedModel::from_results([Err(ModelError::new(ModelErrorKind::Auth, "no"))]);
    let agents: [DeepAgentBuilder; 3] = [
        Agent::deep(one_turn([task("helper")]))
            .subagent(SubAgentSpec::new("helper", "").model(unpriced.clone())),
        Agent::deep(ScriptedModel::new([done()])).summarization(summaries.with_model(unpriced.clone())),
        Agent::deep(refused).middleware(ModelFallback::to(unpriced.clone())),
    ];
    for agent in agents {
        let agent = agent
            .middleware(Budget::new().with_price("scripted", Price::per_million(1.0, 1.0)))
            .build()
            .unwrap();
        let history: Vec<_> = (0..6).map(|_| Message::user("word ".repeat(99))).collect();
        assert_eq!(code(agent.run(Update::new().write(&MESSAGES, history)).await), "BUDGET_NO_PRICE");
    }
    assert!(unpriced.requests().is_empty());
}

#[tokio::test]
async fn a_plain_graph_takes_a_budget_and_unreported_tokens_are_estimated() {
    let model = ScriptedModel::from_fn(|_| Ok(Message::assistant("word".repeat(100))));
    let graph = looping(&model).attach(per_task(Allowance::new().with_tokens(250))).compile().unwrap();
    assert_eq!(code(graph.run(Update::new()).await), "BUDGET_TOKENS");
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn time_leaves_out_pauses_and_stops_a_call_in_flight() {
    let agent = Agent::builder(busy().with_latency(4 * SECOND))
        .tool(Log::default().tool("work"))
        .interrupt_on("work");
    let agent =
        agent.middleware(per_task(Allowance::new().with_time(10 * SECOND))).checkpointer(Memory::new());
    let thread = agent.build().unwrap().thread("t");
    let paused = thread.run(Agent::input("go")).await.unwrap();
    tokio::time::sleep(3600 * SECOND).await;
    let paused = approve(&thread, &paused).await.unwrap();

    let (events, outcome) = watch(approve(&thread, &paused)).await;
    assert_eq!(
        lines(&events, &["/type", "/code", "/duration_ms"]).last().unwrap(),
        "model_failed BUDGET_TIME 2000"
    );
    assert_eq!(code(outcome), "BUDGET_TIME");
    assert_eq!(code(thread.resume().await), "BUDGET_TIME");
    assert_eq!(thread.run(Agent::input("again")).await.unwrap().status, Status::Paused);
}

#[tokio::test(start_paused = true)]
async fn time_also_stops_a_tool_a_mounted_graph_and_the_wait_for_a_retry() {
    let hang = Tool::new("hang", "Hangs.", |_: Value, _| async {
        tokio::time::sleep(999 * SECOND).await;
        Ok("")
    });
    let idle = |_: Arc<Channels>, _| async {
        tokio::time::sleep(999 * SECOND).await;
        Ok(())
    };
    let graph = StateGraph::new().node("idle", idle).edge(START, "idle").compile().unwrap();
    for agent in [
        Agent::deep(one_turn([("hang", json!({}))])).tool(hang),
        Agent::deep(one_turn([task("graph")])).subagent(SubAgent::graph(
            "graph",
            "",
            &graph,
            |_| Update::new(),
            |_| "",
        )),
        Agent::deep(ScriptedModel::from_results([Err(outage().with_retry_after(50 * SECOND)), Ok(done())])),
    ] {
        let (start, agent) =
            (Instant::now(), agent.middleware(per_task(Allowance::new().with_time(5 * SECOND))));
        assert_eq!(code(agent.build().unwrap().run(Agent::input("go")).await), "BUDGET_TIME");
        assert_eq!(start.elapsed(), 5 * SECOND);
    }
}

#[tokio::test]
async fn a_subagents_own_budget_covers_all_its_tasks_and_ends_only_those() {
    let worker = busy();
    let price = |budget: Budget| budget.with_price("scripted", Price::per_million(1.0, 0.0));
    let helper = SubAgentSpec::new("helper", "Helps.").model(worker.clone());
    let agent = Agent::deep(ScriptedModel::new([
        crate::stage::calling([task("helper"), task("helper")]).with_usage(TokenUsage::new(1, 1)),
        done().with_usage(TokenUsage::new(1, 1)),
    ]))
    .subagent(helper.middleware(price(per_task(Allowance::new().with_calls(3)))))
    .middleware(price(per_task(Allowance::new().with_calls(5))));
    let outcome = agent.build().unwrap().run(Agent::input("go")).await.unwrap();
    assert_eq!((codes(&outcome.state), worker.requests().len()), (vec!["BUDGET_CALLS".to_owned(); 2], 3));
    let counters =
        ["model_calls", "helper/model_calls", "helper/total_tokens", "cost_nanos", "helper/cost_nanos"];
    assert_eq!(counters.map(|name| outcome.usage.get(name)), [5, 3, 330, 302_000, 300_000]);
}

#[tokio::test]
async fn two_budgets_on_one_graph_each_count_a_cost_once_at_their_own_prices() {
    // A reply costs a tenth of the price.
    let priced = |price: f64, most: f64| {
        let budget = Budget::new().per_thread(Allowance::new().with_cost(most));
        budget.with_price("scripted", Price::per_million(price * 1000.0, 0.0))
    };
    for (second, calls) in [(priced(1.0, 1.0), 10), (priced(2.0, 1.0), 5), (priced(0.5, 0.3), 6)] {
        let model = busy();
        let graph = looping(&model).attach(priced(1.0, 1.0)).attach(second).compile().unwrap();
        let thread = graph.with_checkpointer(Memory::new()).thread("t");
        assert_eq!(code(thread.run(Update::new()).await), "BUDGET_COST");
        let spent = thread.usage().await.unwrap().get("cost_nanos");
        assert_eq!((model.requests().len() as u64, spent), (calls, calls * 100_000_000));
    }

    // A second budget counts what the thread's ledger already has.
    let (model, memory) = (busy(), Memory::new());
    let thread =
        |graph: StateGraph<Channels>| graph.compile().unwrap().with_checkpointer(memory.clone()).thread("t");
    code(thread(looping(&model).attach(priced(1.0, 0.4))).run(Update::new()).await);
    code(thread(looping(&model).attach(priced(1.0, 9.0)).attach(priced(2.0, 1.0))).resume().await);
    assert_eq!(model.requests().len(), 4 + 3);
}

#[tokio::test]
async fn two_budgets_on_a_nested_graph_count_each_call_once() {
    let (model, budget) = (busy(), || per_task(Allowance::new().with_calls(4)));
    let graph = looping(&model).attach(budget()).attach(budget()).compile().unwrap();
    let mounted = SubAgent::graph("graph", "Loops.", &graph, |_| Update::new(), |_| "");
    let agent = Agent::deep(one_turn([task("graph")])).subagent(mounted).build().unwrap();
    let usage = agent.run(Agent::input("go")).await.unwrap().usage;
    assert_eq!((model.requests().len(), usage.get("graph/total_tokens")), (4, 440));
}

#[test]
fn amounts_that_are_no_amounts_are_mistakes() {
    let budget =
        per_task(Allowance::new().with_cost(f64::NAN)).with_price("m", Price::per_million(-1.0, 1.0));
    assert_eq!(Agent::builder(busy()).middleware(budget).build().unwrap_err().mistakes().len(), 2);
}
