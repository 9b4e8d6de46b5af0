//! The export of spans, to a collector on loopback that reads OTLP's protobuf by its field numbers.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use deep_models::TokenUsage;

use crate::support::{Printed, User, calls, read_file, say, task};

/// Gives its address, and the head and body of each request.
fn collector(status: u16) -> (String, mpsc::Receiver<(String, Vec<u8>)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (sender, requests)) =
        (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut head).unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.unwrap().parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            let _ = sender.send((head, body));
            write!(stream.get_mut(), "HTTP/1.1 {status} \r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
                .unwrap();
        }
    });
    (address, requests)
}

fn varint(bytes: &mut &[u8]) -> usize {
    let (number, rest) = bytes.split_at(bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1);
    *bytes = rest;
    number.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f))
}

/// The contents of a message's fields of one number. An integer is given in decimal.
fn fields(mut message: &[u8], number: usize) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    while !message.is_empty() {
        let key = varint(&mut message);
        let length = match key & 7 {
            0 => None,
            1 => Some(8),
            2 => Some(varint(&mut message)),
            _ => Some(4),
        };
        let content = match length {
            Some(length) => message.split_off(..length).unwrap().to_vec(),
            None => varint(&mut message).to_string().into_bytes(),
        };
        found.extend((key >> 3 == number).then_some(content));
    }
    found
}

fn text(message: &[u8], number: usize) -> String {
    String::from_utf8(fields(message, number).concat()).unwrap()
}

/// Text is quoted, and integers are not.
fn attributes(message: &[u8], number: usize) -> BTreeMap<String, String> {
    let pair = |pair: &Vec<u8>| {
        let value = fields(pair, 2).concat();
        let integer = text(&value, 3);
        (text(pair, 1), if integer.is_empty() { format!("'{}'", text(&value, 1)) } else { integer })
    };
    fields(message, number).iter().map(pair).collect()
}

#[test]
fn spans_form_one_tree_and_hold_no_text_or_key() {
    let (address, requests) = collector(200);
    let user = User::new([
        calls([task("general-purpose", "PRIVATE task")]),
        calls([read_file("/PRIVATE.txt")]),
        say("PRIVATE report"),
        say("PRIVATE answer").with_usage(TokenUsage::new(321, 45)),
    ]);
    let mut command = user.command(&["run", "--thread", "t", "PRIVATE prompt"]);
    command.env("OPENAI_API_KEY", "sk-PRIVATE-0123456789").env("OTEL_EXPORTER_OTLP_ENDPOINT", address);
    let printed = Printed::of(command.env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue").output().unwrap(), 0);
    assert!(!printed.stderr.contains("warning"), "{}", printed.stderr);

    let mut spans = Vec::new();
    for (head, body) in requests.try_iter() {
        assert!(head.starts_with("POST /v1/traces ") && head.contains("x-team: blue"), "{head}");
        assert!(!head.contains("PRIVATE") && !String::from_utf8_lossy(&body).contains("PRIVATE"));
        for of_resource in fields(&body, 1) {
            assert_eq!(attributes(&fields(&of_resource, 1)[0], 1)["service.name"], "'deepgraph'");
            spans.extend(fields(&of_resource, 2).iter().flat_map(|of_scope| fields(of_scope, 2)));
        }
    }
    let model = user.server.requests()[0]["model"].as_str().unwrap().to_owned();
    let parent = |span: &[u8]| spans.iter().find(|other| fields(other, 2) == fields(span, 4));
    let lines = spans.iter().map(|span| {
        let outwards = std::iter::successors(Some(span), |span| parent(span));
        outwards.map(|span| text(span, 5).replace(&model, "M")).collect::<Vec<_>>().join(" < ")
    });
    assert_eq!(
        lines.collect::<Vec<_>>(),
        [
            "chat M < run",
            "chat M < execute_tool task < run",
            "execute_tool read_file < execute_tool task < run",
            "chat M < execute_tool task < run",
            "execute_tool task < run",
            "chat M < run",
            "run",
        ]
    );
    let (read, chat) = (attributes(&spans[2], 9), attributes(&spans[5], 9));
    assert_eq!([&read["gen_ai.tool.call.id"], &read["error.type"]], ["'c0'", "'TOOL_ERROR'"]);
    assert_eq!(text(&fields(&spans[2], 15)[0], 3), "2", "the status is an error");
    let keys = ["operation.name", "conversation.id", "usage.input_tokens", "usage.output_tokens"];
    assert_eq!(keys.map(|key| &chat[&format!("gen_ai.{key}")]), ["'chat'", "'t'", "321", "45"]);
}

#[test]
fn a_failing_or_disabled_export_leaves_the_run_alone() {
    for (setting, requests, warning) in [
        (("OTEL_SDK_DISABLED", "false"), 1, Some("some traces were not sent")),
        (("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), 0, Some("only http/protobuf")),
        (("OTEL_SDK_DISABLED", "true"), 0, None),
        (("OTEL_TRACES_EXPORTER", "none"), 0, None),
    ] {
        let ((address, received), user) = (collector(401), User::new([say("Hello.")]));
        let mut command = user.command(&["run", "Hi"]);
        let printed = Printed::of(
            command.envs([("OTEL_EXPORTER_OTLP_ENDPOINT", &*address), setting]).output().unwrap(),
            0,
        );
        assert_eq!((&*printed.stdout, received.try_iter().count()), ("Hello.\n", requests));
        assert_eq!(
            printed.stderr.contains(warning.unwrap_or("warning")),
            warning.is_some(),
            "{}",
            printed.stderr
        );
    }
}
