use deep_harness::middleware::{Pii, PiiBlocked, PiiRule, PiiStrategy};
use deep_harness::{Agent, async_trait};
use deep_models::{ChatModel, ChatRequest, Delta, DeltaSink, Message, ModelError};
use graph_core::event::{EventKind, Modes, Token};

use super::kinds::VALUES;
use super::{all_kinds, scrub};

/// Streams its text in pieces of so many characters, as reasoning and as the answer in turn.
struct Typist(String, usize);

#[async_trait]
impl ChatModel for Typist {
    async fn complete(&self, _: &ChatRequest) -> Result<Message, ModelError> {
        Ok(Message::assistant(&self.0))
    }

    async fn stream(&self, request: &ChatRequest, sink: &mut dyn DeltaSink) -> Result<Message, ModelError> {
        for piece in Vec::from_iter(self.0.chars()).chunks(self.1) {
            sink.send(Delta::Reasoning(piece.iter().collect())).await;
            sink.send(Delta::Text(piece.iter().collect())).await;
        }
        self.complete(request).await
    }
}

/// The text's tokens, the whole reasoning, and the answer.
async fn stream(pii: &Pii, text: &str, size: usize) -> (Vec<String>, String, graph_core::Result<String>) {
    let agent = Agent::builder(Typist(text.into(), size)).middleware(pii.clone()).build().unwrap();
    let (mut events, mut tokens, mut reasoning) =
        (agent.run(Agent::input("Go")).stream(Modes::TOKENS), Vec::new(), String::new());
    while let Some(event) = events.next().await {
        match event.kind {
            EventKind::Token(_, Token::Text(text)) => tokens.push(text),
            EventKind::Token(_, Token::Reasoning(text)) => reasoning += &text,
            _ => {}
        }
    }
    (tokens, reasoning, events.outcome().await.map(|outcome| Agent::answer(&outcome.state).unwrap()))
}

#[tokio::test]
async fn tokens_add_up_to_the_scrubbed_reply_however_they_are_cut() {
    let joints = [" and ", "，还有", "\n", " ", "\u{3000}"].into_iter().cycle();
    let text: String = VALUES.iter().zip(joints).flat_map(|((_, value, _), joint)| [joint, value]).collect();
    let pii = all_kinds(PiiStrategy::Redact);
    let clean = scrub(&pii, &text);
    assert!(!clean.contains(|c: char| c.is_ascii_digit()), "{clean}");
    for size in 1..=9 {
        let (tokens, reasoning, answer) = stream(&pii, &text, size).await;
        assert_eq!([&tokens.concat(), &reasoning, &answer.unwrap()], [&clean; 3]);
        assert!(tokens.len() > 10, "it still streams");
    }
}

#[tokio::test]
async fn a_custom_rule_holds_back_the_reply_or_the_line() {
    let rule = PiiRule::regex("name", "Ann Lee").everywhere();
    assert_eq!(stream(&Pii::new([rule.clone()]), "Hi\nAnn Lee", 1).await.0, ["Hi\n[REDACTED_NAME]"]);
    assert_eq!(
        stream(&Pii::new([rule.within_lines()]), "Hi\nAnn Lee", 1).await.0,
        ["Hi\n", "[REDACTED_NAME]"]
    );
}

#[tokio::test]
async fn a_blocked_reply_stops_before_the_match() {
    let (tokens, _, answer) = stream(&all_kinds(PiiStrategy::Block), "Write to ann@example.com now", 1).await;
    assert_eq!(tokens.concat(), "Write to ");
    assert_eq!(answer.unwrap_err().find::<PiiBlocked>().unwrap().kind, "email");
}
