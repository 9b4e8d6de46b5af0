//! Updates and destinations that come with a resume.

use super::*;

/// Pays once, asks twice, and logs the answers with the title that it sees.
async fn checkout(doc: Arc<Doc>, context: Context) -> NodeResult<DocUpdate> {
    context.once("pay", |_| async { Ok(mark("paid")) }).await?;
    let (first, second): (String, String) = (context.interrupt(1)?, context.interrupt(2)?);
    Ok(Doc::update().log([format!("{first} {second} {}", doc.title)]))
}

fn shop() -> StateGraph<Doc> {
    let inner = around(only(Node::new("n", checkout))).compile().unwrap();
    StateGraph::new()
        .node("own", checkout)
        .add_node(Node::subgraph("deep", &inner))
        .add_node(node("sibling"))
        .add_node(node("extra"))
        .edge(START, "own")
        .edge(START, "deep")
        .edge(START, "sibling")
}

#[tokio::test]
async fn a_paused_step_loses_nothing_to_an_update() -> Result<()> {
    let memory = Memory::new();
    let (typed, thread) = both(&memory, shop());
    let answer_all = |paused: &Outcome<Values>, answer: &str| {
        Start::new().answer_each(paused.interrupts.iter().map(|asked| (asked.id.clone(), json!(answer))))
    };
    let paused = go(&thread, input(json!({ "title": "old" }))).await?;
    let paused = go(&thread, answer_all(&paused, "one")).await?;
    ran();

    // The questions that it does not answer are asked again.
    let paused_anew = go(&thread, Start::new().update(json!({ "count": 10 }))).await?;
    assert_eq!(paused_anew.interrupts.len(), 2);
    assert!(paused_anew.interrupts.iter().all(|asked| asked.question::<u8>().unwrap() == 2));
    fails(thread.prepare(answer_all(&paused, "stale")).await, ErrorKind::UnknownInterrupt, &[]);

    let command =
        answer_all(&paused_anew, "two").update(json!({ "title": "new" })).goto(json!(["extra", "own", END]));
    let done = values(&thread, command).await?;
    assert_eq!(done["log"], json!(["before", "one two old", "after", "one two new", "sibling", "extra"]));
    assert_eq!(done["count"], 14);
    let mut since = ran();
    since.sort();
    assert_eq!(since, ["after", "extra"]);

    assert!(typed.replay().await?.difference.is_none());
    assert!(Archive::new(memory).check().await?.is_sound());
    Ok(())
}

#[tokio::test]
async fn a_command_can_be_rolled_back() -> Result<()> {
    let memory = Memory::new();
    let (_, thread) = both(&memory, shop());
    let paused = go(&thread, input(json!({}))).await?;
    let earlier = json!(thread.state().await?);
    let answers = paused.interrupts.iter().map(|asked| (asked.id.clone(), json!("one")));
    go(&thread, Start::new().answer_each(answers).update(json!({ "title": "new" }))).await?;
    Archive::new(memory).roll_back(thread.id(), 2).await?;
    assert_eq!(json!(thread.state().await?), earlier);
    Ok(())
}

const SQUARE: Target<u32> = Target::new("square");

fn squares() -> StateGraph<Doc> {
    only(node("n")).worker(&SQUARE, |n, _, _| async move { Ok(Doc::update().count(n * n)) })
}

#[tokio::test]
async fn destinations_carry_payloads() -> Result<()> {
    let thread = on_json(squares());
    let send = |input: Value| json!({ "node": "square", "input": input });
    let sends = Start::new().goto(json!([send(json!(2)), send(json!(3)), "n"]));
    assert_eq!(values(&thread, sends).await?["count"], 14);

    for (goto, part) in [
        (send(json!("two")), "payload for `square`"),
        (json!("square"), "payload for `square`"),
        (json!({ "node": "n", "input": 1 }), "no payload"),
        (json!("nowhere"), "no node `nowhere`"),
        (json!(START), "no node"),
        (json!(7), "a destination is"),
    ] {
        fails(thread.prepare(Start::new().goto(goto)).await, ErrorKind::InvalidRoute, &[part]);
    }
    let guarded = on_json(squares().admit(|_| Ok(())));
    fails(guarded.prepare(Start::new().goto(send(json!(2)))).await, ErrorKind::Refused, &["admit"]);
    Ok(())
}

#[tokio::test]
async fn an_update_at_an_earlier_checkpoint_runs_its_subgraph_anew() -> Result<()> {
    let signs = Node::new("n", |doc: Arc<Doc>, _| async move { Ok(Doc::update().log([doc.title.as_str()])) });
    let (typed, thread) = both(&Memory::new(), around(only(signs)));
    go(&thread, input(json!({ "title": "old" }))).await?;
    let start = Start::new().at(&before(&typed, "sub").await).update(json!({ "title": "new" }));
    assert_eq!(values(&thread, start).await?["log"], json!(["before", "new", "after"]));
    Ok(())
}

#[tokio::test]
async fn partial_work_outlives_an_update_and_its_items_get_ids() -> Result<()> {
    #[derive(Clone, Default, State)]
    struct Board {
        title: Text,
        #[reducer(by_id)]
        cards: List<Card>,
    }
    let drafts = Node::new("n", |board: Arc<Board>, context: Context| async move {
        for text in ["one", "two"].into_iter().filter(|_| board.title.is_empty()) {
            context.save_partial(&Board::update().cards(Card { id: None, text: text.into() })).await?;
        }
        context.interrupt::<()>("go on?")
    });
    let (typed, thread) = both(&Memory::new(), only(drafts).keep_finished_on_new_input());
    go(&thread, input(json!({}))).await?;
    go(&thread, Start::new().update(json!({ "title": "new" }))).await?;
    let cards = typed.run(Board::update()).await?.state.cards;
    assert_eq!(cards.iter().map(|card| &card.text).collect::<Vec<_>>(), ["one", "two"]);
    assert!(cards.iter().all(|card| card.id.is_some()), "{cards:?}");
    Ok(())
}
