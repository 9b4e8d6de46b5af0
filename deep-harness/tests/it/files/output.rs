//! What the model is given of a command's output.

use deep_harness::middleware::Filesystem;
use serde_json::json;

use super::play;
use super::tools::Echo;

#[tokio::test]
async fn output_is_given_as_a_terminal_would_have_left_it() {
    let cases = [
        ("\x1b[1;31merror\x1b[0m:\t你好\r\n", "error:\t你好\n"),
        ("10%\r55%\r100%\ndone\n", "100%\ndone\n"),
        ("fetching a\r\x1b[Kok\n", "ok\n"),
        ("wait |\x08/\x08-\n", "wait -\n"),
        ("a: 1%\nb: 1%\n\x1b[2A\x1b[2Ka: done\n\x1b[2K\x1b[1Gb: done\n", "a: done\nb: done\n"),
        ("\x1b[?25l\x1b]8;;http://a\x1b\\link\x1b]8;;\x07\n", "link\n"),
        ("\x1b]never ended\nnext\x1b[99A\x1b[99B!\n", "\nnext!\n"),
    ];
    let calls = cases.map(|(printed, _)| ("execute", json!({ "command": printed })));
    for (text, (_, shown)) in play(Filesystem::new(Echo), calls).await.1.iter().zip(cases) {
        assert_eq!(text.split_once("[stderr]").unwrap().0, shown);
    }
}
