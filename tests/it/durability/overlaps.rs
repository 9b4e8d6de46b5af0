//! Untagged variants that JSON cannot tell apart.

use std::collections::{BTreeMap, HashMap};

use graph_core::reducer::{Identified, ListEdits};
use serde::{Deserialize, Serialize};

use super::support::*;
use crate::engine::support::only;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Posting {
    Credit { cents: u32 },
    Debit { cents: u32 },
    Name(String),
    Id(String),
    Any(Value),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Held {
    id: String,
    inner: Vec<BTreeMap<u8, Option<Posting>>>,
}

impl Identified for Held {
    fn id(&self) -> Option<&str> {
        Some(&self.id)
    }

    fn set_id(&mut self, _: String) {}
}

/// Keeps its last write, so a write can be saved and never reach the value.
struct Newest;

impl Reducer for Newest {
    type Value = Vec<Posting>;
    type Write = Option<Held>;

    fn reduce(value: &mut Vec<Posting>, write: Option<Held>) -> NodeResult<()> {
        *value = write
            .into_iter()
            .flat_map(|held| held.inner)
            .flat_map(|map| map.into_values())
            .flatten()
            .collect();
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq, State)]
struct Ledger {
    maybe: Option<Posting>,
    held: Option<Held>,
    #[reducer(append)]
    list: List<Held>,
    #[reducer(by_id)]
    keyed: List<Held>,
    #[reducer(merge)]
    map: Map<Held>,
    #[reducer(with = Newest)]
    own: Vec<Posting>,
}

fn writes_of(posting: &Posting) -> [LedgerUpdate; 7] {
    let held = || Held { id: "a".into(), inner: vec![[(1, Some(posting.clone()))].into()] };
    [
        Ledger::update().maybe(Some(posting.clone())),
        Ledger::update().held(Some(held())),
        Ledger::update().list([held()]),
        Ledger::update().overwrite_list(List::from(vec![held()])),
        Ledger::update().keyed(ListEdits::new().put(held())),
        Ledger::update().map([("a", held())]),
        Ledger::update().own(Some(held())),
    ]
}

/// As input, as a step's change, and as a write that waits for a paused sibling. What is accepted loads equal.
async fn outcomes(write: LedgerUpdate) -> Vec<Result<()>> {
    let mut outcomes = Vec::new();
    for (is_input, waits) in [(true, false), (false, false), (false, true)] {
        let (input, output) =
            if is_input { (write.clone(), Ledger::update()) } else { (Ledger::update(), write.clone()) };
        let graph =
            StateGraph::<Ledger>::new().node("write", move |_, _| std::future::ready(Ok(output.clone())));
        let mut graph = graph.edge(START, "write");
        if waits {
            graph = graph
                .node("ask", |_, context| async move { context.interrupt::<()>("?") })
                .edge(START, "ask");
        }
        let thread = thread_in(&Memory::new(), graph);
        let ran = thread.run(input).await;
        if let (Ok(ran), false) = (&ran, waits) {
            assert_eq!(thread.state().await.unwrap().state, ran.state);
        }
        outcomes.push(ran.map(drop));
    }
    outcomes
}

#[tokio::test]
async fn a_variant_that_would_load_as_another_is_refused_at_any_depth() {
    for posting in [Posting::Debit { cents: 5 }, Posting::Id("7".into()), Posting::Any(json!("text"))] {
        for write in writes_of(&posting) {
            for outcome in outcomes(write).await {
                fails(outcome, ErrorKind::Encode, &["channel `", "untagged"]);
            }
        }
    }
}

#[tokio::test]
async fn a_variant_that_loads_as_itself_is_kept() {
    for posting in [Posting::Credit { cents: 5 }, Posting::Name("ada".into()), Posting::Any(json!([1, 2]))] {
        for write in writes_of(&posting) {
            outcomes(write).await.into_iter().for_each(Result::unwrap);
        }
    }
}

#[tokio::test]
async fn a_skipped_field_that_counts_for_equality_is_not_lost() {
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    struct Order {
        #[serde(skip)]
        discount: u8,
    }
    #[derive(Clone, Debug, Default, State)]
    struct Cart {
        order: Order,
    }
    let graph = StateGraph::<Cart>::new().node("look", |_, _| async { Ok(()) }).edge(START, "look");
    let thread = thread_in(&Memory::new(), graph);
    thread.run(Cart::update().order(Order { discount: 0 })).await.unwrap();
    fails(thread.run(Cart::update().order(Order { discount: 5 })).await, ErrorKind::Encode, &["skip"]);
}

#[tokio::test]
async fn a_type_without_equality_is_judged_by_its_debug_form() {
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    struct Account {
        postings: HashMap<u8, Vec<Posting>>,
        #[serde(skip)]
        _shown: Option<Posting>,
    }
    #[derive(Clone, Default, State)]
    struct Bank {
        account: Option<Account>,
        #[reducer(append)]
        closed: List<Account>,
    }
    let account = |last: Posting, shown| {
        let mut postings: HashMap<_, _> = (0..20).map(|day| (day, vec![Posting::Name("(".into())])).collect();
        postings.insert(20, vec![Posting::Credit { cents: 1 }, last]);
        Account { postings, _shown: shown }
    };
    let run = async |account: Account| {
        let writes = [Bank::update().account(Some(account.clone())), Bank::update().closed([account])];
        let graph = || StateGraph::<Bank>::new().node("look", |_, _| async { Ok(()) }).edge(START, "look");
        let mut outcomes = Vec::new();
        for write in writes {
            outcomes.push(thread_in(&Memory::new(), graph()).run(write).await.map(drop));
        }
        outcomes
    };
    for posting in [Posting::Debit { cents: 5 }, Posting::Id("7".into())] {
        for outcome in run(account(posting, None)).await {
            fails(outcome, ErrorKind::Encode, &["channel `", "untagged"]);
        }
    }
    for shown in [None, Some(Posting::Debit { cents: 5 })] {
        run(account(Posting::Credit { cents: 5 }, shown)).await.into_iter().for_each(Result::unwrap);
    }
}

/// Has no `==`, and each pair of its variants has one JSON form.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Choice {
    Yes,
    No,
    Credit { cents: u32 },
    Debit { cents: u32 },
    File(PathBuf),
    Note(String),
}

type Choices = HashMap<u8, Vec<Choice>>;

/// Each with whether it loads as itself.
fn choices() -> [(Choices, bool); 6] {
    let held = |last| (0..20).map(|day| (day, vec![Choice::Yes])).chain([(20, vec![last])]).collect();
    [
        (held(Choice::Yes), true),
        (held(Choice::No), false),
        (held(Choice::Credit { cents: 5 }), true),
        (held(Choice::Debit { cents: 5 }), false),
        (held(Choice::File("a".into())), true),
        (held(Choice::Note("a".into())), false),
    ]
}

#[track_caller]
fn assert_kept_or_refused<T: std::fmt::Debug>(outcome: Result<T>, is_kept: bool) {
    match outcome {
        Ok(kept) => assert!(is_kept, "{kept:?}"),
        Err(error) => assert!(!is_kept && error.to_string().contains("untagged"), "{error}"),
    }
}

#[tokio::test]
async fn payloads_journal_results_and_keyed_channels_are_judged_too() {
    const WORK: Target<Choices> = Target::new("work");
    const CHOICES: Channel<reducer::Last<Choices>> = Channel::new("choices");
    for (value, is_kept) in choices() {
        let nodes = [
            Node::new("n", with!([value], async |_, _| Ok(Update::new().write(&CHOICES, value.clone())))),
            Node::new(
                "n",
                with!(
                    [value],
                    async |_, _| Ok(graph_core::Command::default().goto(WORK.send(value.clone())))
                ),
            ),
            Node::new(
                "n",
                with!([value], async |_, context| context
                    .once("a", |_| async { Ok(value.clone()) })
                    .await
                    .map(drop)),
            ),
            Node::new(
                "n",
                with!([value], async |_, context| context
                    .record("a", |_| async { Ok(value.clone()) })
                    .await
                    .map(drop)),
            ),
            Node::new(
                "n",
                with!([value], async |_, context| context
                    .interrupt_until("?", std::time::Duration::MAX, value.clone())
                    .map(drop)),
            ),
        ];
        for node in nodes {
            let graph = only::<Channels>(node).channel(&CHOICES).worker(&WORK, |_, _, _| async { Ok(()) });
            assert_kept_or_refused(thread_in(&Memory::new(), graph).run(Update::new()).await, is_kept);
        }
    }
}

#[tokio::test]
async fn so_is_what_a_migration_gives() {
    const OLD: Channel<reducer::Last<u8>> = Channel::new("choices");
    const NEW: Channel<reducer::Last<Choices>> = Channel::new("choices");
    let graph = || only::<Channels>(Node::new("n", |_, _| async { Ok(()) }));
    let memory = Memory::new();
    thread_in(&memory, graph().channel(&OLD)).run(Update::new().write(&OLD, 1)).await.unwrap();
    for (value, is_kept) in choices() {
        let migration = Migration::to(1).retype("choices", move |_: u8| Ok(value.clone()));
        assert_kept_or_refused(
            thread_in(&memory, graph().channel(&NEW).migration(migration)).state().await,
            is_kept,
        );
    }
}

#[tokio::test]
async fn a_handler_never_finds_another_variant_in_a_kept_error() {
    #[derive(Clone, Debug, Serialize, Deserialize)]
    struct Declined(Choice);
    impl std::error::Error for Declined {}
    impl std::fmt::Display for Declined {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("declined")
        }
    }
    const FOUND: Channel<reducer::Last<String>> = Channel::new("found");
    for (choice, found) in [(Choice::Yes, "Some(Declined(Yes))"), (Choice::No, "None")] {
        let node =
            Node::new("n", move |_, _| std::future::ready(Err::<(), _>(Declined(choice.clone()).into())));
        let node = node.keep_error::<Declined>().on_error(|failure, _, _| async move {
            Ok(Update::new().write(&FOUND, format!("{:?}", failure.error.find::<Declined>())))
        });
        let thread = thread_in(&Memory::new(), only::<Channels>(node).channel(&FOUND));
        assert_eq!(thread.run(Update::new()).await.unwrap().state.get(&FOUND).unwrap(), found);
    }
}
