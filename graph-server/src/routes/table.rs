//! One list of routes, from which both the router and its OpenAPI description are made.

use axum::Router;
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{self, MethodRouter};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use crate::access::{AsCaller, Whole};
use crate::app::App;

type Describe = fn(&mut SchemaGenerator) -> Schema;

pub(crate) struct Route {
    method: &'static str,
    path: &'static str,
    handler: MethodRouter<Whole<App>>,
    summary: &'static str,
    query: &'static [&'static str],
    body: Option<Describe>,
    status: StatusCode,
    content: Option<(&'static str, Describe)>,
    is_open: bool,
}

macro_rules! methods {
    ($($method:ident)*) => {$(
        pub(crate) fn $method<T: 'static>(
            path: &'static str,
            handler: impl Handler<T, App>,
            summary: &'static str,
        ) -> Self {
            Self::new(stringify!($method), path, routing::$method(AsCaller(handler)), summary)
        }
    )*};
}

impl Route {
    methods!(get post put patch delete);

    fn new(
        method: &'static str,
        path: &'static str,
        handler: MethodRouter<Whole<App>>,
        summary: &'static str,
    ) -> Self {
        let status = StatusCode::OK;
        Self { method, path, handler, summary, query: &[], body: None, status, content: None, is_open: false }
    }

    pub(crate) fn query(self, query: &'static [&'static str]) -> Self {
        Self { query, ..self }
    }

    pub(crate) fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub(crate) fn gives<T: JsonSchema>(self) -> Self {
        Self { content: Some(("application/json", SchemaGenerator::subschema_for::<T>)), ..self }
    }

    pub(crate) fn gives_text(self, media_type: &'static str) -> Self {
        Self { content: Some((media_type, SchemaGenerator::subschema_for::<String>)), ..self }
    }

    pub(crate) fn status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// It needs no key.
    pub(super) fn open(self) -> Self {
        Self { is_open: true, ..self }
    }

    fn describe(&self, schemas: &mut SchemaGenerator) -> Value {
        let parameter = |name: &str, place| json!({ "name": name, "in": place, "required": place == "path", "schema": { "type": "string" } });
        let in_path = self.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let in_query = self.query.iter().map(|name| parameter(name, "query"));
        let mut success = json!({ "description": self.status.canonical_reason() });
        if let Some((media_type, schema)) = self.content {
            success["content"] = json!({ media_type: { "schema": schema(schemas) } });
        }
        let mut operation = json!({
            "summary": self.summary,
            "parameters": in_path.map(|name| parameter(name, "path")).chain(in_query).collect::<Value>(),
            "responses": { self.status.as_str(): success, "default": { "$ref": "#/components/responses/Refusal" } },
        });
        if let Some(schema) = self.body {
            operation["requestBody"] =
                json!({ "content": { "application/json": { "schema": schema(schemas) } } });
        }
        if self.is_open {
            operation["security"] = json!([]);
        }
        operation
    }
}

pub(super) struct Table(pub Vec<Route>);

impl Table {
    pub(super) fn openapi(&self) -> Value {
        let settings =
            SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
        for route in &self.0 {
            paths[route.path][route.method] = route.describe(&mut schemas);
        }
        let refusal = json!({ "type": "object", "properties": { "detail": { "type": "string" } } });
        json!({
            "openapi": "3.1.0",
            "info": { "title": "Deepgraph", "version": env!("CARGO_PKG_VERSION") },
            "security": [{ "key": [] }, { "bearer": [] }],
            "paths": paths,
            "components": {
                "schemas": schemas.take_definitions(true),
                "responses": {
                    "Refusal": { "description": "Why not", "content": { "application/json": { "schema": refusal } } },
                },
                "securitySchemes": {
                    "key": { "type": "apiKey", "in": "header", "name": "x-api-key" },
                    "bearer": { "type": "http", "scheme": "bearer" },
                },
            },
        })
    }

    /// The routes that need no key, and those that do.
    pub(super) fn into_routers(self, app: &App) -> (Router, Router) {
        let (mut open, mut private) = (Router::new(), Router::new());
        for Route { method, path, handler, is_open, .. } in self.0 {
            let shared = app.clone();
            let counted = handler.route_layer(map_response(move |response: Response| {
                shared.metrics.count_request(method, path, response.status());
                if response.status() == StatusCode::INTERNAL_SERVER_ERROR {
                    shared.health.doubt();
                }
                std::future::ready(response)
            }));
            if is_open {
                open = open.route(path, counted);
            } else {
                private = private.route(path, counted);
            }
        }
        let whole = Whole::new(app.clone());
        (open.with_state(whole.clone()), private.with_state(whole))
    }
}
