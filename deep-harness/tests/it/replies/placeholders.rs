use deep_harness::backend::{DiskBackend, StateBackend};
use deep_harness::middleware::{
    ArgumentTruncation, ContextEditing, MemorySource, Pii, PiiKind, PiiRule, PiiStrategy, Size, SubAgentSpec,
    Summarization,
};
use deep_harness::{Agent, DeepAgentBuilder, Tool, ToolError};
use deep_models::{ChatRequest, Message, Role, ScriptedModel};
use serde_json::{Value, json};

use crate::stage::{Log, calling, codes, one_turn, texts};

const REFUSED: &str = ToolError::INVALID_ARGUMENTS;

type Call = (&'static str, Value);

fn write(content: &str) -> Call {
    ("write_file", json!({ "file_path": "/a.txt", "content": content }))
}

fn edit(old: &str, new: &str) -> Call {
    ("edit_file", json!({ "file_path": "/a.txt", "old_string": old, "new_string": new }))
}

fn read() -> Call {
    ("read_file", json!({ "file_path": "/a.txt" }))
}

/// Makes the calls `first`, one a turn, then the one that `last` makes of what the model is shown by then.
fn copying(first: Vec<Call>, last: impl Fn(&ChatRequest) -> Call + Send + Sync + 'static) -> ScriptedModel {
    ScriptedModel::from_fn(move |request| {
        let turn = request.messages.iter().filter(|message| message.role() == Role::Assistant).count();
        Ok(match first.get(turn) {
            Some(call) => calling([call.clone()]),
            None if turn == first.len() => calling([last(request)]),
            None => Message::assistant("done"),
        })
    })
}

fn first_result(request: &ChatRequest) -> String {
    request.messages.get(2).unwrap().text().into_owned()
}

/// The first result without its line numbers.
fn as_read(request: &ChatRequest) -> String {
    let shown = first_result(request);
    shown.lines().map(|line| format!("{}\n", line.split_once('\t').map_or(line, |(_, rest)| rest))).collect()
}

/// Runs on a disk with `/a.txt`. Gives the last call's code and result, and the file.
async fn run(agent: DeepAgentBuilder, file: &str) -> (String, String, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.txt"), file).unwrap();
    let agent = agent.backend(DiskBackend::new(folder.path()).unwrap()).build().unwrap();
    let state = agent.run(Agent::input("go")).await.unwrap().state;
    let file = std::fs::read_to_string(folder.path().join("a.txt")).unwrap();
    (codes(&state).pop().unwrap(), texts(&state).pop().unwrap(), file)
}

async fn assert_refused(agent: DeepAgentBuilder, file: &str) {
    let (code, result, after) = run(agent, file).await;
    assert!(code == REFUSED && result.contains("did not run"), "{code}: {result}");
    assert!(after == file, "the file was changed");
}

fn rows(count: usize) -> String {
    (0..count).map(|row| format!("row {row} of the ledger\n")).collect()
}

fn truncating(arguments: ArgumentTruncation) -> Summarization {
    Summarization::new()
        .with_argument_truncation(arguments.with_trigger(Size::Messages(4)).with_keep(Size::Messages(1)))
}

#[tokio::test]
async fn a_shortened_argument_is_not_written_back_whatever_its_marker() {
    let marked = |marker| ArgumentTruncation::new().with_marker(marker);
    for arguments in
        [ArgumentTruncation::new(), marked(" [the rest is not shown]"), marked("..."), marked("")]
    {
        let model = copying(vec![read(), write(&rows(300)), read()], |request| {
            let shown = request.messages.get(3).unwrap().tool_calls()[0].sendable_arguments();
            ("write_file", shown.clone())
        });
        let (code, _, file) = run(Agent::deep(model).summarization(truncating(arguments)), "").await;
        assert_eq!((&*code, file), (REFUSED, rows(300)));
    }
}

#[tokio::test]
async fn ordinary_text_may_look_like_a_marker() {
    let text = "Wait... [12 lines left out] and so on…\n";
    let model = copying(vec![read(), write(&rows(300)), read()], move |_| write(text));
    let agent = Agent::deep(model).summarization(truncating(ArgumentTruncation::new().with_marker("...")));
    assert_eq!(run(agent, "").await.2, text);
}

#[tokio::test]
async fn a_file_that_really_holds_a_marker_stays_editable() {
    let marker = "[the rest is not shown]";
    let other = ("write_file", json!({ "file_path": "/b.txt", "content": rows(300) }));
    for (call, expected) in [
        (write(&format!("new {marker}")), format!("new {marker}")),
        (edit(&format!("old {marker}"), &format!("new {marker}")), format!("new {marker}")),
        (write(&format!("{marker} {marker}")), format!("old {marker}")),
    ] {
        let model = copying(vec![other.clone(), read()], move |_| call.clone());
        let agent =
            Agent::deep(model).summarization(truncating(ArgumentTruncation::new().with_marker(marker)));
        assert_eq!(run(agent, &format!("old {marker}")).await.2, expected);
    }
}

#[tokio::test]
async fn a_shortened_result_is_not_written_back() {
    let dump = |text: String| Tool::new("dump", "Dumps.", move |(), _| std::future::ready(Ok(text.clone())));
    let copy = || copying(vec![("dump", json!({}))], |request| write(&first_result(request)));
    assert_refused(Agent::deep(copy()).tool(dump(rows(20_000))), "kept").await;

    let preview =
        copying(vec![("dump", json!({}))], |request| write(first_result(request).lines().last().unwrap()));
    assert_refused(Agent::deep(preview).tool(dump(rows(20_000).replace('\n', " "))), "kept").await;

    let fail = Tool::new("dump", "Fails.", async |(), _| Err::<String, _>(ToolError::new(rows(2000)).into()));
    assert_refused(Agent::deep(copy()).tool(fail), "kept").await;

    let small = Summarization::new().with_context_window(8000).with_keep(Size::Messages(9));
    assert_refused(Agent::deep(copy()).tool(dump(rows(2000))).summarization(small), "kept").await;
}

#[tokio::test]
async fn a_cleared_result_is_not_written_back() {
    let model = copying(vec![read(), ("ls", json!({}))], |request| write(&first_result(request)));
    let editing = ContextEditing::new().with_trigger(100).with_keep(0);
    assert_refused(Agent::deep(model).middleware(editing), &rows(90)).await;
}

#[tokio::test]
async fn a_page_or_a_cut_line_is_not_written_back() {
    let line = rows(9000).replace('\n', " ");
    assert_refused(Agent::deep(copying(vec![read()], |request| write(&as_read(request)))), &rows(9000)).await;
    let without_note = copying(vec![read()], |request| write(as_read(request).lines().next().unwrap()));
    assert_refused(Agent::deep(without_note), &line).await;

    let grep = ("grep", json!({ "pattern": "row 500 ", "output_mode": "content" }));
    let clipped = copying(vec![grep], |request| {
        let shown = first_result(request);
        edit("row 0 of", &shown[shown.find('…').unwrap()..])
    });
    assert_refused(Agent::deep(clipped), &line).await;
}

#[tokio::test]
async fn no_kind_of_placeholder_replaces_a_value() {
    let values = [
        (PiiKind::Email, "ann@example.com"),
        (PiiKind::CreditCard, "4111 1111 1111 1111"),
        (PiiKind::CreditCard, "378282246310005"),
        (PiiKind::Ip, "192.0.2.44"),
        (PiiKind::Ip, "2001:db8::8a2e:370:7334"),
        (PiiKind::MacAddress, "00:1A:2B:3C:4D:5E"),
        (PiiKind::Url, "https://example.com/a"),
        (PiiKind::Phone, "(415) 555-0132"),
        (PiiKind::Phone, "+33 6 12 34 56 78"),
        (PiiKind::ChineseId, "11010519491231002X"),
        (PiiKind::UsSsn, "078-05-1120"),
    ];
    let built_in = values.map(|(kind, value)| (PiiRule::new(kind), value));
    let custom = [(r"E-\d{6}", "E-123456"), (r"\d{4}", "4471"), (r"sk-[a-z-]+", "sk-abcdefgh-ij")];
    for (rule, value) in
        built_in.into_iter().chain(custom.map(|(it, value)| (PiiRule::regex("own", it), value)))
    {
        for strategy in [PiiStrategy::Redact, PiiStrategy::Mask, PiiStrategy::Hash] {
            let model = copying(vec![read()], |request| write(&format!("{}more\n", as_read(request))));
            let pii = Pii::new([rule.clone().with_strategy(strategy)]);
            let (code, _, file) = run(Agent::deep(model).middleware(pii), &format!("a, {value}, b\n")).await;
            assert_eq!((&*code, file), (REFUSED, format!("a, {value}, b\n")), "{strategy:?}");
        }
    }
}

#[tokio::test]
async fn a_scrubbed_file_can_be_edited_around_its_values() {
    let file = "ann,ann@example.com\nlabel,[REDACTED_EMAIL]\n";
    let after =
        async |call| run(Agent::deep(one_turn([call])).middleware(Pii::new([PiiKind::Email])), file).await;
    assert_eq!(after(edit("ann,", "anne,")).await.2, file.replace("ann,", "anne,"));
    let literal = edit("label,[REDACTED_EMAIL]", "tag,[REDACTED_EMAIL]");
    assert_eq!(after(literal).await.2, file.replace("label", "tag"));
    let (_, advice, kept) = after(edit("ann,[REDACTED_EMAIL]", "anne,[REDACTED_EMAIL]")).await;
    assert!(advice.contains("placeholder") && kept == file, "{advice}");
    // The model's own address is scrubbed from the call, and its placeholder is no better.
    let (_, advice, kept) = after(edit("label,", "cy,cy@example.com\nlabel,")).await;
    assert!(advice.contains("If you wrote a value there yourself") && kept == file, "{advice}");
    let (_, advice, _) = after(("grep", json!({ "pattern": "ann@example.com", "glob": "*.csv" }))).await;
    assert!(advice.contains("the search was for its placeholder"), "{advice}");

    let masks = PiiKind::ALL.iter().map(|kind| PiiRule::new(*kind).with_strategy(PiiStrategy::Mask));
    let pii = Pii::new(masks).with_rule(PiiRule::regex("own", "E-7").with_strategy(PiiStrategy::Mask));
    let stars = "/********/ **10** ***bold*** **Note:** x**20 f(**kwargs) *::before * * * * * run 2024\n";
    assert_eq!(run(Agent::deep(one_turn([write(stars)])).middleware(pii), "").await.0, "ok");
}

#[tokio::test]
async fn every_tool_that_can_change_something_is_guarded_in_sub_agents_too() {
    let (log, label) = (Log::default(), "[REDACTED_EMAIL]");
    let calls = || {
        let with_label = |tool| (tool, json!({ "rows": [{ "to": label }] }));
        [with_label("save"), with_label("find"), with_label("report")]
    };
    let model = ScriptedModel::new([
        calling(calls()),
        calling([
            ("edit_memory", json!({ "file_path": "/m.md", "new_string": label })),
            ("task", json!({ "subagent_type": "clerk", "description": label })),
        ]),
        Message::assistant("done"),
    ]);
    let agent = Agent::deep(model)
        .tools([log.tool("save"), log.tool("find").read_only(), log.tool("report")])
        .memory_source(MemorySource::new(StateBackend::new(), "/m.md").with_edit_tool())
        .subagent(SubAgentSpec::new("clerk", "Saves.").model(one_turn(calls())))
        .middleware(Pii::new([PiiKind::Email]).allow_placeholders_in(["report"]));
    let state = agent.build().unwrap().run(Agent::input("go")).await.unwrap().state;
    assert_eq!(codes(&state), [REFUSED, "ok", "ok", REFUSED, "ok"]);
    assert!(log.lines().len() == 4 && !log.lines().concat().contains("save"), "{:?}", log.lines());
}
