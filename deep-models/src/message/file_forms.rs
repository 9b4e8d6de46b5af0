//! The forms that an attachment has in LangChain's messages. Clients show only the form that they sent.

use serde_json::{Value, json};

use super::attachment::Form;
use super::{Attachment, Block, Image, image_forms};

pub(super) fn show(file: &Attachment) -> Value {
    let (kind, media_type) = (if file.is_audio() { "audio" } else { "file" }, file.media_type());
    let (url, data) = (file.url(), file.as_base64().map(|(_, data)| data));
    let mut block = match (file.form, data) {
        (None, Some(data)) => json!({ "type": kind, "base64": data, "mime_type": media_type }),
        (None, None) => json!({ "type": kind, "url": url, "mime_type": media_type }),
        (Some(Form::JavaScript), Some(data)) => json!({ "type": kind, "data": data, "mimeType": media_type }),
        (Some(Form::JavaScript), None) => json!({ "type": kind, "url": url, "mimeType": media_type }),
        (Some(Form::SourceType), Some(data)) => {
            json!({ "type": kind, "source_type": "base64", "data": data, "mime_type": media_type })
        }
        (Some(Form::SourceType), None) => {
            json!({ "type": kind, "source_type": "url", "url": url, "mime_type": media_type })
        }
        (Some(Form::Anthropic), Some(data)) => {
            json!({ "type": "document", "source": { "type": "base64", "media_type": media_type, "data": data } })
        }
        (Some(Form::Anthropic), None) => {
            json!({ "type": "document", "source": { "type": "url", "url": url } })
        }
        (Some(Form::InputAudio), _) => {
            let format = media_type.trim_start_matches("audio/").replace("mpeg", "mp3");
            json!({ "type": "input_audio", "input_audio": { "data": data, "format": format } })
        }
        (Some(Form::ChatFile), _) => json!({ "type": "file", "file": { "file_data": url } }),
        (Some(Form::InputFile), Some(_)) => json!({ "type": "input_file", "file_data": url }),
        (Some(Form::InputFile), None) => json!({ "type": "input_file", "file_url": url }),
    };
    if let Some(name) = file.name() {
        let place = match file.form {
            None => &mut block["extras"]["filename"],
            Some(Form::JavaScript | Form::SourceType) => &mut block["metadata"]["filename"],
            Some(Form::Anthropic) => &mut block["title"],
            Some(Form::ChatFile) => &mut block["file"]["filename"],
            Some(Form::InputFile | Form::InputAudio) => &mut block["filename"],
        };
        *place = name.into();
    }
    block
}

pub(super) fn read(block: &Value) -> Result<Block, String> {
    let first = |pointers: &[&str]| pointers.iter().find_map(|pointer| block.pointer(pointer)?.as_str());
    let kind = block["type"].as_str().unwrap_or_default();
    let data =
        first(&["/base64", "/data", "/source/data", "/input_audio/data", "/file/file_data", "/file_data"]);
    let given = data.or(first(&["/url", "/source/url", "/file_url"]));
    let given =
        given.ok_or_else(|| format!("the type `{kind}` needs a `url`, or `base64` and `mime_type`"))?;
    let in_url = given.strip_prefix("data:").and_then(|rest| Some(rest.split_once([';', ','])?.0));

    let media_type = match (in_url.or(first(&["/mime_type", "/mimeType", "/source/media_type"])), kind) {
        (Some(media_type), _) => media_type.to_owned(),
        (None, "audio" | "input_audio") => {
            let format = first(&["/input_audio/format"]);
            format!("audio/{}", format.ok_or("a sound needs a `mime_type`, such as `audio/wav`")?)
        }
        (None, _) => "application/pdf".to_owned(),
    };
    let mut file = match (data, in_url) {
        (Some(data), None) => Attachment::from_base64(&media_type, data),
        _ => Attachment::from_url(&media_type, given),
    };
    if file.media_type().starts_with("image/") {
        return Ok(image_forms::remember(Image::from_url(file.url()), block).into());
    }
    if !file.is_pdf() && !file.is_audio() {
        return Err(format!(
            "a file of the type `{media_type:.100}` is not supported; send a PDF, a sound or text"
        ));
    }
    file.form = match kind {
        "document" => Some(Form::Anthropic),
        "input_audio" => Some(Form::InputAudio),
        "input_file" => Some(Form::InputFile),
        _ if block["file"].is_object() => Some(Form::ChatFile),
        _ if block["source_type"].is_string() => Some(Form::SourceType),
        _ if block["mimeType"].is_string() => Some(Form::JavaScript),
        _ => None,
    };
    let names =
        ["/filename", "/extras/filename", "/metadata/filename", "/metadata/name", "/file/filename", "/title"];
    Ok(first(&names).into_iter().fold(file, Attachment::with_name).into())
}
