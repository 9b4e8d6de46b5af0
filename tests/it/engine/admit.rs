//! The hook that sees input, edits and answers before they are stored.

use super::support::*;

fn guarded(graph: StateGraph<Doc>) -> StateGraph<Doc> {
    graph.admit(|admission| {
        match admission {
            Admission::Input(update) | Admission::Edit(update) => match update.get_mut(&Doc::TITLE) {
                Some(title) if title == "forbidden" => return Err(NodeError::msg("no such titles")),
                Some(title) => *title = title.replace("secret", "***").into(),
                None => {}
            },
            Admission::Answer(_, answer) if *answer == "forbidden" => {
                return Err(NodeError::msg("no such answers"));
            }
            Admission::Answer(question, answer) => *answer = json!(format!("*** for {}", question.node)),
            _ => {}
        }
        Ok(())
    })
}

#[tokio::test]
async fn what_it_rewrites_is_never_stored() -> Result<()> {
    let memory = Memory::new();
    let thread = thread_in(&memory, guarded(around(interview())));
    assert_eq!(thread.run(Doc::update().title("a secret")).await?.state.title, "a ***");
    assert!(thread.answer("secret").await?.state.log.iter().any(|line| line == "*** for ask"));
    assert_eq!(thread.update(Doc::update().title("secret too")).await?.state.title, "*** too");
    assert!(!format!("{:?}", stored(&memory).await).contains("secret"));
    Ok(())
}

#[tokio::test]
async fn a_refusal_changes_nothing() -> Result<()> {
    let memory = Memory::new();
    let (thread, bad) = (thread_in(&memory, guarded(interview())), Doc::update().title("forbidden"));
    fails(thread.run(bad.clone()).await, ErrorKind::Refused, &["no such titles"]);
    assert_eq!(thread.record().await?, None);
    let paused = thread.run(Doc::update()).await?.checkpoint.unwrap();
    let saved = stored(&memory).await;
    fails(thread.answer("forbidden").await, ErrorKind::Refused, &["no such answers"]);
    fails(thread.update(bad.clone()).await, ErrorKind::Refused, &[]);
    fails(thread.fork(&paused, bad).await, ErrorKind::Refused, &[]);
    assert_eq!(stored(&memory).await, saved);
    assert_eq!(ran(), ["a", "ask"]);
    Ok(())
}
