//! Hooks before, around and after a node.

use super::support::*;

/// Logs its name with the number of lines that it saw.
fn sees(name: &'static str) -> impl Fn(Arc<Doc>, Context) -> std::future::Ready<NodeResult<DocUpdate>> {
    move |doc, _| std::future::ready(Ok(Doc::update().log([format!("{name}{}", doc.log.len())]).title(name)))
}

async fn wraps(name: &str, doc: Arc<Doc>, next: Next<Doc>) -> NodeResult<Command<Doc>> {
    mark(name);
    Ok(next.run(doc).await?.and(Doc::update().log([name])))
}

#[tokio::test]
async fn each_sees_earlier_writes_and_all_fold_into_one_step() -> Result<()> {
    let hooked = Node::new("n", sees("n"))
        .after("y", sees("y"))
        .around("outer", |doc, _, next| wraps("outer", doc, next))
        .before("a", sees("a"))
        .around("inner", |doc, _, next| wraps("inner", doc, next))
        .before("b", sees("b"))
        .after("z", sees("z"));
    let thread = thread(only(hooked));
    let state = thread.run(Doc::update()).await?.state;
    assert_eq!(state.log, ["a0", "b1", "n2", "inner", "outer", "y5", "z6"]);
    assert_eq!(state.title, "z");
    assert_eq!(ran(), ["outer", "inner"]);
    assert_eq!(thread.history().await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn a_before_hook_can_skip_the_rest_and_route() -> Result<()> {
    let skip = |_, _| async { Ok(Command::new(Doc::update().log(["skipped"])).goto("other").skip_rest()) };
    let graph = only(node("n").before("gate", skip).after("never", logs)).node("other", logs);
    assert_eq!(run(graph).await?.log, ["skipped", "other"]);
    assert_eq!(ran(), ["other"]);
    Ok(())
}

#[tokio::test]
async fn an_around_hook_keeps_only_the_result_that_it_returns() -> Result<()> {
    let twice = Node::new("n", sees("n")).around("twice", |doc, context, next| async move {
        drop(next.run(doc.clone()).await?);
        next.run(context.preview(doc, &mut Doc::update().log(["only shown"]).into())?).await
    });
    assert_eq!(run(only(twice)).await?.log, ["n1"]);
    Ok(())
}

#[tokio::test]
async fn a_question_is_keyed_by_its_hook_so_others_can_be_added() -> Result<()> {
    let memory = Memory::new();
    let asked = thread_in(&memory, only(Node::new("n", asks))).run(Doc::update()).await?.interrupts;
    let thread = thread_in(&memory, only(Node::new("n", asks).before("new", asks)));
    let outcome = thread.answer("for the node").await?;
    assert_ne!(outcome.interrupts[0].id, asked[0].id);
    assert_eq!(thread.answer("for the hook").await?.state.log, ["for the hook", "for the node"]);
    Ok(())
}

#[tokio::test]
async fn a_swallowed_pause_still_holds_the_node_back() -> Result<()> {
    let swallow = |_, context: Context| async move {
        assert!(context.interrupt::<bool>("May I?").is_err_and(|error| error.is_suspension()));
        Ok(())
    };
    let hooked_before = node("n").before("gate", swallow);
    let hooked_around = node("n").around("gate", move |doc, context, next| async move {
        swallow(doc.clone(), context).await?;
        next.run(doc).await
    });
    for hooked in [hooked_before, hooked_around] {
        assert!(thread(only(hooked)).run(Doc::update()).await?.is_paused());
        assert_nothing_ran();
    }
    Ok(())
}
