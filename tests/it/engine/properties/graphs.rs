//! Generated graphs, with loops, fan-outs, joins, subgraphs, questions and items without ids.

use std::hash::{DefaultHasher, Hash, Hasher};

use proptest::prelude::*;

use crate::engine::support::*;

#[derive(Clone, Debug, Default, PartialEq, State)]
pub(super) struct World {
    #[reducer(append)]
    pub log: List<Text>,
    #[reducer(sum)]
    pub total: u32,
    #[reducer(keep_last)]
    pub last: Text,
    #[reducer(merge)]
    pub seen: Map<u32>,
    #[reducer(by_id)]
    pub cards: List<Card>,
}

impl World {
    /// New items get other ids on another branch.
    pub(super) fn without_ids(self) -> Self {
        Self { cards: self.cards.iter().map(|card| Card { id: None, ..card.clone() }).collect(), ..self }
    }
}

/// Decides in which order tasks finish. Runs provide it.
pub(super) struct Shuffle(pub u64);

#[derive(Clone, Debug)]
enum Kind {
    Plain,
    Deferred,
    Asks,
    FansOut(u32),
    Nests(Sketch),
}

#[derive(Clone, Debug)]
struct Part {
    kind: Kind,
    /// Picks among the start and the earlier nodes; two that differ make a join.
    sources: [usize; 2],
    /// Leads back to the first node while the total is small.
    loops: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Sketch(Vec<Part>);

pub(super) fn sketches(depth: u32) -> BoxedStrategy<Sketch> {
    let flat = prop_oneof![
        Just(Kind::Plain),
        Just(Kind::Deferred),
        Just(Kind::Asks),
        (1..4_u32).prop_map(Kind::FansOut)
    ];
    let kind = match depth {
        0 => flat.boxed(),
        _ => prop_oneof![3 => flat, 1 => sketches(depth - 1).prop_map(Kind::Nests)].boxed(),
    };
    let part = (kind, 0..6_usize, prop::option::weighted(0.3, 0..6_usize), prop::bool::weighted(0.3))
        .prop_map(|(kind, from, also, loops)| Part { kind, sources: [from, also.unwrap_or(from)], loops });
    prop::collection::vec(part, 2..5).prop_map(Sketch).boxed()
}

/// Writes to every channel something that depends on all that the task saw.
async fn work(name: String, world: Arc<World>, context: Context) -> NodeResult<WorldUpdate> {
    let mut hasher = DefaultHasher::new();
    (context.get::<Shuffle>()?.0, context.task_id()).hash(&mut hasher);
    for _ in 0..hasher.finish() % 8 {
        tokio::task::yield_now().await;
    }
    let text = format!("{name} at {} after {}", world.total, world.last);
    mark(&text);
    let edited = world.cards.first().map(|first| Card { text: name.clone(), ..first.clone() });
    let cards: Vec<_> = edited.into_iter().chain([Card { id: None, text: text.clone() }]).collect();
    Ok(World::update().log([text]).total(1).last(&name).seen([(name, world.total)]).cards(cards))
}

impl Sketch {
    pub(super) fn build(&self) -> Graph<World> {
        const WORKER: Target<u32> = Target::new("worker");
        let names: Vec<_> =
            [START.to_owned()].into_iter().chain((1..=self.0.len()).map(|at| format!("n{at}"))).collect();
        let plain =
            |name| Node::new(name, |world, context: Context| work(context.node().into(), world, context));
        let mut graph = StateGraph::new()
            .worker(&WORKER, |item, world, context| work(format!("w{item}"), world, context));
        for (at, part) in (1..).zip(&self.0) {
            let name = &names[at];
            graph = match &part.kind {
                Kind::Plain => graph.add_node(plain(name)),
                Kind::Deferred => graph.add_node(plain(name).defer()),
                Kind::Asks => graph.node(name, |world, context| async move {
                    work(context.interrupt(format!("q{}", world.total))?, world, context).await
                }),
                &Kind::FansOut(width) => graph.add_node(plain(name)).branch(name, ["worker"], move |_| {
                    (0..width).map(|item| WORKER.send(item)).collect::<Vec<_>>()
                }),
                Kind::Nests(child) => graph.subgraph(name, &child.build()),
            };
            let [from, also] = part.sources.map(|pick| &names[pick % at]);
            graph = if from == also { graph.edge(from, name) } else { graph.join([from, also], name) };
            if part.loops {
                graph = graph.branch(name, ["n1"], |world| (world.total < 8).then_some("n1"));
            }
        }
        graph.compile().unwrap()
    }
}
