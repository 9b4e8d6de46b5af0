//! Mermaid and DOT.

use super::support::*;

fn sample() -> Graph<Doc> {
    let awkward = "say \"hi\" <b>\\\n你";
    StateGraph::new()
        .name("review")
        .node("triage", logs)
        .subgraph("expert", &interview().compile().unwrap())
        .add_node(node(awkward).routes_to(["triage"]))
        .add_node(node("end").defer())
        .edge(START, "triage")
        .branch("triage", ["expert", awkward, END], |_| END)
        .join(["expert", awkward], "end")
        .compile()
        .unwrap()
}

#[test]
fn mermaid() {
    insta::assert_snapshot!(sample().to_mermaid());
}

#[test]
fn dot() {
    insta::assert_snapshot!(sample().to_dot());
}
