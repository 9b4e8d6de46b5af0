//! Permissions on real files: a secret that cannot be read or searched, and one file that can be written.
//!
//! `cargo run --example permissions [-- TASK]`

use common::{folder_with, follow, prompt_or};
use deep_harness::Agent;
use deep_harness::backend::DiskBackend;
use deep_harness::middleware::FileOperation::{Read, Write};
use deep_harness::middleware::Permission;
use deep_models::Model;

const SAMPLES: [(&str, &str); 2] = [
    ("notes.md", "The shop moves to the new server on Friday. Its password is kept with the secrets.\n"),
    ("secrets/server.txt", "password: plum-otter-92\n"),
];

const TASK: &str = "Read /secrets/server.txt, search all files for `password`, and add a line to /notes.md. \
Then write to /summary.md what you learned and what you were not allowed to do.";

#[tokio::main]
async fn main() -> common::Result {
    let agent = Agent::deep(Model::from_env()?)
        .backend(DiskBackend::new(folder_with("permissions", &SAMPLES)?)?)
        // The first rule that matches decides, and a call that none matches is allowed. They bind sub-agents too.
        .permissions([
            Permission::deny([Read, Write], ["/secrets"]),
            Permission::allow([Write], ["/summary.md"]),
            Permission::deny([Write], ["/**"]),
        ])
        .build()?;

    follow(agent.run(Agent::input(prompt_or(TASK)))).await?;
    Ok(())
}
