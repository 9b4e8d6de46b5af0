//! The `tracing` spans of a run.

use std::sync::Mutex;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Metadata, Subscriber};

use super::support::*;

/// Describes each span on a line, indented by the number of spans that are entered.
#[derive(Default)]
struct Outline(Mutex<(String, usize)>);

impl Subscriber for Outline {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let (lines, depth) = &mut *self.0.lock().unwrap();
        *lines += &format!("\n{}{}", "  ".repeat(*depth), span.metadata().name());
        span.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            *lines += &format!(" {field}={value:?}")
        });
        Id::from_u64(lines.len() as u64)
    }

    fn enter(&self, _: &Id) {
        self.0.lock().unwrap().1 += 1;
    }

    fn exit(&self, _: &Id) {
        self.0.lock().unwrap().1 -= 1;
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
}

#[tokio::test]
async fn they_nest_as_run_step_and_task() -> Result<()> {
    let graph = || only(Node::<Doc>::subgraph("n", &only(node("n")).compile().unwrap())).name("outer");
    // With a single subscriber, a call site that another test reaches first is marked as unwanted.
    let _spare = Dispatch::new(Outline::default());
    run(graph()).await?;
    let dispatch = Dispatch::new(Outline::default());
    let _subscribed = tracing::dispatcher::set_default(&dispatch);
    thread(graph()).run(Doc::update()).await?;
    insta::assert_snapshot!(dispatch.downcast_ref::<Outline>().unwrap().0.lock().unwrap().0);
    Ok(())
}
