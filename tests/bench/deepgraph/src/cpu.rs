//! Two nodes that compute, one after the other or in one step.

use deepgraph::graph::{Node, START, State, StateGraph};
use graph_bench::{Measured, timed};

#[derive(Clone, Default, State)]
struct Total {
    #[reducer(sum)]
    total: u64,
}

pub(crate) enum Order {
    Sequence,
    Parallel,
}

pub(crate) async fn two_nodes(rounds: u64, order: Order) -> Measured {
    let node = |name: &str, seed| {
        Node::<Total>::new(name, move |_, _| async move { Ok(Total::update().total(scramble(seed, rounds))) })
            .cpu_bound()
    };
    let before_second = match order {
        Order::Sequence => "first",
        Order::Parallel => START,
    };
    let graph = StateGraph::<Total>::new()
        .add_node(node("first", 1))
        .add_node(node("second", 2))
        .edge(START, "first")
        .edge(before_second, "second")
        .compile()?;
    timed(async { Ok(graph.run(Total::update()).await?.state.total) }).await
}

/// Each round needs the one before, so the compiler can skip none.
fn scramble(seed: u64, rounds: u64) -> u64 {
    (0..rounds).fold(seed, |x, round| (x ^ round).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29)) >> 32
}
