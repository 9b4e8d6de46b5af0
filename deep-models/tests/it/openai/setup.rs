//! Settings, good and bad.

use deep_models::{Model, ModelErrorKind};

use super::*;

fn from_vars(builder: ModelBuilder, url: &str, key: &str, model: &str) -> Result<Model, ModelError> {
    let vars = [("OPENAI_BASE_URL", url), ("OPENAI_API_KEY", key), ("MODEL_NAME", model)];
    builder
        .build_with_env(|name| vars.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
}

#[test]
fn a_bad_setting_is_named_and_never_shown() {
    let (local, plain) = ("http://127.0.0.1/v1", Model::builder);
    for (outcome, named) in [
        (from_vars(plain(), "", "", "m"), "OPENAI_API_KEY"),
        (from_vars(plain(), "https://api.openai.com/v1/", " ", "m"), "OPENAI_API_KEY"),
        (from_vars(plain(), local, "sk-secret", ""), "MODEL_NAME"),
        (from_vars(plain(), "sk-secret", "", "m"), "OPENAI_BASE_URL"),
        (from_vars(plain(), "localhost:8080", "", "m"), "http://"),
        (from_vars(plain(), local, "sk-secret\nx", "m"), "OPENAI_API_KEY"),
        (from_vars(plain().body_field("tools", 1), local, "", "m"), "`tools`"),
    ] {
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::Config);
        assert!(error.to_string().contains(named), "{error}");
        assert!(!format!("{error:?}").contains("secret"));
    }
}

#[test]
fn code_takes_precedence_over_the_environment() {
    let builder = Model::builder().base_url("http://127.0.0.1").model("mine").context_window(9);
    let model = builder.build_with_env(|_| Some("theirs".into())).unwrap();
    assert_eq!((model.name(), model.context_window()), ("mine", Some(9)));
}

#[tokio::test]
async fn the_key_is_optional_for_a_custom_url_which_may_end_in_several_ways() {
    let server = TestServer::start(|_| Message::assistant("ok")).unwrap();
    for (suffix, key) in [("", ""), ("/", " k\n"), ("/chat/completions", ""), ("?api-version=1", "")] {
        let model = from_vars(Model::builder(), &(server.base_url() + suffix), key, "m").unwrap();
        model.complete(&hello()).await.unwrap();
    }
    assert_eq!(server.request_headers("authorization"), [None, Some("Bearer k".into()), None, None]);
}

#[tokio::test]
async fn a_temperature_that_json_cannot_hold_is_refused() {
    let error = receive_with(Reply::raw(""), |client| client.temperature(f64::NAN)).await.unwrap_err();
    assert_eq!(error.kind(), ModelErrorKind::Config);
}
