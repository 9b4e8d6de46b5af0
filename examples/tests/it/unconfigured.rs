use crate::model::Stage;
use crate::support::{Desk, assert_has, example, run};

#[test]
fn without_a_model_each_says_how_to_set_one_and_writes_nothing() {
    let desk = Desk::new();
    for name in [
        "database",
        "diagram",
        "long_conversation",
        "memory",
        "permissions",
        "research",
        "serve",
        "supervisor",
    ] {
        // `serve` reads it as its port, and the others as their prompt.
        let ran = run(example(name).arg("0").current_dir(desk.path("")));
        assert_eq!(ran.code, Some(1), "{name}");
        assert_has(&ran.stderr, &["no model is set", "export MODEL_NAME="]);
        assert!(!desk.path("out").exists(), "{name}");
    }
}

#[test]
fn without_a_search_key_the_variable_is_named() {
    let stage = Stage::with_replies([]);
    for name in ["research", "supervisor"] {
        run(&mut stage.example(name)).failed_with(&["set TAVILY_API_KEY"]);
    }
    assert!(stage.asked().is_empty());
}
