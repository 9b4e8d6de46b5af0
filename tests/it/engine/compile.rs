//! The mistakes that `compile` finds.

use graph_core::reducer::{Last, Sum};

use super::support::*;

#[test]
fn every_mistake_is_reported_at_once_with_its_line() {
    #[derive(Clone, Default, State)]
    struct Other {
        title: u8,
    }
    const WORK: Target<u8> = Target::new("work");
    let other = only(Node::<Other>::new("n", |_, _| async { Ok(()) })).compile().unwrap();
    let graph = StateGraph::new()
        .node("a", logs)
        .node("a", logs)
        .node(END, logs)
        .add_node(Node::new("b", logs).before("hook", logs).after("hook", logs).routes_to(["nowhere"]))
        .worker(&WORK, |_, doc, context| logs(doc, context))
        .add_node(
            Node::worker(&Target::<u8>::new("odd"), |_, doc, context| logs(doc, context))
                .default_payload(|_| true),
        )
        .subgraph("sub", &other)
        .edge("a", "ghost")
        .edge(END, "a")
        .edge("a", START)
        .edge("a", "work")
        .join(["a", "phantom"], "b")
        .branch("b", ["spectre"], |_| END)
        .interrupt_before(["wraith"]);
    let expected = [
        "`a` is added twice",
        "cannot be named",
        "two hooks named `hook`",
        "`nowhere`",
        "`title`",
        "nothing leaves START",
        "`ghost`",
        "starts at END",
        "leads to START",
        "`work` takes one",
        "`phantom`",
        "`spectre`",
        "`wraith`",
        "default payload of `odd`",
    ];
    let error = fails(graph.compile(), ErrorKind::Compile, &expected);
    assert!(error.message().contains("14 mistakes"), "{error}");
    assert_eq!(error.message().matches(file!()).count(), 13, "{error}");
}

#[test]
fn two_declarations_of_a_channel_must_agree() {
    let graph =
        || only(Node::<Channels>::new("n", |_, _| async { Ok(()) })).channel(&Channel::<Sum<u8>>::new("x"));
    assert!(graph().channel(&Channel::<Sum<u8>>::new("x")).compile().is_ok());
    fails(
        graph().channel(&Channel::<Last<u8>>::new("x")).compile(),
        ErrorKind::Compile,
        &["`x`", "Sum<u8>", "Last<u8>"],
    );
    fails(
        graph().channel(&Channel::<Sum<u8>>::new("x").private()).compile(),
        ErrorKind::Compile,
        &["options"],
    );
}

#[test]
fn unreachable_nodes_are_listed_but_allowed() {
    assert_eq!(interview().node("island", logs).compile().unwrap().unreachable_nodes(), ["island"]);
}

#[test]
fn a_branch_without_targets_is_an_entry() {
    assert!(StateGraph::<Doc>::new().branch(START, [""; 0], |_| END).compile().is_ok());
}
