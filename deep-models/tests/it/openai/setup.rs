//! Settings, good and bad.

use deep_models::{ErrorKind, OpenAi};

use super::*;

fn from_vars(url: &str, key: &str, model: &str) -> OpenAiBuilder {
    let vars = [("OPENAI_BASE_URL", url), ("OPENAI_API_KEY", key), ("MODEL_NAME", model)];
    OpenAi::builder()
        .env_from(|name| vars.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
}

#[test]
fn a_bad_setting_is_named_and_never_shown() {
    let local = "http://127.0.0.1/v1";
    for (builder, named) in [
        (from_vars("", "", "m"), "OPENAI_API_KEY"),
        (from_vars("https://api.openai.com/v1/", " ", "m"), "OPENAI_API_KEY"),
        (from_vars(local, "sk-secret", ""), "MODEL_NAME"),
        (from_vars("sk-secret", "", "m"), "OPENAI_BASE_URL"),
        (from_vars("localhost:8080", "", "m"), "http://"),
        (from_vars(local, "sk-secret\nx", "m"), "OPENAI_API_KEY"),
        (from_vars(local, "", "m").body_field("tools", 1), "`tools`"),
    ] {
        let shown = format!("{builder:?}");
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(named), "{error}");
        assert!(!format!("{shown}{error:?}").contains("secret"));
    }
}

#[test]
fn a_name_or_url_means_that_a_model_is_wanted() {
    assert!(!from_vars("", "", " ").is_configured());
    assert!(!from_vars("", "key", "").is_configured());
    assert!(from_vars("", "", "m").is_configured());
    assert!(from_vars("http://127.0.0.1/v1", "", "").is_configured());
}

#[test]
fn code_takes_precedence_over_the_environment() {
    let builder = OpenAi::builder().base_url("http://127.0.0.1").model("mine").context_window(9);
    let model = builder.env_from(|_| Some("theirs".into())).build().unwrap();
    assert_eq!((model.name(), model.context_window()), ("mine", Some(9)));
}

#[tokio::test]
async fn the_key_is_optional_for_a_custom_url_which_may_end_in_several_ways() {
    let server = TestServer::start(|_| Message::assistant("ok")).unwrap();
    for (suffix, key) in [("", ""), ("/", " k\n"), ("/chat/completions", ""), ("?api-version=1", "")] {
        let model = from_vars(&(server.base_url() + suffix), key, "m").build().unwrap();
        model.complete(&hello()).await.unwrap();
    }
    assert_eq!(server.request_headers("authorization"), [None, Some("Bearer k".into()), None, None]);
}

#[tokio::test]
async fn a_temperature_that_json_cannot_hold_is_refused() {
    let error = receive_with(Reply::raw(""), |client| client.temperature(f64::NAN)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
}
