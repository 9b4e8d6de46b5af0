use deep_harness::middleware::{Size, SummarizationEvent};

use super::*;

/// A model that does not know its window.
fn refusing_over(tokens: usize, reply: &'static str) -> ScriptedModel {
    ScriptedModel::from_fn(move |request| {
        if size_of(request) > tokens { Err(overflow()) } else { Ok(Message::assistant(reply)) }
    })
}

fn large_result() -> Vec<Message> {
    let text = format!("FIRST{}LAST", "你好\n".repeat(5000));
    vec![Message::user("Read it"), calling(&["a"]), Message::tool_result("a", text)]
}

#[tokio::test]
async fn an_overflow_leads_to_a_summary_and_another_try() {
    let model = refusing_over(500, "ok");
    let settings = Summarization::new().with_model(saying("SUMMARY")).with_keep(Size::Messages(2));
    summarizing(&model, settings).build().unwrap().run(input(chat(11, 100))).await.unwrap();
    assert_eq!(model.requests().len(), 2);
    assert_eq!(roles(&last_request(&model)), "user assistant user");
    assert!(text_of(&last_request(&model)).contains("SUMMARY"));
}

#[tokio::test]
async fn less_is_kept_when_the_usual_tail_is_too_large() {
    let model = refusing_over(2500, "ok");
    let agent = summarizing(&model, Summarization::new().with_model(saying("S"))).build().unwrap();
    agent.run(input(chat(5, 1000))).await.unwrap();
    assert_eq!(roles(&last_request(&model)), "user user");
}

#[tokio::test]
async fn a_result_that_cannot_fit_loses_its_middle_in_the_request_only() {
    for (settings, requests) in
        [(Summarization::new(), 3), (Summarization::new().with_context_window(3000), 1)]
    {
        let model = refusing_over(3000, "ok");
        let agent = summarizing(&model, settings).build().unwrap();
        let (seen, outcome) = events::<SummarizationEvent>(agent.run(input(large_result()))).await;
        assert!(matches!(seen[0], SummarizationEvent::ResultsTruncated { messages: 1, .. }), "{seen:?}");
        assert_eq!(model.requests().len(), requests);
        let sent = text_of(&last_request(&model));
        assert!(sent.starts_with("Read itFIRST") && sent.ends_with("LAST") && sent.contains("left out"));
        assert_eq!(outcome.state.get(&MESSAGES).unwrap().get(2).unwrap().text(), large_result()[2].text());
    }
}

#[tokio::test]
async fn retries_are_bounded_and_never_repeat_a_request() {
    for (history, retries, requests) in
        [(large_result(), 2, 3), (large_result(), 0, 1), (chat(1, 9000), 3, 1)]
    {
        let model = refusing_over(0, "never");
        let agent = summarizing(&model, Summarization::new().with_overflow_retries(retries)).build().unwrap();
        let error = agent.run(input(history)).await.unwrap_err();
        assert_eq!(error.find::<ModelError>(), Some(&overflow()));
        assert_eq!(model.requests().len(), requests);
    }
}

#[tokio::test]
async fn a_summary_that_is_needed_and_fails_fails_the_run() {
    let broken = ModelError::new(ModelErrorKind::Auth, "bad key");
    let settings = Summarization::new().with_model(ScriptedModel::from_results([Err(broken.clone())]));
    let agent = summarizing(&refusing_over(500, "ok"), settings).build().unwrap();
    assert_eq!(agent.run(input(chat(21, 100))).await.unwrap_err().find::<ModelError>(), Some(&broken));
}

#[tokio::test]
async fn the_summarizer_reads_everything_in_pieces_that_fit() {
    for summarizer in [refusing_over(2000, "NOTES").with_context_window(2000), refusing_over(2000, "NOTES")] {
        let settings = Summarization::new().with_model(summarizer.clone()).with_trigger(Size::Messages(2));
        summarizing(&saying("ok"), settings).build().unwrap().run(input(chat(61, 100))).await.unwrap();
        let requests = summarizer.requests();
        let read: Vec<_> = requests.iter().filter(|request| size_of(request) <= 2000).map(text_of).collect();
        assert!(read.len() > 2 && read[1..].iter().all(|piece| piece.contains("NOTES")));
        assert!((0..60).all(|n| read.concat().matches(&format!("<{n:02}>")).count() == 1));
    }
}

#[tokio::test]
async fn the_summarizers_input_can_be_trimmed() {
    let summarizer = saying("S");
    let settings = Summarization::new().with_model(summarizer.clone()).with_trigger(Size::Messages(2));
    let agent = summarizing(&saying("ok"), settings.with_max_input_tokens(400)).build().unwrap();
    agent.run(input(chat(61, 100))).await.unwrap();
    let request = last_request(&summarizer);
    assert!(
        size_of(&request) < 450 && text_of(&request).contains("<00>") && text_of(&request).contains("<59>")
    );
}
