use deep_models::Message;

use crate::model::Stage;
use crate::support::{assert_has, run};

#[test]
fn old_messages_give_way_to_a_summary_and_are_in_the_archive() {
    let mut summaries = 0;
    let stage = Stage::new(move |asked| {
        // Only the summarizer has no tools.
        summaries += usize::from(asked.tools().is_empty());
        Message::assistant(if asked.tools().is_empty() {
            format!("Notes {summaries}.")
        } else {
            "Fine.".into()
        })
    });
    let shown = run(&mut stage.example("long_conversation")).succeeded().stdout;

    let (to_summarize, turns): (Vec<_>, Vec<_>) =
        stage.asked().into_iter().partition(|asked| asked.tools().is_empty());
    assert!(to_summarize[0].mentions("KX-4471") && turns[1].mentions("KX-4471"));
    let [_, _, _, _, _, _, last] = &turns[..] else { panic!("{shown}") };
    let notes = format!("Notes {}.", to_summarize.len());
    assert_has(last.texts("user")[0], &[&notes, "/conversation_history/"]);
    assert!(last.mentions("What is my booking code") && !last.mentions("KX-4471"));

    let (summary, archive) = shown.split_once("Archived in /conversation_history/").unwrap();
    assert_has(summary, &["The thread has 14 messages.", &notes]);
    assert_has(archive, &["## user\nI am planning a week in Japan. My booking code is KX-4471."]);
    assert_eq!(shown.matches("Archived in").count(), to_summarize.len());
}
