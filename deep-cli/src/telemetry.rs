//! Sends the libraries' spans to an OpenTelemetry collector, as the process's `OTEL_*` variables say. A `.env` is
//! not read for these: it may have come with someone else's project.

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Metadata};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;

use crate::{terminal, warnings};

const SERVICE: &str = "deepgraph";

/// Sends the spans that are left when it is dropped. No fault of the export fails a command.
pub(crate) struct Export(SdkTracerProvider);

impl Export {
    /// Starts, if an endpoint is set. Call it outside the async runtime, since the exporter's client blocks.
    pub(crate) fn start() -> Option<Self> {
        let is = |name, value: &str| variable(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
        traces_setting("ENDPOINT")
            .filter(|_| !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none"))?;
        Self::install()
            .inspect_err(|why| terminal::note(format_args!("warning: no traces are sent: {why}")))
            .ok()
    }

    fn install() -> Result<Self, Box<dyn std::error::Error>> {
        if traces_setting("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
            return Err("only http/protobuf is built in; unset OTEL_EXPORTER_OTLP_PROTOCOL".into());
        }
        // rustls deprecates ring for lacking post-quantum key exchange; the model clients accept that too.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let exporter = SpanExporter::builder().with_http().build()?;

        let is_named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|set| set.contains("service.name="));
        let resource =
            if is_named { Resource::builder() } else { Resource::builder().with_service_name(SERVICE) };
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(exporter)
            .build();
        let layer = tracing_opentelemetry::layer()
            .with_tracer(provider.tracer(SERVICE))
            .with_location(false)
            .with_threads(false)
            .with_tracked_inactivity(false);
        let subscriber = tracing_subscriber::registry().with(layer.with_filter(filter_fn(is_exported)));
        tracing::subscriber::set_global_default(subscriber.with(warnings::layer()))?;
        Ok(Self(provider))
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        // The error's own text can quote the endpoint, which can hold a key.
        if self.0.force_flush().and(self.0.shutdown()).is_err() {
            terminal::note(format_args!(
                "warning: some traces were not sent; check the collector, and OTEL_EXPORTER_OTLP_ENDPOINT"
            ));
        }
    }
}

/// Only our own spans. Log events, and other crates' spans, can hold text and keys.
fn is_exported(metadata: &Metadata<'_>) -> bool {
    let is_ours = ["graph_core", "deep_harness"].iter().any(|name| metadata.target().starts_with(name));
    is_ours && metadata.is_span() && *metadata.level() <= Level::INFO
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn traces_setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}
