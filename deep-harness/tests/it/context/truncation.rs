use deep_harness::middleware::{ArgumentTruncation, Size, SummarizationEvent};

use super::*;

fn turn(tool: &str) -> [Message; 2] {
    let call = ToolCall::new("c", tool, json!({ "file_path": "/a", "content": "你".repeat(3000) }));
    [Message::assistant("").with_tool_call(call), Message::tool_result("c", "done")]
}

fn kept_chars<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<usize> {
    let calls = messages.into_iter().flat_map(Message::tool_calls);
    calls.map(|call| call.sendable_arguments()["content"].as_str().unwrap().matches('你').count()).collect()
}

#[tokio::test]
async fn old_arguments_are_cut_in_the_request_only_and_reported_once() {
    let model = saying("ok");
    let agent = summarizing(&model, Summarization::new()).checkpointer(graph_checkpoint::Memory::new());
    let thread = agent.build().unwrap().thread("t");
    let history = [&turn("write_file")[..], &turn("other"), &chat(18, 10), &turn("write_file")].concat();

    let (seen, outcome) = events::<SummarizationEvent>(thread.run(input(history))).await;
    assert!(matches!(seen[..], [SummarizationEvent::ArgumentsTruncated { messages: 1, .. }]), "{seen:?}");
    assert_eq!(kept_chars(&last_request(&model).messages), [2000, 3000, 3000]);
    assert_eq!(kept_chars(outcome.state.get(&MESSAGES).unwrap()), [3000; 3]);

    let (seen, _) = events::<SummarizationEvent>(thread.run(Agent::input("more"))).await;
    assert_eq!((seen, kept_chars(&last_request(&model).messages)), (vec![], vec![2000, 3000, 3000]));
}

#[tokio::test]
async fn truncating_can_spare_a_summary() {
    let arguments =
        ArgumentTruncation::new().with_all_tools().with_max_chars(10).with_keep(Size::Messages(1));
    let settings = Summarization::new().with_context_window(2700).with_argument_truncation(arguments);
    let model = saying("ok");
    let history = [&turn("other")[..], &chat(1, 10)].concat();
    let state = summarizing(&model, settings).build().unwrap().run(input(history)).await.unwrap().state;
    assert_eq!(kept_chars(&last_request(&model).messages), [10]);
    assert_eq!(Summarization::summary(&state), None);
}
