use std::sync::Arc;
use std::time::Duration;

use deep_models::{
    ChatModel, ChatRequest, Delta, DeltaSink, Message, ModelError, ModelErrorKind, ScriptedModel, async_trait,
};
use tokio::time::timeout;

#[tokio::test]
async fn replies_and_errors_come_in_order_and_then_run_out() {
    let busy = ModelError::new(ModelErrorKind::RateLimit, "busy");
    let model = ScriptedModel::from_results([Err(busy.clone()), Ok(Message::assistant("ok"))]);
    let request = ChatRequest::default();
    assert_eq!(model.complete(&request).await, Err(busy));
    assert_eq!(model.clone().complete(&request).await.unwrap().text(), "ok");
    let error = model.complete(&request).await.unwrap_err();
    assert!(error.to_string().contains("no reply left") && !error.is_retryable());
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test]
async fn text_streams_in_pieces_through_a_shared_trait_object() {
    let echo = ScriptedModel::from_fn(|request| Ok(Message::assistant(request.system.as_deref().unwrap())));
    let model: Arc<dyn ChatModel> = Arc::new(echo.with_name("echo").with_context_window(99));
    let mut seen = Vec::new();
    let request = ChatRequest::default().with_system("你好，世界 and more");
    ChatModel::stream(&model, &request, &mut |delta| seen.push(delta)).await.unwrap();
    assert_eq!(seen, ["你好，", "世界 a", "nd more"].map(|text| Delta::Text(text.into())));
    assert_eq!((ChatModel::name(&model), ChatModel::context_window(&model)), ("echo", Some(99)));
}

#[tokio::test(start_paused = true)]
async fn a_call_cancelled_during_its_latency_leaves_the_reply() {
    let model = ScriptedModel::new([Message::assistant("ok")]).with_latency(Duration::from_secs(5));
    let request = ChatRequest::default();
    assert!(timeout(Duration::from_secs(4), model.complete(&request)).await.is_err());
    assert_eq!(model.complete(&request).await.unwrap().text(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_slow_sink_holds_the_model_back() {
    struct Slow(usize);
    #[async_trait]
    impl DeltaSink for Slow {
        async fn send(&mut self, _: Delta) {
            self.0 += 1;
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }
    let (model, mut sink) = (ScriptedModel::new([Message::assistant("word ".repeat(20))]), Slow(0));
    assert!(timeout(Duration::from_secs(3), model.stream(&ChatRequest::default(), &mut sink)).await.is_err());
    assert_eq!(sink.0, 2);
}
