//! Reducers, and where a channel is visible.

use graph_core::reducer::{Last, ListEdits, MapEdits, Sum};

use super::support::*;

struct Highest;

impl Reducer for Highest {
    type Value = u32;
    type Write = u32;

    fn reduce(value: &mut u32, write: u32) -> NodeResult<()> {
        *value = write.max(*value);
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq, State)]
struct Board {
    r#type: Option<Text>,
    ratio: f64,
    #[reducer(keep_last)]
    owner: Text,
    #[reducer(ephemeral)]
    flash: Option<u8>,
    #[reducer(sum)]
    points: u8,
    #[reducer(merge)]
    tags: Map<u8>,
    #[reducer(by_id)]
    cards: List<Card>,
    #[reducer(with = Highest)]
    bid: u32,
    #[channel(private)]
    draft: Text,
    #[channel(unsaved)]
    token: Text,
}

fn writes(name: &str, update: BoardUpdate) -> Node<Board> {
    Node::new(name, move |_, _| std::future::ready(Ok(update.clone())))
}

fn together(a: BoardUpdate, b: BoardUpdate) -> StateGraph<Board> {
    StateGraph::new().add_node(writes("b", b)).add_node(writes("a", a)).edge(START, "b").edge(START, "a")
}

fn card(id: &str, text: &str) -> Card {
    Card { id: Some(id.into()), text: text.into() }
}

#[tokio::test]
async fn each_reducer_folds_in_task_order_and_loads_back_equal() -> Result<()> {
    let a =
        Board::update().owner("a").points(1).tags([("new", 1)]).cards(card("1", "edited")).bid(9).r#type("x");
    let b = Board::update().owner("b").points(2).tags(MapEdits::new().remove("old")).bid(3);
    let thread = thread(together(a, b.cards(ListEdits::new().remove("2").put(card("3", "added")))));
    let input = Board::update().points(4).tags([("old", 0)]).cards([card("1", ""), card("2", "")]).flash(1);
    let state = thread.run(input).await?.state;
    let expected = Board {
        r#type: Some("x".into()),
        owner: "b".into(),
        points: 7,
        tags: [("new", 1)].into(),
        cards: [card("1", "edited"), card("3", "added")].into(),
        bid: 9,
        ..Board::default()
    };
    assert_eq!((&state, &thread.state().await?.state), (&expected, &expected));
    assert_eq!(thread.state_at(&before(&thread, "a").await).await?.state.flash, Some(1));
    assert_eq!(Board::TYPE.name(), "type");
    Ok(())
}

#[tokio::test]
async fn a_conflict_names_the_channel_and_both_nodes_and_can_be_mended() -> Result<()> {
    let thread = thread(together(Board::update().ratio(1.0), Board::update().ratio(2.0)));
    fails(
        thread.run(Board::update()).await,
        ErrorKind::InvalidUpdate,
        &["`a` and `b`", "`ratio`", "reducer"],
    );
    assert_eq!(thread.update(Board::update().ratio(3.0)).as_node("a").await?.state.ratio, 3.0);
    assert_eq!(thread.resume().await?.status, Status::Done);
    Ok(())
}

#[tokio::test]
async fn an_overwrite_discards_the_steps_other_writes() -> Result<()> {
    let reset = Board::update().overwrite_points(9);
    assert_eq!(run(together(reset.clone(), Board::update().points(1))).await?.points, 9);
    fails(run(together(reset.clone(), reset)).await, ErrorKind::InvalidUpdate, &["`a` and `b`", "`points`"]);
    Ok(())
}

#[tokio::test]
async fn a_refused_write_names_its_node_and_channel() {
    let overflow = together(Board::update().points(200), Board::update().points(200));
    fails(run(overflow).await, ErrorKind::InvalidUpdate, &["node `b`", "`points`", "u8"]);
    let unknown = writes("n", Board::update().cards(ListEdits::new().remove("ghost")));
    fails(run(only(unknown)).await, ErrorKind::InvalidUpdate, &["node `n`", "`cards`", "`ghost`"]);
}

#[tokio::test]
async fn a_value_that_would_not_load_is_not_saved() -> Result<()> {
    let nan = Board::update().ratio(f64::NAN);
    for (graph, node) in [(only(writes("n", nan.clone())), "n"), (together(nan, Board::update()), "a")] {
        let thread = thread(graph);
        let error =
            fails(thread.run(Board::update().ratio(0.5)).await, ErrorKind::Encode, &["`ratio`", "NaN"]);
        assert_eq!(error.node(), Some(node));
        assert_eq!(thread.state().await?.state.ratio, 0.5);
    }
    Ok(())
}

#[tokio::test]
async fn a_private_channel_is_saved_but_neither_input_nor_output() -> Result<()> {
    let thread = thread(only(writes("n", Board::update().draft("wip"))));
    fails(thread.run(Board::update().draft("mine")).await, ErrorKind::InvalidUpdate, &["`draft`", "input"]);
    assert_eq!(thread.run(Board::update()).await?.state.draft, "");
    assert_eq!(thread.state().await?.state.draft, "wip");
    Ok(())
}

#[tokio::test]
async fn an_unsaved_channel_lasts_one_run_and_is_never_stored() -> Result<()> {
    let child = together(Board::update().token("secret of a"), Board::update()).compile()?;
    let graph = chain([("n", Node::subgraph("n", &child)), ("copy", writes("copy", Board::update()))]);
    let memory = Memory::new();
    let thread: Thread<Board> = thread_in(&memory, graph.interrupt_before(["copy"]));
    assert_eq!(thread.run(Board::update().token("secret input")).await?.state.token, "secret of a");
    assert_eq!(thread.resume().await?.state.token, "");
    assert!(!format!("{:?}", stored(&memory).await).contains("secret"));
    Ok(())
}

#[tokio::test]
async fn a_key_must_match_its_declaration() -> Result<()> {
    const COUNT: Channel<Sum<u32>> = Channel::new("count");
    let graph = only(Node::<Channels>::new("n", |_, _| async { Ok(()) })).channel(&COUNT).compile()?;
    let write = |name| graph.run(Update::new().write(&Channel::<Last<Text>>::new(name), "x"));
    fails(write("count").await, ErrorKind::InvalidUpdate, &["`count`", "Sum<u32>"]);
    fails(write("cuont").await, ErrorKind::InvalidUpdate, &["`cuont`", "`count`"]);
    Ok(())
}
