use crate::backend::Partial;

/// Rows of results as text of a bounded size, which says so whenever it may not be all of them.
pub(super) fn render(
    rows: impl IntoIterator<Item = String>,
    mut partial: Option<Partial>,
    max_bytes: usize,
    if_empty: &str,
) -> String {
    let mut text = String::new();
    for row in rows {
        if text.len() + row.len() > max_bytes {
            partial = partial.max(Some(Partial::Limit));
            break;
        }
        text.extend([&row, "\n"]);
    }
    if text.is_empty() && partial != Some(Partial::Limit) {
        text.extend([if_empty, "\n"]);
    }
    text.push_str(match partial {
        None => "",
        Some(Partial::Limit) => "[Partial: there are more results than fit. Narrow the path or the pattern.]",
        Some(Partial::Timeout) => "[Partial: time ran out. Search a smaller folder.]",
        Some(_) => "[Partial: some files or folders could not be read.]",
    });
    text.trim_end_matches('\n').to_owned()
}
