//! An image in LangChain's messages. Clients show only the form that they sent, so it comes back in that form.

use serde_json::{Value, json};

use super::Image;

/// Where a block can have the image's address or data.
const PLACES: [&str; 10] = [
    "/url",
    "/image_url",
    "/image_url/url",
    "/source/url",
    "/file_url",
    "/base64",
    "/data",
    "/source/data",
    "/file/file_data",
    "/file_data",
];
/// What a kept block has in place of the address, and of the Base64 data. So the image is stored once.
const ADDRESS: bool = true;
const DATA: bool = false;

fn usual_block() -> Value {
    json!({ "type": "image_url", "image_url": { "url": ADDRESS } })
}

/// Has the image remember the `block` that it was read from.
pub(super) fn remember(image: Image, block: &Value) -> Image {
    let (mut block, data) = (block.clone(), image.as_base64().map(|(_, data)| data));
    for place in PLACES {
        let Some(value) = block.pointer_mut(place) else { continue };
        match value.as_str() {
            Some(text) if text == image.url() => *value = ADDRESS.into(),
            Some(text) if Some(text) == data => *value = DATA.into(),
            _ => {}
        }
    }
    if block == usual_block() { image } else { image.with_sent_block(block) }
}

pub(super) fn show(image: &Image) -> Value {
    let mut block = image.sent_block().cloned().unwrap_or_else(usual_block);
    for place in PLACES {
        let Some(value) = block.pointer_mut(place) else { continue };
        match (value.as_bool(), image.as_base64()) {
            (Some(ADDRESS), _) => *value = image.url().into(),
            (Some(DATA), Some((_, data))) => *value = data.into(),
            _ => {}
        }
    }
    block
}
