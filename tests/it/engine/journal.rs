//! Work that a restarted task does not repeat.

use super::support::*;

async fn effect(name: &str) -> NodeResult<usize> {
    Ok(mark(name))
}

fn task<F>(body: impl Fn(Context) -> F + Send + Sync + 'static) -> Node<Doc>
where
    F: Future<Output = NodeResult<DocUpdate>> + Send + 'static,
{
    Node::new("n", move |_, context| body(context))
}

#[tokio::test]
async fn entries_outlive_a_pause_and_are_told_apart_by_occurrence() -> Result<()> {
    let thread = thread(only(task(|context| async move {
        let first = context.once("pay", |_| effect("pay")).await?;
        let second = context.once("pay", |_| effect("pay")).await?;
        let read = context.record("read", |_| effect("read")).await?;
        context.interrupt::<()>("?")?;
        Ok(Doc::update().title(format!("{first} {second} {read}")))
    })));
    thread.run(Doc::update()).await?;
    assert_eq!(thread.answer(()).await?.state.title, "1 2 1");
    assert_eq!(ran(), ["pay", "pay", "read"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn only_once_outlives_a_failure() -> Result<()> {
    let flaky = task(|context| async move {
        context.once("pay", |_| effect("pay")).await?;
        let reads = context.record("read", |_| effect("read")).await?;
        if reads < 3 { Err(NodeError::msg("not yet")) } else { Ok(Doc::update()) }
    });
    let thread = thread(only(flaky.retry(Retry::attempts(2))));
    fails(thread.run(Doc::update()).await, ErrorKind::Node, &["not yet"]);
    thread.resume().await?;
    assert_eq!(ran(), ["pay", "read", "read", "read"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn work_that_was_cut_off_runs_again_with_the_same_key() -> Result<()> {
    let thread = thread(only(task(|context| async move {
        let slow = |key: IdempotencyKey| async move {
            mark(&key.to_string());
            tokio::time::sleep(2 * SECOND).await;
            Ok(())
        };
        context.once("pay", slow).await.map(|()| Doc::update())
    })));
    assert!(tokio::time::timeout(SECOND, thread.run(Doc::update())).await.is_err());
    thread.resume().await?;
    thread.rerun(&before(&thread, "n").await).await?;
    let [cut_off, resumed, rerun] = &ran()[..] else { panic!("three tries are expected") };
    assert_eq!(cut_off, resumed);
    assert_ne!(resumed, rerun);
    Ok(())
}

#[tokio::test]
async fn a_result_is_never_given_for_another_request() -> Result<()> {
    let thread = thread(only(task(|context| async move {
        context.once(Effect::new("pay").request(context.get::<u32>()?), |_| effect("pay")).await?;
        context.interrupt::<()>("?").map(|()| Doc::update())
    })));
    thread.run(Doc::update()).provide(5_u32).await?;
    fails(thread.answer(()).provide(6_u32).await, ErrorKind::Incompatible, &["`pay`", "different request"]);
    assert_eq!(thread.resume().provide(5_u32).await?.status, Status::Done);
    assert_eq!(ran(), ["pay"]);
    Ok(())
}

#[tokio::test]
async fn what_happened_inside_recalled_work_is_not_taken_for_what_follows() -> Result<()> {
    /// Asks, journals and nests, each with a result that tells which call it was.
    async fn round(context: &Context, name: &str) -> NodeResult<String> {
        let child = only(node("n")).compile()?;
        let title = context.run(&child, Doc::update().title(name)).await?.title;
        let paid = context.once("pay", |_| async { Ok(name.to_owned()) }).await?;
        Ok(format!("{title} {paid} {}", context.interrupt::<String>(name)?))
    }
    let thread = thread(only(task(|context| async move {
        let first = context.once("outer", |_| round(&context, "first")).await?;
        Ok(Doc::update().log([first, round(&context, "second").await?]))
    })));
    thread.run(Doc::update()).await?;
    thread.answer("1").await?;
    assert_eq!(thread.answer("2").await?.state.log, ["first first 1", "second second 2"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn concurrent_work_is_recalled_whatever_its_order() -> Result<()> {
    let thread = thread(only(task(|context| async move {
        let slow = context.once("slow", |_| async {
            tokio::time::sleep(SECOND).await;
            effect("slow").await
        });
        tokio::try_join!(slow, context.once("quick", |_| effect("quick")))?;
        context.interrupt::<()>("?").map(|()| Doc::update())
    })));
    thread.run(Doc::update()).await?;
    thread.answer(()).await?;
    assert_eq!(ran(), ["quick", "slow"]);
    Ok(())
}

#[tokio::test]
async fn an_update_can_be_journalled() -> Result<()> {
    let thread = thread(only(task(|context| async move {
        let work = |_| async { Ok(context.save_update::<Doc>(&Doc::update().count(mark("work") as u32))?) };
        let saved = context.once("work", work).await?;
        context.interrupt::<()>("?")?;
        Ok(context.load_update(&saved)?.into())
    })));
    thread.run(Doc::update()).await?;
    assert_eq!(thread.answer(()).await?.state.count, 1);
    assert_eq!(ran(), ["work"]);
    Ok(())
}

#[derive(Clone, Default, State)]
struct Deck {
    #[reducer(by_id)]
    cards: List<Card>,
}

#[tokio::test]
async fn an_id_that_recalled_work_gave_out_is_not_given_again() -> Result<()> {
    let add = |text: &str| Update::<Deck>::from(Deck::update().cards([Card { id: None, text: text.into() }]));
    let thread = thread(only(Node::new("n", move |deck: Arc<Deck>, context: Context| async move {
        let draft = |_| async {
            let mut update = add("inside");
            context.preview(deck, &mut update)?;
            Ok(context.save_update(&update)?)
        };
        let saved = context.once("draft", draft).await?;
        context.interrupt::<()>("?")?;
        Ok(context.load_update::<Deck>(&saved)?.and(add("after")))
    })));
    thread.run(Deck::update()).await?;
    let cards = thread.answer(()).await?.state.cards;
    assert_eq!(Vec::from_iter(cards.iter().map(|card| &card.text)), ["inside", "after"]);
    thread.replay().assert_same().await;
    Ok(())
}

#[tokio::test]
async fn what_was_recorded_can_be_saved_at_once_and_held_to_its_request() -> Result<()> {
    let thread = thread(only(task(|context| async move {
        let amount = context.get::<u32>()?;
        context.record(Effect::new("pay").request(amount).exact(), |_| effect("pay")).await?;
        context.save_recorded().await?;
        if mark("try") == 1 { Err(NodeError::msg("not yet")) } else { Ok(Doc::update()) }
    })));
    fails(thread.run(Doc::update()).provide(5_u32).await, ErrorKind::Node, &["not yet"]);
    fails(thread.resume().provide(6_u32).await, ErrorKind::Incompatible, &["different request"]);
    thread.resume().provide(5_u32).await?;
    assert_eq!(ran(), ["pay", "try", "try"]);
    Ok(())
}
