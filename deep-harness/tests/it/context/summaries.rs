use deep_harness::middleware::{Size, SummarizationEvent};
use deep_models::FinishReason;
use graph_checkpoint::Memory;
use graph_core::event::Token;
use graph_core::reducer::ListEdits;

use super::*;

fn settings(summarizer: &ScriptedModel) -> Summarization {
    Summarization::new()
        .with_model(summarizer.clone())
        .with_trigger(Size::Messages(8))
        .with_keep(Size::Messages(2))
}

#[tokio::test]
async fn a_cut_among_results_moves_back_to_their_call() {
    let (model, summarizer) = (saying("ok"), saying("SUMMARY"));
    let results = ["a", "b", "c"].map(|id| Message::tool_result(id, "FACT"));
    let history =
        [&[Message::system("Be kind.")][..], &chat(5, 10), &[calling(&["a", "b", "c"])], &results].concat();
    let agent = summarizing(&model, settings(&summarizer)).build().unwrap();
    let (seen, outcome) = events::<SummarizationEvent>(agent.run(input(history))).await;

    assert_eq!(roles(&last_request(&model)), "system user assistant tool tool tool");
    let asked = last_request(&summarizer);
    assert!(asked.tools.is_empty() && text_of(&asked).contains("<04>") && !text_of(&asked).contains("FACT"));
    assert!(
        matches!(&seen[..], [SummarizationEvent::Summarized { messages: 5, summary, .. }] if summary == "SUMMARY")
    );
    assert_eq!(outcome.state.get(&MESSAGES).unwrap().len(), 11);
}

#[tokio::test]
async fn a_caller_without_a_checkpointer_carries_the_compacted_history_on() {
    let (model, summarizer) = (saying("ok"), saying("SUMMARY"));
    let agent = summarizing(&model, settings(&summarizer)).build().unwrap();
    let state = agent.run(input(chat(9, 10))).await.unwrap().state;
    assert_eq!(Summarization::summary(&state).unwrap().text(), "SUMMARY");

    agent.run(input(Summarization::compacted(&state)).and(Agent::input("more"))).await.unwrap();
    assert_eq!(roles(&last_request(&model)), "user assistant user assistant user");
    assert!(text_of(&last_request(&model)).contains("SUMMARY"));
    assert_eq!(summarizer.requests().len(), 1);
}

#[tokio::test]
async fn the_next_summary_takes_in_the_last_and_only_new_messages() {
    let summarizer = ScriptedModel::new(["ONE", "TWO"].map(Message::assistant));
    let model = saying("ok");
    let thread =
        summarizing(&model, settings(&summarizer)).checkpointer(Memory::new()).build().unwrap().thread("t");
    thread.run(input(chat(9, 10))).await.unwrap();
    for _ in 0..3 {
        thread.run(Agent::input("more")).await.unwrap();
    }
    let (asked, sent) = (text_of(&last_request(&summarizer)), text_of(&last_request(&model)));
    assert!(asked.contains("ONE") && asked.contains("<07>") && !asked.contains("<06>"), "{asked}");
    assert!(sent.contains("TWO") && !sent.contains("ONE"), "{sent}");
}

#[tokio::test]
async fn a_failed_summary_leaves_the_history_untouched() {
    let filtered = Message::assistant("I cannot").with_finish_reason(FinishReason::ContentFilter);
    for reply in
        [Err(ModelError::new(ModelErrorKind::BadRequest, "boom")), Ok(Message::assistant(" ")), Ok(filtered)]
    {
        let model = saying("ok");
        let agent = summarizing(&model, settings(&ScriptedModel::from_results([reply]))).build().unwrap();
        let (seen, outcome) = events::<SummarizationEvent>(agent.run(input(chat(9, 10)))).await;
        assert!(matches!(seen[..], [SummarizationEvent::SummaryFailed { .. }]), "{seen:?}");
        assert_eq!(last_request(&model).messages, chat(9, 10).into());
        assert_eq!(Summarization::summary(&outcome.state), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limited_summarizer_is_asked_again() {
    let limited = || Err(ModelError::new(ModelErrorKind::RateLimit, "slow down"));
    for (failures, summarized) in [(2, true), (3, false)] {
        let replies = std::iter::repeat_with(limited).take(failures).chain([Ok(Message::assistant("S"))]);
        let agent =
            summarizing(&saying("ok"), settings(&ScriptedModel::from_results(replies))).build().unwrap();
        let state = agent.run(input(chat(9, 10))).await.unwrap().state;
        assert_eq!(Summarization::summary(&state).is_some(), summarized);
    }
}

#[tokio::test]
async fn a_resumed_run_does_not_pay_for_the_summary_again() {
    let model = ScriptedModel::from_results([
        Err(ModelError::new(ModelErrorKind::Server, "down")),
        Ok(Message::assistant("ok")),
    ]);
    let summarizer = saying("SUMMARY");
    let thread =
        summarizing(&model, settings(&summarizer)).checkpointer(Memory::new()).build().unwrap().thread("t");
    thread.run(input(chat(9, 10))).await.unwrap_err();
    let outcome = thread.resume().await.unwrap();
    assert_eq!(Summarization::summary(&outcome.state).unwrap().text(), "SUMMARY");
    assert_eq!(summarizer.requests().len(), 1);
}

#[tokio::test]
async fn the_cut_survives_forks_that_edit_the_messages() {
    let model = saying("ok");
    let agent =
        summarizing(&model, settings(&saying("SUMMARY"))).checkpointer(Memory::new()).build().unwrap();
    let thread = agent.thread("t");
    let end = thread.run(input(chat(9, 10))).await.unwrap().checkpoint.unwrap();

    let edit = ListEdits::new;
    let cases = [
        (edit().remove("m0").remove("m1"), "SUMMARY <07> <08>"),
        (edit().remove("m6"), "SUMMARY <07> <08>"),
        (edit().remove("m7"), "SUMMARY <08>"),
        (edit().put(Message::user("changed").with_id("m6")), "SUMMARY <07> <08>"),
        (edit().clear(), ""),
    ];
    for (n, (edits, expected)) in cases.into_iter().enumerate() {
        let fork = format!("fork{n}");
        thread.fork(&end, Update::new().write(&MESSAGES, edits)).to_thread(&*fork).await.unwrap();
        agent.thread(&*fork).run(Agent::input("more")).await.unwrap();
        let sent = text_of(&last_request(&model));
        let found = ["SUMMARY", "changed", "<05>", "<06>", "<07>", "<08>"]
            .into_iter()
            .filter(|part| sent.contains(part));
        assert_eq!(found.collect::<Vec<_>>().join(" "), expected, "case {n}");
    }
}

#[tokio::test]
async fn the_summary_is_counted_but_not_streamed() {
    let agent = summarizing(&saying("The answer"), settings(&saying("SUMMARY"))).build().unwrap();
    let (mut stream, mut streamed) = (agent.run(input(chat(9, 10))).stream(Modes::TOKENS), String::new());
    while let Some(event) = stream.next().await {
        if let EventKind::Token(_, Token::Text(text)) = event.kind {
            streamed += &text;
        }
    }
    assert_eq!(streamed, "The answer");
    assert_eq!(stream.outcome().await.unwrap().usage.get("model_calls"), 2);
}
