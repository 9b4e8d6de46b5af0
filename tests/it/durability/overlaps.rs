//! Untagged variants that JSON cannot tell apart.

use std::collections::{BTreeMap, HashMap};

use graph_core::reducer::{Identified, ListEdits};
use serde::{Deserialize, Serialize};

use super::support::*;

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
