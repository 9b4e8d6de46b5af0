//! The backend types that are sandboxes.

use std::path::Path;

use deep_harness::backend::{Bubblewrap, CommandPrefix, SandboxBackend};

use super::Configure;
use super::backend::{Host, Kind, Mistake, Shell, Storage};
use crate::database::logins_folder;
use crate::real_path::{in_real_folder, real};

impl Host {
    pub(super) async fn sandbox(&self, storage: Storage, shell: Shell) -> Result<SandboxBackend, Mistake> {
        if shell.inherit_env {
            return Err("a sandbox does not inherit the environment; name variables in `shell.env`".into());
        }
        let sandbox = if storage.kind == Kind::Bubblewrap {
            let sandbox =
                self.bubblewrap(storage)?.set(shell.env, |sandbox, (name, value)| sandbox.env(name, value));
            match &self.recording {
                Some(recording) => sandbox.stand_in(recording)?,
                None => sandbox.start().await?,
            }
        } else if storage.kind == Kind::LangsmithSandbox {
            let sandbox = self.langsmith_sandbox(storage)?;
            let sandbox = sandbox.set(shell.env, |sandbox, (name, value)| sandbox.env(name, value));
            match &self.recording {
                Some(recording) => sandbox.stand_in(recording)?,
                None => sandbox.start().await?,
            }
        } else {
            let words = storage.prefix.ok_or(r#"`prefix` is missing; give one such as ["ssh", "HOST"]"#)?;
            let prefix = CommandPrefix::new(words).set(storage.root, CommandPrefix::folder);
            let prefix = prefix.set(shell.env, |prefix, (name, value)| prefix.env(name, value));
            match &self.recording {
                Some(recording) => prefix.stand_in(recording)?,
                None => prefix.start().await?,
            }
        };
        Ok(sandbox.set(shell.max_output_bytes, SandboxBackend::with_max_output_bytes))
    }

    fn bubblewrap(&self, storage: Storage) -> Result<Bubblewrap, Mistake> {
        let root = real(&self.path(storage.root.as_deref().unwrap_or("."))?);
        let hidden: Vec<_> = storage.hide.iter().flatten().map(|folder| real(&root.join(folder))).collect();
        let is_exposed =
            |file: &Path| file.starts_with(&root) && !hidden.iter().any(|folder| file.starts_with(folder));
        // A command that could change the settings could turn the sandbox off for the next run.
        let settings = self.settings.iter().filter(|file| file.exists()).map(|file| (file, "--config"));
        for (file, flag) in settings.chain(self.database.iter().map(|file| (file, "--db"))) {
            if is_exposed(&real(file)) || is_exposed(&in_real_folder(file)) {
                let remedy = format!(
                    "move it out or into a folder in `hide` and name it with {flag}, or set `root` to a subfolder"
                );
                return Err(format!("commands in the sandbox could change {file:?}; {remedy}").into());
            }
        }
        let read_only = storage.read_only.iter().flatten().map(|path| self.path(path));
        let read_only = read_only.collect::<Result<Vec<_>, _>>()?;
        let is_readable =
            |file: &Path| is_exposed(file) || read_only.iter().any(|path| file.starts_with(real(path)));
        if let Some(file) = self.env_file(&storage).filter(|file| file.exists() && is_readable(&real(file))) {
            let remedy = "keep it out of `root` and `read_only`, or set `allow_env_file = true`";
            return Err(format!("the sandbox could read the keys in {file:?}; {remedy}").into());
        }
        if let Some(file) = self.secrets.iter().find(|file| is_readable(&real(file))) {
            let remedy = "keep it out of `root` and `read_only`";
            return Err(format!("the sandbox could read the key in {file:?}; {remedy}").into());
        }
        // Even if there is none yet: a login can be made while the agent runs.
        if let Some(folder) = logins_folder().ok().filter(|folder| is_readable(&real(folder))) {
            let remedy = "keep it out of `root` and `read_only`";
            return Err(format!("the sandbox could read the logins in {folder:?}; {remedy}").into());
        }
        let sandbox = Bubblewrap::new(&root)
            .set(read_only, Bubblewrap::read_only)
            .set(hidden, Bubblewrap::hide)
            .set(storage.allowed(), Bubblewrap::allow);
        Ok(if storage.network == Some(true) { sandbox.allow_network() } else { sandbox })
    }
}
