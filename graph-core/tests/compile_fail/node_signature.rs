use std::sync::Arc;

use graph_core::{Context, NodeResult, State, StateGraph};

#[derive(Clone, Default, State)]
struct Review {
    rounds: u32,
}

async fn lacks_context(_: Arc<Review>) -> NodeResult<()> {
    Ok(())
}

async fn takes_the_state_by_value(_: Review, _: Context) -> NodeResult<()> {
    Ok(())
}

async fn returns_a_number(_: Arc<Review>, _: Context) -> NodeResult<u32> {
    Ok(1)
}

async fn returns_no_result(_: Arc<Review>, _: Context) -> ReviewUpdate {
    Review::update()
}

fn is_not_async(_: Arc<Review>, _: Context) -> NodeResult<()> {
    Ok(())
}

fn main() {
    let graph = StateGraph::<Review>::new;
    let _ = graph().node("n", lacks_context);
    let _ = graph().node("n", takes_the_state_by_value);
    let _ = graph().node("n", returns_a_number);
    let _ = graph().node("n", returns_no_result);
    let _ = graph().node("n", is_not_async);
}
