//! Reaching the store from a node.

use super::support::*;

fn remembers() -> StateGraph<Doc> {
    only(Node::new("n", |_, context: Context| async move {
        Ok(context.store()?.put(&["seen"], "n", json!(true)).await?)
    }))
}

#[tokio::test]
async fn a_nested_graph_uses_the_outermost_store_or_else_its_own() -> Result<()> {
    for has_outer in [true, false] {
        let (outer, inner) = (Memory::new(), Memory::new());
        let child = around(remembers()).compile()?.with_store(inner.clone());
        let parent = only(Node::<Doc>::subgraph("n", &child)).compile()?;
        (if has_outer { parent.with_store(outer.clone()) } else { parent }).run(Doc::update()).await?;
        assert_eq!(outer.get(&["seen"], "n").await?.is_some(), has_outer);
        assert_eq!(inner.get(&["seen"], "n").await?.is_some(), !has_outer);
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_store_is_an_error_with_a_remedy() {
    fails(run(remembers()).await, ErrorKind::NoStore, &["with_store"]);
}
