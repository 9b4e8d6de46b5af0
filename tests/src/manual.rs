//! The manual's pages, so that their Rust code is compiled and run as doctests. `snippets/` has the code of their tables
//! and sentences, and `it/manual.rs` sees to it that nothing is left out. Mark a block that is not Rust with its language.

#[doc = include_str!("../../docs/agents.md")]
mod agents {}

#[doc = include_str!("../snippets/agents.md")]
mod agents_snippets {}

#[doc = include_str!("../../docs/async-subagents.md")]
mod async_subagents {}

#[doc = include_str!("../../docs/attachments.md")]
mod attachments {}

#[doc = include_str!("../../docs/clouds.md")]
mod clouds {}

#[doc = include_str!("../../docs/context.md")]
mod context {}

#[doc = include_str!("../snippets/context.md")]
mod context_snippets {}

#[doc = include_str!("../../docs/crash-test.md")]
mod crash_test {}

#[doc = include_str!("../snippets/crash-test.md")]
mod crash_test_snippets {}

#[cfg(feature = "services")]
#[doc = include_str!("../../docs/deployment.md")]
mod deployment {}

#[doc = include_str!("../../docs/design.md")]
mod design {}

#[doc = include_str!("../snippets/design.md")]
mod design_snippets {}

#[doc = include_str!("../../docs/embeddings.md")]
mod embeddings {}

#[doc = include_str!("../../docs/encryption.md")]
mod encryption {}

#[doc = include_str!("../../docs/files.md")]
mod files {}

#[doc = include_str!("../snippets/files.md")]
mod files_snippets {}

#[doc = include_str!("../../docs/forms.md")]
mod forms {}

#[doc = include_str!("../../docs/front-ends.md")]
mod front_ends {}

#[doc = include_str!("../../docs/functional.md")]
mod functional {}

#[doc = include_str!("../../docs/graphs.md")]
mod graphs {}

#[doc = include_str!("../snippets/graphs.md")]
mod graphs_snippets {}

#[doc = include_str!("../../docs/guard-rails.md")]
mod guard_rails {}

#[doc = include_str!("../snippets/guard-rails.md")]
mod guard_rails_snippets {}

#[doc = include_str!("../../docs/housekeeping.md")]
mod housekeeping {}

#[doc = include_str!("../snippets/housekeeping.md")]
mod housekeeping_snippets {}

#[doc = include_str!("../../docs/import.md")]
mod import {}

#[doc = include_str!("../../docs/inspector.md")]
mod inspector {}

#[doc = include_str!("../snippets/inspector.md")]
mod inspector_snippets {}

#[doc = include_str!("../../docs/json.md")]
mod json {}

#[doc = include_str!("../snippets/json.md")]
mod json_snippets {}

#[doc = include_str!("../../docs/judges.md")]
mod judges {}

#[doc = include_str!("../snippets/langgraph.md")]
mod langgraph_snippets {}

#[doc = include_str!("../snippets/limits.md")]
mod limits_snippets {}

#[doc = include_str!("../../docs/mcp.md")]
mod mcp {}

#[doc = include_str!("../../docs/middleware.md")]
mod middleware {}

#[doc = include_str!("../snippets/middleware.md")]
mod middleware_snippets {}

#[doc = include_str!("../../docs/models.md")]
mod models {}

#[doc = include_str!("../../docs/providers.md")]
mod providers {}

#[doc = include_str!("../snippets/models.md")]
mod models_snippets {}

#[doc = include_str!("../../docs/openai.md")]
mod openai {}

#[doc = include_str!("../../docs/pii.md")]
mod pii {}

#[doc = include_str!("../snippets/pii.md")]
mod pii_snippets {}

#[cfg(feature = "services")]
#[doc = include_str!("../../docs/postgres.md")]
mod postgres {}

#[cfg(feature = "services")]
#[doc = include_str!("../snippets/postgres.md")]
mod postgres_snippets {}

#[doc = include_str!("../../docs/remote-graphs.md")]
mod remote_graphs {}

#[doc = include_str!("../../docs/replay.md")]
mod replay {}

#[doc = include_str!("../snippets/replay.md")]
mod replay_snippets {}

#[doc = include_str!("../../docs/rewind.md")]
mod rewind {}

#[doc = include_str!("../snippets/rewind.md")]
mod rewind_snippets {}

#[doc = include_str!("../../docs/sandboxes.md")]
mod sandboxes {}

#[doc = include_str!("../../docs/langsmith.md")]
mod langsmith {}

#[doc = include_str!("../../docs/assistants.md")]
mod assistants {}

#[doc = include_str!("../../docs/scheduling.md")]
mod scheduling {}

#[doc = include_str!("../../docs/server.md")]
mod server {}

#[doc = include_str!("../snippets/server.md")]
mod server_snippets {}

#[doc = include_str!("../../docs/steering.md")]
mod steering {}

#[doc = include_str!("../../docs/storage.md")]
mod storage {}

#[doc = include_str!("../snippets/storage.md")]
mod storage_snippets {}

#[doc = include_str!("../../docs/store.md")]
mod store {}

#[doc = include_str!("../../docs/structured-output.md")]
mod structured_output {}

#[doc = include_str!("../snippets/structured-output.md")]
mod structured_output_snippets {}

#[doc = include_str!("../../docs/time-travel.md")]
mod time_travel {}

#[doc = include_str!("../snippets/time-travel.md")]
mod time_travel_snippets {}

#[doc = include_str!("../../docs/tools.md")]
mod tools {}

#[doc = include_str!("../../docs/tutorial.md")]
mod tutorial {}

#[doc = include_str!("../snippets/tutorial.md")]
mod tutorial_snippets {}

#[doc = include_str!("../../docs/upgrades.md")]
mod upgrades {}

#[doc = include_str!("../../docs/users.md")]
mod users {}

#[doc = include_str!("../snippets/upgrades.md")]
mod upgrades_snippets {}

#[doc = include_str!("../../docs/waiting.md")]
mod waiting {}

#[doc = include_str!("../../docs/what-if.md")]
mod what_if {}

#[doc = include_str!("../snippets/what-if.md")]
mod what_if_snippets {}

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../snippets/README.md")]
mod readme_snippets {}
