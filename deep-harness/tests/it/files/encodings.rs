//! A changed file keeps its encoding, its byte order mark and its line endings.

use deep_harness::Agent;
use deep_harness::backend::{FILES, FileData, Files};
use deep_harness::middleware::Filesystem;
use deep_models::{Message, ScriptedModel};
use serde_json::json;

use super::searching::each_holding;
use super::{edit, grep, play, read, write};
use crate::stage::calling;

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

#[tokio::test]
async fn utf16_is_read_searched_edited_and_written_as_it_is() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let stock = utf16("pears 40\r\n核桃🌰 12\r\n", order);
        let (backends, _workspaces) = each_holding(&[("/a", &stock), ("/b", &stock), ("/c/d", &stock)]).await;
        for backend in backends {
            let calls = [
                read("/a"),
                edit("/a", "40\n核", "41\n胡"),
                write("/b", "figs\n枣\n"),
                grep("pears", "/c"),
                grep("🌰", "/c"),
            ];
            let (_, texts) = play(Filesystem::new(backend.clone()), calls).await;
            assert_eq!(texts[0], "1\tpears 40\n2\t核桃🌰 12");
            assert_eq!(texts[3..], ["/c/d\n  1: pears 40", "/c/d\n  2: 核桃🌰 12"]);
            let files = Files::outside_run(backend);
            assert_eq!(files.download("/a", 100).await.unwrap(), utf16("pears 41\r\n胡桃🌰 12\r\n", order));
            assert_eq!(files.download("/b", 100).await.unwrap(), utf16("figs\r\n枣\r\n", order));
        }
    }
}

#[tokio::test]
async fn a_whole_write_keeps_the_mark_and_the_line_endings() {
    for (before, written, after) in [
        ("\u{feff}a\r\nb\r\n", "a\nx\n", "\u{feff}a\r\nx\r\n"),
        ("\u{feff}a\n", "\u{feff}b\n", "\u{feff}b\n"),
        ("a\r\nb\nc\r\n", "a\nnew\nb\nc\n", "a\r\nnew\r\nb\nc\r\n"),
        ("a\n", "a\r\nb\n", "a\r\nb\n"),
    ] {
        let (backends, _workspaces) = each_holding(&[("/a", before.as_bytes())]).await;
        for backend in backends {
            play(Filesystem::new(backend.clone()), [write("/a", written)]).await;
            assert_eq!(
                Files::outside_run(backend).download("/a", 100).await.unwrap(),
                after.as_bytes(),
                "{before:?}"
            );
        }
    }
}

#[tokio::test]
async fn bytes_that_cannot_be_decoded_are_never_changed() {
    // Latin-1, UTF-16 with half of a pair, and UTF-16 with no mark.
    for bytes in [&b"a caf\xE9"[..], b"\xFF\xFEa\0\x00\xD8", b"a\0b\0"] {
        let (backends, _workspaces) = each_holding(&[("/a", bytes)]).await;
        for backend in backends {
            let (codes, _) =
                play(Filesystem::new(backend.clone()), [edit("/a", "a", "b"), write("/a", "b")]).await;
            assert_eq!(codes, ["TOOL_ERROR"; 2]);
            assert_eq!(Files::outside_run(backend).download("/a", 100).await.unwrap(), bytes);
        }
    }
}

#[tokio::test]
async fn a_sub_agents_change_to_utf16_is_merged_in_that_encoding() {
    let task = ("task", json!({ "description": "edit", "subagent_type": "general-purpose" }));
    let replies = [calling([task, edit("/a", "one", "1")]), calling([edit("/a", "three", "3")])];
    let model = ScriptedModel::new(replies.into_iter().chain(["edited", "done"].map(Message::assistant)));
    let file = |text| FileData::from(utf16(text, u16::to_le_bytes));
    let input = Agent::input("go").write(&FILES, [("/a", file("one\r\ntwo\r\nthree\r\n"))]);
    let state = Agent::deep(model).build().unwrap().run(input).await.unwrap().state;
    assert_eq!(state.get(&FILES).unwrap().get("/a"), Some(&file("1\r\ntwo\r\n3\r\n")));
}
