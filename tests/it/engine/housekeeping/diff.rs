use graph_core::diff::{Change, ChannelDiff};

use super::*;

/// One line a change: the channel, the place, both sides, and who made it.
fn told(channels: Vec<ChannelDiff>) -> Vec<String> {
    let side = |value: &Option<serde_json::Value>| value.as_ref().map_or("-".to_owned(), ToString::to_string);
    let mut lines = Vec::new();
    for ChannelDiff { channel, changes, .. } in channels {
        for Change { at, before, after, by, .. } in changes {
            let by = by.map_or("unknown".to_owned(), |by| {
                let who =
                    by.node.map_or(by.source.to_string(), |node| format!("{node} {}", by.task.unwrap()));
                format!("{}{who} in {}", if by.undone { "not " } else { "" }, by.thread)
            });
            lines.push(format!("{channel} {at:?} {} > {} by {by}", side(&before), side(&after)));
        }
    }
    lines
}

#[derive(Clone, Default, State)]
struct Board {
    text: Text,
    #[reducer(by_id)]
    cards: List<Card>,
    #[reducer(merge)]
    files: Map<Text>,
}

fn card(id: &str, text: &str) -> Card {
    Card { id: Some(id.into()), text: text.into() }
}

fn writes(name: &str, update: BoardUpdate) -> Node<Board> {
    Node::new(name, move |_, _| std::future::ready(Ok(update.clone())))
}

#[tokio::test]
async fn items_keys_and_lines_each_have_their_own_author() -> Result<()> {
    let first =
        Board::update().text("a\nB\nc\n").cards([card("2", "new")]).files([("f", Text::from("x\nY\n"))]);
    let second = Board::update().text("a\nB\nc\nd\n").cards([card("3", "")]).files([("g", Text::from(""))]);
    let thread = thread(chain([("one", writes("one", first)), ("two", writes("two", second))]));
    thread
        .run(
            Board::update()
                .text("a\nb\nc\n")
                .cards([card("1", ""), card("2", "")])
                .files([("f", Text::from("x\ny\n"))]),
        )
        .await?;

    let diff = thread.diff(&id("1"), &id("3")).await?;
    let inside = json!(diff[1].changes[0].inside);
    assert_eq!(inside, json!([{ "at": { "line": 2 }, "before": "y", "after": "Y" }]));
    assert_eq!(
        told(diff),
        [
            r#"cards Item(1) {"id":"2","text":""} > {"id":"2","text":"new"} by one 1.0 in t"#,
            r#"cards Item(2) - > {"id":"3","text":""} by two 2.0 in t"#,
            r#"files Key("f") "x\ny\n" > "x\nY\n" by one 1.0 in t"#,
            r#"files Key("g") - > "" by two 2.0 in t"#,
            r#"text Line(2) "b" > "B" by one 1.0 in t"#,
            r#"text Line(4) - > "d" by two 2.0 in t"#,
        ]
    );
    assert_eq!(
        told(thread.diff(&id("3"), &id("2")).await?),
        [
            r#"cards Item(2) {"id":"3","text":""} > - by not two 2.0 in t"#,
            r#"files Key("g") "" > - by not two 2.0 in t"#,
            r#"text Line(4) "d" > - by not two 2.0 in t"#,
        ]
    );
    assert_eq!(thread.diff(&id("2"), &id("2")).await?, []);
    Ok(())
}

#[tokio::test]
async fn parallel_tasks_that_add_equal_items_are_told_apart() -> Result<()> {
    let same = |name| Node::new(name, |_, _| async { Ok(Doc::update().log(["same"])) });
    let graph = StateGraph::new().add_node(same("a")).add_node(same("b")).edge(START, "a").edge(START, "b");
    let (thread, ..) = after_a_run(graph).await?;
    assert_eq!(
        told(thread.diff(&id("1"), &thread.state().await?.checkpoint.id).await?),
        [r#"log Item(0) - > "same" by a 1.0 in t"#, r#"log Item(1) - > "same" by b 1.1 in t"#]
    );
    Ok(())
}

#[tokio::test]
async fn branches_and_forked_threads_are_traced_to_where_they_part() -> Result<()> {
    let (thread, archive, _) = after_a_run(counter(2)).await?;
    let edit = || thread.fork(&id("2"), Doc::update().title("edited"));
    let (forked, branch) = (edit().to_thread("u").await?.checkpoint.id, edit().await?.checkpoint.id);
    let expected = |thread| {
        [
            "count Whole 2 > 1 by not n 2.0 in t".to_owned(),
            r#"log Item(1) "n" > - by not n 2.0 in t"#.to_owned(),
            format!(r#"title Whole "naïve 你 🦀" > "edited" by fork in {thread}"#),
        ]
    };
    assert_eq!(told(thread.diff(&id("3"), &branch).await?), expected("t"));
    assert_eq!(told(archive.diff((&t(), &id("3")), ("u", &forked)).await?), expected("u"));

    archive.prune(Keep::last(1)).thread("t").await?;
    thread.resume().await?;
    archive.prune(Keep::last(1)).thread("t").await?;
    assert_eq!(
        told(thread.diff(&id("3"), &id("5")).await?),
        [r#"title Whole "naïve 你 🦀" > "edited" by unknown"#]
    );
    Ok(())
}

#[tokio::test]
async fn a_removal_names_who_removed_it() -> Result<()> {
    let (thread, ..) = after_a_run(counter(2)).await?;
    let edit = thread.update(Doc::update().overwrite_log(List::from_iter(["n".into()]))).await?.checkpoint.id;
    assert_eq!(told(thread.diff(&id("3"), &edit).await?), [r#"log Item(1) "n" > - by update in t"#]);
    Ok(())
}

#[tokio::test]
async fn an_edit_keeps_its_lines_in_a_file_that_a_node_writes_later() -> Result<()> {
    let file = |text: &str| Board::update().files([("f", Text::from(text))]);
    let thread =
        thread(chain([("one", writes("one", file("a\nb\n"))), ("two", writes("two", file("A\nB\n")))]));
    thread.run(Board::update()).await?;
    thread.fork(&id("2"), file("A\nb\n")).await?;
    let newest = thread.resume().await?.checkpoint.unwrap();

    let who = |by: &graph_core::diff::Author| by.node.as_ref().map_or(by.source.to_string(), Text::to_string);
    let change = thread.diff(&id("2"), &newest).await?.remove(0).changes.remove(0);
    let lines: Vec<_> = change.inside.iter().filter_map(|line| line.by.as_ref()).map(who).collect();
    assert_eq!(lines, ["fork", "two"]);
    let added = thread.diff(&id("1"), &newest).await?.remove(0).changes.remove(0);
    assert_eq!(added.earlier.iter().chain(&added.by).map(who).collect::<Vec<_>>(), ["one", "fork", "two"]);
    Ok(())
}
