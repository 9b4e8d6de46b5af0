//! Subgraphs that keep their state from one call to the next.

use graph_checkpoint::sim::CrashTest;
use graph_core::housekeeping::{ExportedThread, Keep};
use graph_core::reducer::{ListEdits, Remember, Remembered};

use super::support::*;

#[derive(Clone, Debug, Default, State)]
struct Desk {
    question: Text,
    #[reducer(keep_last)]
    answer: Text,
    #[reducer(with = Remember)]
    #[channel(private)]
    clerk: Remembered,
}

#[derive(Clone, Debug, Default, State)]
struct Clerk {
    #[channel(no_output)]
    question: Text,
    answer: Text,
    #[reducer(append)]
    heard: List<Text>,
    #[reducer(sum)]
    calls: u32,
    #[reducer(by_id)]
    cards: List<Card>,
    #[reducer(with = Longest)]
    title: Text,
}

struct Longest;

impl Reducer for Longest {
    type Value = Text;
    type Write = Text;

    fn reduce(value: &mut Text, write: Text) -> NodeResult<()> {
        *value = std::cmp::max_by_key(value.clone(), write, |text| text.len());
        Ok(())
    }
}

/// Answers with all that it has heard. It keeps a card for each of its last two questions.
async fn note(clerk: Arc<Clerk>, context: Context) -> NodeResult<ClerkUpdate> {
    let heard: String = match &*clerk.question {
        "?" => context.interrupt("What?")?,
        question => question.into(),
    };
    let oldest = clerk.cards.first().filter(|_| clerk.cards.len() > 1).and_then(|card| card.id.clone());
    let cards = oldest.into_iter().fold(ListEdits::new(), ListEdits::remove);
    let all: String = clerk.heard.iter().map(Text::as_str).chain([&*heard]).map(|text| &text[..1]).collect();
    let update =
        Clerk::update().answer(all).calls(1).cards(cards.put(Card { id: None, text: heard.clone() }));
    Ok(if heard.starts_with('!') { update.title(&heard) } else { update }.heard([heard]))
}

fn clerk() -> Graph<Clerk> {
    only(Node::new("n", note)).compile().unwrap()
}

fn desk_with<C: State>(clerk: &Graph<C>) -> StateGraph<Desk> {
    const CLERK: Target<ClerkUpdate> = Target::new("clerk");
    let desk = StateGraph::new().add_node(Node::remembering("clerk", clerk, &Desk::CLERK));
    desk.branch(START, ["clerk"], |desk: &Desk| match desk.question.split_once('+') {
        Some((a, b)) => [a, b].map(|question| CLERK.send(Clerk::update().question(question))).to_vec(),
        None => vec![Goto::from("clerk")],
    })
}

fn desk(memory: &Memory) -> Graph<Desk> {
    desk_with(&clerk()).compile().unwrap().with_checkpointer(memory.clone())
}

async fn ask(thread: &Thread<Desk>, question: &str) -> Text {
    thread.run(Desk::update().question(question)).await.unwrap().state.answer
}

/// The clerk's state after its last call, read without its code.
async fn last_call(memory: &Memory) -> serde_json::Value {
    let archive = Archive::new(memory.clone());
    let call = archive.nested("t").await.unwrap().pop().unwrap();
    let end = archive.history("t", &call).await.unwrap().remove(0).id;
    json!(archive.state_at("t", &end).await.unwrap().state.values)
}

#[tokio::test]
async fn each_thread_has_a_memory_as_in_langgraph() {
    let peer: serde_json::Value = serde_json::from_str(include_str!("../../peers/nested.json")).unwrap();
    let desk = desk(&Memory::new());
    for [thread, question, answer] in
        serde_json::from_value::<Vec<[String; 3]>>(peer["subgraph"]["calls"].clone()).unwrap()
    {
        assert_eq!(ask(&desk.thread(thread.as_str()), &question).await, answer);
    }
    assert!(desk.thread("t").replay().await.unwrap().difference.is_none());
}

#[tokio::test]
async fn a_fork_rewinds_it_and_an_overwrite_empties_it() -> Result<()> {
    let desk = desk(&Memory::new());
    let thread = desk.thread("t");
    let after_a = thread.run(Desk::update().question("a")).await?.checkpoint.unwrap();
    ask(&thread, "b").await;
    let inner = thread.inside(&clerk(), thread.nested().await?.last().unwrap());
    let in_b = before(&inner, "n").await;
    ask(&thread, "c").await;

    thread.fork(&after_a, Desk::update()).to_thread("new").await?;
    assert_eq!(ask(&desk.thread("new"), "x").await, "ax");
    inner.fork(&in_b, Clerk::update().heard(["e"])).to_thread("inner").await?;
    assert_eq!(desk.thread("inner").resume().await?.state.answer, "aeb");
    assert_eq!(ask(&desk.thread("inner"), "x").await, "aebx");
    assert_eq!(ask(&thread, "d").await, "abcd");

    thread.fork(&after_a, Desk::update()).await?;
    let end = thread.run(Desk::update().question("y")).await?;
    assert_eq!(end.state.answer, "ay");
    thread.fork(&end.checkpoint.unwrap(), Desk::update().overwrite_clerk(Remembered::default())).await?;
    assert_eq!(ask(&thread, "z").await, "z");
    Ok(())
}

#[tokio::test]
async fn a_paused_call_keeps_it_through_a_prune_and_an_export() -> Result<()> {
    let (memory, moved) = (Memory::new(), Memory::new());
    let (thread, archive) = (desk(&memory).thread("t"), Archive::new(memory.clone()));
    for question in ["a", "b", "?"] {
        ask(&thread, question).await;
    }
    assert!(archive.prune(Keep::last(1)).await?.removed > 0);
    let mut text = Vec::new();
    archive.export("t").await?.write_to(&mut text).await?;
    Archive::new(moved.clone()).import(ExportedThread::read(&text[..])?).await?;

    let thread = desk(&moved).thread("t");
    assert_eq!(thread.answer("c").await?.state.answer, "abc");
    assert_eq!(ask(&thread, "d").await, "abcd");
    Ok(())
}

#[tokio::test]
async fn calls_in_one_step_are_joined() -> Result<()> {
    let memory = Memory::new();
    let thread = desk(&memory).thread("t");
    assert_eq!(ask(&thread, "a+b").await, "b");
    ask(&thread, "?+d").await;
    thread.answer("c").await?;
    assert_eq!(ask(&thread, "e").await, "abcde");
    let clerk = last_call(&memory).await;
    let cards: Vec<_> = clerk["cards"].as_array().unwrap().iter().map(|card| &card["text"]).collect();
    assert_eq!(json!([clerk["calls"], cards]), json!([5, ["c", "d", "e"]]));
    assert!(thread.replay().await?.difference.is_none());

    // A reducer of the user's joins them too, whichever call wins.
    for (both, longest) in [("!long+!", "!long"), ("!longer+!longest", "!longest"), ("!+!!", "!longest")] {
        ask(&thread, both).await;
        ask(&thread, "f").await;
        assert_eq!(last_call(&memory).await["title"], longest);
    }
    assert!(thread.replay().await?.difference.is_none());
    Ok(())
}

#[tokio::test]
async fn a_reducer_of_the_users_gets_each_write_of_concurrent_calls_once() {
    struct Spelt;
    impl Reducer for Spelt {
        type Value = String;
        type Write = String;

        fn reduce(word: &mut String, letters: String) -> NodeResult<()> {
            *word += &letters;
            Ok(())
        }
    }
    #[derive(Clone, Default, State)]
    struct Speller {
        answer: Text,
        #[reducer(with = Spelt)]
        word: String,
    }
    let speller = only(Node::new("n", |speller: Arc<Speller>, _| async move {
        Ok(Speller::update().answer(&speller.word).word(".".to_owned()))
    }));
    const SPELLER: Target<SpellerUpdate> = Target::new("speller");
    let desk = StateGraph::new()
        .add_node(Node::remembering("speller", &speller.compile().unwrap(), &Desk::CLERK))
        .branch(START, ["speller"], |desk: &Desk| {
            let calls = desk.question.chars().map(|it| SPELLER.send(Speller::update().word(it.to_string())));
            calls.collect::<Vec<Goto>>()
        });
    let thread = thread_in(&Memory::new(), desk);
    for letters in ["abc", "de", "f"] {
        ask(&thread, letters).await;
    }
    assert_eq!(ask(&thread, "g").await, "a.b.c.d.e.f.g");
}

#[tokio::test]
async fn a_call_stores_only_what_it_changes() {
    let memory = Memory::new();
    let thread = desk(&memory).thread("t");
    let copies =
        async || entries(&memory, "t").await.iter().filter(|(_, it)| it.body.contains("first")).count();
    ask(&thread, "first").await;
    let before = copies().await;
    for question in ["c", "d", "e+f", "g"] {
        ask(&thread, question).await;
    }
    assert_eq!((copies().await, &last_call(&memory).await["heard"][0]), (before, &json!("first")));
}

#[tokio::test]
async fn the_subgraphs_migrations_apply_to_it() -> Result<()> {
    #[derive(Clone, Default, State)]
    struct Newer {
        answer: Text,
        #[reducer(append)]
        notes: List<Text>,
    }
    let memory = Memory::new();
    ask(&desk(&memory).thread("t"), "a").await;
    let newer = || {
        only(Node::new("n", |newer: Arc<Newer>, _| async move {
            Ok(Newer::update().answer(newer.notes.iter().map(Text::as_str).collect::<String>()).notes(["n"]))
        }))
    };
    let unmigrated = thread_in(&memory, desk_with(&newer().compile()?)).run(Desk::update()).await;
    fails(unmigrated, ErrorKind::Incompatible, &["`clerk`", "`Migration`"]);

    let migration = Migration::to(1).rename("heard", "notes").remove("calls").remove("cards").remove("title");
    let thread = thread_in(&memory, desk_with(&newer().migration(migration).compile()?));
    assert_eq!([ask(&thread, "").await, ask(&thread, "").await], ["a", "an"]);
    Ok(())
}

#[test]
fn no_crash_changes_what_is_remembered() {
    let twice = |_: &_| {
        let again = Node::remembering("again", &clerk(), &Desk::CLERK);
        desk_with(&clerk()).add_node(again).edge("clerk", "again").compile()
    };
    CrashTest::new(twice, Desk::update().question("a+b")).assert_passes();
}

#[tokio::test]
async fn a_value_without_equality_that_changes_within_its_variant_is_remembered() {
    #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
    enum Stage {
        Draft(Text),
        Review(Text),
    }
    impl Default for Stage {
        fn default() -> Self {
            Self::Draft("none".into())
        }
    }
    #[derive(Clone, Debug, Default, State)]
    struct Editor {
        #[channel(no_output)]
        question: Text,
        answer: Text,
        stage: Stage,
    }
    let edit = |editor: Arc<Editor>, _| async move {
        let (Stage::Draft(last) | Stage::Review(last)) = &editor.stage;
        Ok(Editor::update().answer(last.clone()).stage(Stage::Review(editor.question.clone())))
    };
    let thread = thread_in(&Memory::new(), desk_with(&only(Node::new("n", edit)).compile().unwrap()));
    for (question, last) in [("v1", "none"), ("v2", "v1"), ("v3", "v2")] {
        assert_eq!(&*thread.run(Desk::update().question(question)).await.unwrap().state.answer, last);
    }
}

#[tokio::test]
async fn a_change_that_equality_overlooks_is_remembered() {
    #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
    struct Card {
        id: u8,
        text: Text,
    }
    impl PartialEq for Card {
        fn eq(&self, other: &Self) -> bool {
            self.id == other.id
        }
    }
    #[derive(Clone, Debug, Default, State)]
    struct Editor {
        #[channel(no_output)]
        question: Text,
        answer: Text,
        card: Card,
    }
    let edit = |editor: Arc<Editor>, _| async move {
        Ok(Editor::update()
            .answer(editor.card.text.clone())
            .card(Card { id: 1, text: editor.question.clone() }))
    };
    let thread = thread_in(&Memory::new(), desk_with(&only(Node::new("n", edit)).compile().unwrap()));
    for (question, last) in [("v1", ""), ("v2", "v1"), ("v3", "v2")] {
        assert_eq!(&*thread.run(Desk::update().question(question)).await.unwrap().state.answer, last);
    }
}
