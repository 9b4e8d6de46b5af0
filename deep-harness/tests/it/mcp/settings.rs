use deep_harness::mcp::McpSettings;
use serde_json::{Value, json};

use crate::loopback::{Reply, Site};

const FILE: &str = "{\r\n\"globalShortcut\": \"\",\r\n\"mcpServers\": {\r\n\
    \"地图\": {\"command\": \"npx\", \"args\": [\"--port\", 80], \"env\": {\"DEBUG\": true}, \"autoApprove\": [], \"cwd\": null},\r\n\
    \"docs\": {\"serverUrl\": \"https://example.com/${A}\", \"headers\": {\"K\": \"${env:B} ${C:-c}\"}, \"disabled\": true}}}\r\n";

#[test]
fn the_file_is_read_as_any_editor_saves_it() {
    let marked = format!("\u{feff}{FILE}");
    let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for bytes in [FILE.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let servers = McpSettings::from_json(&bytes).unwrap();
        assert_eq!((&servers["地图"].args[1][..], &servers["地图"].env["DEBUG"][..]), ("80", "true"));
        assert!(servers["docs"].disabled);
        assert_eq!(servers["docs"].sent_variables(), ["A", "B", "C"]);
    }
}

#[test]
fn a_mistake_in_the_file_is_placed_and_not_quoted() {
    for (file, said) in [
        (&b"{\n\"mcpServers\": {,}}"[..], "line 2"),
        (b"[]", "must be of the form"),
        (b"{\"mcpServers\": {\"\xb5\xd8\": {}}}", "save it as UTF-8"),
        (
            br#"{"mcpServers": {"a": {"headers": "Bearer secret"}}}"#,
            "`headers` of the server `a` must be a map",
        ),
    ] {
        let error = McpSettings::from_json(file).unwrap_err().to_string();
        assert!(error.contains(said) && !error.contains("secret"), "{error}");
    }
}

fn settings(entry: Value) -> McpSettings {
    serde_json::from_value(entry).unwrap()
}

#[test]
fn a_server_that_cannot_work_says_why() {
    for (entry, said) in [
        (json!({}), "either `command` or `url`"),
        (json!({ "command": "a", "args": ["${UNSET}"] }), "`UNSET` is not set"),
        (json!({ "command": "a", "type": "http" }), "`type` must be"),
        (json!({ "url": "https://example.com/sse", "type": "sse" }), "SSE"),
    ] {
        let error = settings(entry).server("s", ".", |_| None).unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}

#[tokio::test]
async fn variables_are_filled_in_once_and_hidden_in_errors() {
    let site = Site::start(|request| {
        Reply::Whole(404, "Content-Type: text/plain".into(), request.path.clone().into())
    });
    let headers = json!({ "X": "${env:A}|${EMPTY:-b}|${UNSET:-}|$A|${workspaceFolder}|${open" });
    let entry =
        settings(json!({ "type": "streamable-http", "url": site.url("/${KEY}/mcp"), "headers": headers }));
    let known = [("A", "${key}"), ("EMPTY", ""), ("KEY", "key-0123456789")];
    let variable = |name: &str| Some(known.iter().find(|(known, _)| *known == name)?.1.to_owned());
    let error = entry.server("s", "/w", variable).unwrap().connect().await.unwrap_err().to_string();
    assert!(error.ends_with("/[hidden]/mcp"), "{error}");
    assert!(site.requests()[0].headers.contains("x: ${key}|b||$a|/w|${open"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_tool_that_the_file_disables_is_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let tools = async |key: &str, name: &str| {
        let file = json!({ "mcpServers": { "s": { "command": "sh", "args": ["asking.sh"], key: [name] } } });
        let entry = &McpSettings::from_json(file.to_string().as_bytes()).unwrap()["s"];
        let tools = entry.server("s", folder.path(), |_| None).unwrap().connect().await.unwrap();
        tools.iter().map(|tool| tool.name().to_owned()).collect::<Vec<_>>()
    };
    std::fs::write(folder.path().join("asking.sh"), include_str!("asking.sh")).unwrap();
    let all = tools("disabledTools", "none").await;
    let first = all[0].rsplit_once("__").unwrap().1;
    for key in ["disabledTools", "excludeTools", "disabled_tools"] {
        assert_eq!(tools(key, first).await, all[1..]);
    }
}
