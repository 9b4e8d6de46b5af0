use graph_core::NodeResult;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::listing::IfEmpty;
use super::{Access, Definition, listing, near};
use crate::ToolOutput;

const DESCRIPTION: &str = "Find files by name, with a pattern such as `*.md` or `src/**/*.{ts,tsx}`. A pattern \
without `/` matches names at any depth. Names that start with a dot match only if you spell out the dot.";

pub(super) const TOOL: Definition = Definition {
    name: "glob",
    access: Some(Access::Search),
    describe: |_| DESCRIPTION.to_owned(),
    make: |maker| maker.tool(run),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The pattern, which may have `*`, `**`, `?`, `[abc]` and `{a,b}`.
    pattern: String,
    /// The folder to search in. The default is `/`.
    path: Option<String>,
}

async fn run(Arguments { pattern, path }: Arguments, call: Call) -> NodeResult<ToolOutput> {
    let (search, limits) = (call.search(path.as_deref(), Some(&pattern)).await?, call.limits());
    let search = search.limit(limits.search_results).within(limits.glob_timeout);
    let found = near::or_similar(&call, search.root(), call.files.glob(&search).await).await?;
    // Again, so that permissions do not depend on a backend's care.
    let rows = found.items.iter().filter(|file| search.selects(file)).map(ToString::to_string).collect();
    let if_empty =
        IfEmpty { of_all: "No files match.", of_part: "Nothing was found, but not all was searched." };
    let text = listing::render(&call, &call.view(path.as_deref()).await?, &found, rows, if_empty).await;
    call.reply(text)
}
