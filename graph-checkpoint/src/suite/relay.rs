//! The contract of a [`Relay`].

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use graph_core::Result;
use graph_core::storage::{Message, Relay};

use super::support::{Flaw, Verdict, same};

type Subject = Arc<dyn Relay>;

checks![
    messages_are_read_in_order_and_paged,
    topics_and_bodies_are_literal,
    waiting_readers_are_woken,
    a_wait_ends,
    a_reader_misses_nothing_of_concurrent_publishers,
];

/// Longer than a check may take, so a reader that is not woken fails it.
const LONG: Duration = Duration::from_secs(600);

async fn publish(relay: &Subject, topic: &str, bodies: &[&str]) -> Result<()> {
    relay.publish(topic, bodies.iter().map(|&body| body.to_owned()).collect(), LONG).await
}

fn bodies(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|message| message.body.as_str()).collect()
}

/// The topic's first `count` messages, as they come.
async fn follow(relay: Subject, topic: &str, count: usize) -> Result<Vec<Message>> {
    let mut messages: Vec<Message> = Vec::new();
    while messages.len() < count {
        let after = messages.last().map_or(0, |message| message.number);
        messages.extend(relay.read(topic, after, count, LONG).await?);
    }
    Ok(messages)
}

async fn messages_are_read_in_order_and_paged(relay: Subject) -> Verdict {
    same("the newest of no messages", relay.newest("t").await?, 0)?;
    publish(&relay, "t", &["a", "b"]).await?;
    publish(&relay, "t", &[]).await?;
    publish(&relay, "t", &["c"]).await?;
    let all = relay.read("t", 0, usize::MAX, Duration::ZERO).await?;
    same("all messages", bodies(&all), ["a", "b", "c"])?;
    same("whether numbers rise", all.is_sorted_by(|a, b| a.number < b.number), true)?;
    same("the newest", relay.newest("t").await?, all[2].number)?;
    same("a page", bodies(&relay.read("t", all[0].number, 1, LONG).await?), ["b"])?;
    for after in [all[2].number, u64::MAX] {
        same("what follows the newest", relay.read("t", after, 9, Duration::ZERO).await?.len(), 0)?;
    }
    Ok(())
}

async fn topics_and_bodies_are_literal(relay: Subject) -> Verdict {
    let long = "long ".repeat(200);
    let texts = ["", "t", "T", "t ", "t\0", "%", "'; --", "\\", "\u{10ffff}é", &long];
    for text in texts {
        publish(&relay, text, &[text]).await?;
    }
    for text in texts {
        same("a topic's messages", bodies(&relay.read(text, 0, 9, Duration::ZERO).await?), [text])?;
    }
    let large = "x".repeat(1 << 20);
    publish(&relay, "large", &[&large]).await?;
    same("a large message", bodies(&relay.read("large", 0, 9, Duration::ZERO).await?), [large.as_str()])
}

async fn waiting_readers_are_woken(relay: Subject) -> Verdict {
    let readers: Vec<_> = (0..100).map(|_| tokio::spawn(follow(relay.clone(), "t", 1))).collect();
    // A reader that leaves must not take the others' turn with it.
    let _ = tokio::time::timeout(Duration::from_millis(50), follow(relay.clone(), "t", 1)).await;
    publish(&relay, "t", &["a"]).await?;
    for reader in readers {
        same("what a waiting reader got", bodies(&reader.await??), ["a"])?;
    }
    Ok(())
}

async fn a_wait_ends(relay: Subject) -> Verdict {
    publish(&relay, "other", &["a"]).await?;
    same("the messages of a silent topic", relay.read("t", 0, 9, Duration::from_millis(10)).await?.len(), 0)
}

async fn a_reader_misses_nothing_of_concurrent_publishers(relay: Subject) -> Verdict {
    const PUBLISHERS: usize = 8;
    const BATCHES: usize = 25;
    let reader = tokio::spawn(follow(relay.clone(), "t", PUBLISHERS * BATCHES * 2));
    let publishers = (0..PUBLISHERS).map(|publisher| {
        let relay = relay.clone();
        tokio::spawn(async move {
            for batch in 0..BATCHES {
                relay.publish("t", vec![format!("{publisher} {batch}"); 2], LONG).await?;
            }
            Ok::<_, Flaw>(())
        })
    });
    try_join_all(publishers).await?.into_iter().collect::<Verdict>()?;
    let followed = reader.await??;
    let are_whole = bodies(&followed).chunks(2).all(|pair| pair.first() == pair.last());
    same("whether batches are whole", are_whole, true)?;
    same("what a live reader got", followed, relay.read("t", 0, usize::MAX, Duration::ZERO).await?)
}
