use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use deep_models::{ChatModel, ChatRequest, Conversation, Message, MessageSource, ScriptedModel};

/// Counts the messages that are read.
struct Counting(Vec<Message>, AtomicUsize);

impl MessageSource for Counting {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, index: usize) -> Option<&Message> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.get(index)
    }
}

fn numbered(count: usize) -> Arc<Counting> {
    Arc::new(Counting((0..count).map(|n| Message::user(n.to_string())).collect(), AtomicUsize::new(0)))
}

#[tokio::test]
async fn building_cloning_and_recording_a_request_read_no_message() {
    let source = numbered(1000);
    let request = ChatRequest::new(Conversation::from_source(source.clone()));
    let model = ScriptedModel::new([Message::assistant("ok")]);
    model.complete(&request.clone()).await.unwrap();
    assert_eq!(source.1.load(Ordering::Relaxed), 0);

    assert_eq!(model.requests()[0].messages.last().unwrap().text(), "999");
    assert_eq!(request.messages.iter().nth(900).unwrap().text(), "900");
    assert_eq!(request.messages.iter().rev().nth(900).unwrap().text(), "99");
    assert_eq!(source.1.load(Ordering::Relaxed), 3);
}

#[test]
fn editing_leaves_the_source_and_clones_alone() {
    let original = Conversation::from_source(numbered(3));
    let mut edited = original.clone();
    edited.to_mut().remove(0);
    assert_eq!(edited, Conversation::from([Message::user("1"), Message::user("2")]));
    assert_eq!(original.len(), 3);
    assert_eq!(Conversation::default().last(), None);
}
