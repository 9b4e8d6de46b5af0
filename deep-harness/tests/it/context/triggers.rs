use deep_harness::Tool;
use deep_harness::middleware::{Size, Trigger};
use deep_models::TokenUsage;

use super::*;

/// How many messages the model gets besides the summary, if there is one.
async fn kept(settings: Summarization, model: ScriptedModel, history: Vec<Message>) -> Option<usize> {
    let agent = summarizing(&model, settings.with_model(saying("S"))).build().unwrap();
    let state = agent.run(input(history)).await.unwrap().state;
    Summarization::summary(&state).map(|_| last_request(&model).messages.len() - 1)
}

#[tokio::test]
async fn triggers_and_keeps_by_each_unit() {
    use Size::{Fraction, Messages, Tokens};
    let cases: [(Trigger, _, _); 10] = [
        (Messages(11).into(), Messages(3), Some(3)),
        (Messages(12).into(), Messages(3), None),
        (Tokens(1100).into(), Tokens(450), Some(4)),
        (Tokens(1101).into(), Tokens(450), None),
        (Fraction(0.1).into(), Fraction(0.05), Some(5)),
        (Fraction(0.2).into(), Fraction(0.05), None),
        (Trigger::any([Messages(99), Tokens(1000)]), Tokens(1), Some(1)),
        (Trigger::all([Messages(99), Tokens(1000)]), Messages(3), None),
        (Trigger::all([Messages(5), Tokens(1000)]), Messages(3), Some(3)),
        (Trigger::never(), Messages(3), None),
    ];
    for (trigger, keep, expected) in cases {
        let settings =
            Summarization::new().with_context_window(10_000).with_trigger(trigger.clone()).with_keep(keep);
        assert_eq!(kept(settings, saying("ok"), chat(11, 100)).await, expected, "{trigger:?}");
    }
}

#[tokio::test]
async fn a_trigger_below_the_default_keep_still_summarizes() {
    let settings = Summarization::new().with_context_window(100_000).with_trigger(Size::Messages(8));
    assert_eq!(kept(settings, saying("ok"), chat(9, 10)).await, Some(4));
}

#[tokio::test]
async fn the_window_is_the_set_one_then_the_models_then_the_default() {
    let (new, small, large) = (Summarization::new, 64_000, 1_000_000);
    let with_window = |tokens| saying("ok").with_context_window(tokens);
    let history = || chat(61, 1000);
    assert_eq!(kept(new(), saying("ok"), history()).await, None);
    assert_eq!(kept(new().with_context_window(small), with_window(large), history()).await, Some(6));
    assert_eq!(kept(new().with_default_context_window(large), with_window(small), history()).await, Some(6));
    assert_eq!(kept(new().with_default_context_window(small), with_window(large), history()).await, None);
    assert_eq!(kept(new().with_default_context_window(small), saying("ok"), history()).await, Some(6));
}

#[tokio::test]
async fn the_budget_counts_prompt_tools_and_reserved_output() {
    let long = "abc ".repeat(2000);
    for (prompt, description, reserved, expected) in
        [("", "", 0, false), (&*long, "", 0, true), ("", &*long, 0, true), ("", "", 2000, true)]
    {
        let settings = Summarization::new().with_context_window(10_000).with_trigger(Trigger::never());
        let agent = summarizing(&saying("ok"), settings.with_reserved_output(reserved))
            .system_prompt(prompt)
            .tool(Tool::new("tool", description, |_: Value, _| async { Ok("") }));
        let state = agent.build().unwrap().run(input(chat(81, 100))).await.unwrap().state;
        assert_eq!(Summarization::summary(&state).is_some(), expected);
    }
}

#[tokio::test]
async fn chinese_counts_for_more_than_a_quarter_token() {
    let settings = || Summarization::new().with_trigger(Size::Tokens(600)).with_keep(Size::Messages(1));
    let history =
        |text: &str| vec![Message::user(text.repeat(1000)), Message::assistant("a"), Message::user("b")];
    assert_eq!(kept(settings(), saying("ok"), history("你")).await, Some(1));
    assert_eq!(kept(settings(), saying("ok"), history("a")).await, None);
}

#[tokio::test]
async fn reported_usage_corrects_the_estimate() {
    // The estimate is 1,000 tokens for the last request, and 1,200 now. A report of 10 cannot be right.
    for (reported, trigger, expected) in [(5000, 5000, true), (600, 1000, false), (10, 1000, true)] {
        let mut history = chat(1, 1000);
        history.extend(chat(3, 100).into_iter().skip(1));
        history[1] = history[1].clone().with_usage(TokenUsage::new(reported, 100));
        let settings = Summarization::new().with_trigger(Size::Tokens(trigger)).with_keep(Size::Messages(1));
        assert_eq!(kept(settings, saying("ok"), history).await.is_some(), expected, "{reported}");
    }
}

#[tokio::test]
async fn settings_that_cannot_work_are_errors() {
    let settings = Summarization::new().with_trigger(Size::Fraction(85.0)).with_keep(Size::Messages(0));
    let error = summarizing(&saying("ok"), settings).build().unwrap_err();
    assert!(error.mistakes().len() == 2 && error.to_string().contains("fraction 85"), "{error}");

    let agent =
        summarizing(&saying("ok"), Summarization::new().with_keep(Size::Fraction(0.1))).build().unwrap();
    let error = agent.run(Agent::input("hi")).await.unwrap_err();
    assert!(error.to_string().contains("window of `scripted` is unknown"), "{error}");
}

#[tokio::test]
async fn the_first_estimate_counts_the_memory_that_is_added_further_in() {
    for (words, expected) in [(1, false), (2000, true)] {
        let (backend, _) = backend_with(&[("/AGENTS.md", &"abc ".repeat(words))]).await;
        let settings = Summarization::new().with_context_window(10_000).with_trigger(Trigger::never());
        let memory = deep_harness::middleware::MemoryFiles::new().with_files(backend, ["/AGENTS.md"]);
        let agent = summarizing(&saying("ok"), settings).middleware(memory).build().unwrap();
        let state = agent.run(input(chat(81, 100))).await.unwrap().state;
        assert_eq!(Summarization::summary(&state).is_some(), expected);
    }
}
