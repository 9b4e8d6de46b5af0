//! Checking an Excalidraw file. Excalidraw fills in missing fields and drops what it cannot use, without a word,
//! so this is stricter: every element must be visible, and every link must hold from both ends.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
struct Scene {
    r#type: String,
    version: u32,
    elements: Vec<Element>,
    #[serde(default, rename = "appState")]
    _app_state: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Element {
    id: String,
    #[serde(flatten)]
    kind: Kind,
    #[serde(rename = "x")]
    _x: f64,
    #[serde(rename = "y")]
    _y: f64,
    width: f64,
    height: f64,
    bound_elements: Option<Vec<Bound>>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Kind {
    Rectangle,
    Ellipse,
    Diamond,
    Text { text: String, font_size: f64, font_family: u32, container_id: Option<String> },
    Arrow { points: Vec<[f64; 2]>, start_binding: Option<Binding>, end_binding: Option<Binding> },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    element_id: String,
}

#[derive(Deserialize)]
struct Bound {
    id: String,
    r#type: String,
}

impl Element {
    /// Its type as others list it, and the elements that it is attached to.
    fn attachments(&self) -> (&str, Vec<&String>) {
        match &self.kind {
            Kind::Text { container_id, .. } => ("text", container_id.iter().collect()),
            Kind::Arrow { start_binding, end_binding, .. } => {
                ("arrow", start_binding.iter().chain(end_binding).map(|end| &end.element_id).collect())
            }
            _ => ("shape", Vec::new()),
        }
    }

    fn bound(&self) -> &[Bound] {
        self.bound_elements.as_deref().unwrap_or_default()
    }

    fn check(&self, all: &HashMap<&str, &Self>) -> Result<()> {
        match &self.kind {
            Kind::Arrow { points, .. } => ensure!(
                points.first() == Some(&[0.0, 0.0]) && points.last() != points.first(),
                "its `points` must start at [0, 0] and end elsewhere"
            ),
            Kind::Text { text, font_size, font_family, .. }
                if text.is_empty() || *font_size <= 0.0 || *font_family == 0 =>
            {
                anyhow::bail!("it needs a `text`, a `fontSize` and a `fontFamily`")
            }
            _ => ensure!(self.width > 0.0 && self.height > 0.0, "its `width` and `height` must be above 0"),
        }
        let find =
            |id: &str| all.get(id).with_context(|| format!("it names {id:?}, which is no element's id"));
        let (kind, targets) = self.attachments();
        for target in targets {
            let is_listed =
                find(target)?.bound().iter().any(|bound| bound.id == self.id && bound.r#type == kind);
            ensure!(is_listed, "{target:?} must list it in `boundElements`, with the type {kind:?}");
        }
        for Bound { id, .. } in self.bound() {
            ensure!(
                find(id)?.attachments().1.contains(&&self.id),
                "it lists {id:?}, which is not attached to it"
            );
        }
        Ok(())
    }
}

/// The first fault, in words that say how to mend it.
pub(crate) fn check(file: &str) -> Result<()> {
    let scene: Scene = serde_json::from_str(file)?;
    ensure!(
        scene.r#type == "excalidraw" && scene.version == 2,
        "`type` must be \"excalidraw\", and `version` 2"
    );
    ensure!(!scene.elements.is_empty(), "it has no elements");
    let mut all = HashMap::new();
    for element in &scene.elements {
        ensure!(all.insert(element.id.as_str(), element).is_none(), "the id {:?} is used twice", element.id);
    }
    let check = |element: &Element| {
        element.check(&all).map_err(|fault| anyhow::anyhow!("element {:?}: {fault}", element.id))
    };
    scene.elements.iter().try_for_each(check)
}
