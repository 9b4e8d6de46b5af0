use deep_harness::backend::{Backend, FILES, StateBackend};
use deep_harness::middleware::Size;

use super::*;

fn archiving(model: &ScriptedModel, backend: impl Backend) -> AgentBuilder {
    let settings = Summarization::new().with_model(saying("S")).with_backend(backend);
    summarizing(model, settings.with_trigger(Size::Messages(4)).with_keep(Size::Messages(1)))
}

fn archive_of(outcome: &Outcome<Channels>) -> &str {
    Summarization::summary(&outcome.state).unwrap().archive().unwrap()
}

#[tokio::test]
async fn each_archive_has_the_dropped_messages_and_names_the_one_before() {
    let (model, (backend, files)) = (saying("ok"), backend_with(&[]).await);
    let thread =
        archiving(&model, backend).checkpointer(graph_checkpoint::Memory::new()).build().unwrap().thread("t");
    let first = thread.run(input(chat(5, 10))).await.unwrap();
    let second = thread.run(Agent::input("more")).await.unwrap();

    let (first, second) = (archive_of(&first), archive_of(&second));
    assert!(second.starts_with("/conversation_history/") && text_of(&last_request(&model)).contains(second));
    let read = async |path| files.read_text(path, 9999).await.unwrap();
    let (older, newer) = (read(first).await, read(second).await);
    assert!(older.contains("<00>") && older.contains("<03>") && !older.contains("<04>"), "{older}");
    assert!(newer.contains("<04>") && newer.contains(first), "{newer}");
}

#[tokio::test]
async fn the_archive_can_be_in_the_state() {
    let outcome =
        archiving(&saying("ok"), StateBackend::new()).build().unwrap().run(input(chat(5, 10))).await.unwrap();
    assert!(outcome.state.get(&FILES).unwrap().contains_key(archive_of(&outcome)));
}

#[tokio::test]
async fn an_archive_that_cannot_be_written_is_not_promised() {
    let (model, (backend, _)) = (saying("ok"), backend_with(&[("/conversation_history", "a file")]).await);
    let outcome = archiving(&model, backend).build().unwrap().run(input(chat(5, 10))).await.unwrap();
    assert_eq!(Summarization::summary(&outcome.state).unwrap().archive(), None);
    assert!(!text_of(&last_request(&model)).contains("conversation_history"));
}
