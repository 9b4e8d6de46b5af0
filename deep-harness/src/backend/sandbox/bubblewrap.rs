use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::launcher::{Args, Launcher};
use super::mounts::{Mounts, WORKSPACE};
use super::script::STEP_TIME;
use super::{CommandLimits, Sandbox, SandboxBackend};
use crate::backend::BackendErrorKind::{InvalidArgument, Other, Unsupported};
use crate::backend::{BackendError, BackendResult, DiskBackend, Protected};

/// Programs, libraries, and the few parts of `/etc` that they need and that hold no secret.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/ld.so.cache /etc/ld.so.conf \
    /etc/ld.so.conf.d /etc/passwd /etc/group /etc/nsswitch.conf /etc/localtime /etc/os-release /etc/ssl/certs \
    /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates /etc/pki/ca-trust /etc/pki/tls/certs";
const NAME_SERVICE: &str = "/etc/hosts /etc/resolv.conf /etc/services";

/// A new session keeps commands from typing into the terminal. Without capabilities, root cannot mount again.
const ISOLATION: &str =
    "--unshare-all --die-with-parent --new-session --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp";

/// A sandbox made with the program bubblewrap, on Linux.
///
/// Commands can change only the workspace, which they see as `/workspace`. Of the rest of the machine they see
/// the system's programs and libraries: no home folder, no variable, no other process, and no network. Each gets
/// an empty `/tmp`, and whatever it started ends with it, or with this process. Memory, processor time and disk
/// space are not limited. [`Protected`] files are kept from them: every `.env`, and each `.git` that they did
/// not make.
///
/// ```no_run
/// use deep_harness::backend::Bubblewrap;
///
/// # async fn example() -> deep_harness::backend::BackendResult<()> {
/// let backend = Bubblewrap::new("project").read_only("/opt/toolchain").start().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Bubblewrap {
    workspace: PathBuf,
    program: OsString,
    network: bool,
    read_only: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
    protected: Vec<Protected>,
    env: Vec<(OsString, OsString)>,
}

impl Bubblewrap {
    /// For a folder that exists, and that neither is nor holds the home folder.
    pub fn new(workspace: impl Into<PathBuf>) -> Self {
        let env = [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("HOME", "/tmp"), ("LANG", "C.UTF-8")];
        Self {
            workspace: workspace.into(),
            program: "bwrap".into(),
            network: false,
            read_only: Vec::new(),
            hidden: Vec::new(),
            protected: Protected::ALL.into(),
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
        }
    }

    /// Gives commands this machine's network, and with it the services on its loopback address.
    pub fn allow_network(self) -> Self {
        Self { network: true, ..self }
    }

    /// Lets commands read another file or folder, at its own path. They can connect to any socket in it.
    pub fn read_only(mut self, path: impl Into<PathBuf>) -> Self {
        self.read_only.push(path.into());
        self
    }

    /// Shows a folder at the top of the workspace as empty and read-only. It must exist. A relative path starts
    /// at this process's current folder.
    pub fn hide(mut self, folder: impl Into<PathBuf>) -> Self {
        self.hidden.push(folder.into());
        self
    }

    /// Treats the files of this kind as any others. With [`Protected::GitFolders`], commands can commit.
    pub fn allow(mut self, kind: Protected) -> Self {
        self.protected.retain(|protected| *protected != kind);
        self
    }

    /// Sets a variable for commands. Otherwise they have only `PATH`, `HOME` and `LANG`, with fixed values.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Sets the program. The default is `bwrap`, on this process's `PATH`.
    pub fn program(self, program: impl Into<OsString>) -> Self {
        Self { program: program.into(), ..self }
    }

    /// Checks that commands are confined, and gives the backend. It never falls back on running them unconfined.
    pub async fn start(self) -> BackendResult<SandboxBackend> {
        let (network, disk) = (self.network, self.disk());
        let launcher = tokio::task::spawn_blocking(|| self.launcher()).await;
        let launcher = launcher.map_err(|lost| BackendError::new(Other, lost.to_string()))??;
        check_confinement(&launcher, network).await.map_err(|cause| {
            let problem = format!(
                "Bubblewrap cannot confine commands here, so the sandbox was not started: {cause} It needs Linux, \
                 the package `bubblewrap`, and leave to create user namespaces, which a container, AppArmor or \
                 the setting user.max_user_namespaces may withhold. Or use a command prefix into a container."
            );
            BackendError::new(Unsupported, problem)
        })?;
        Ok(SandboxBackend { disk, is_sealed: !network, ..SandboxBackend::start(launcher).await? })
    }

    /// As [`SandboxBackend::stand_in`]. Bubblewrap need not be installed.
    pub fn stand_in(self, recording: &crate::Recording) -> BackendResult<SandboxBackend> {
        Ok(SandboxBackend { disk: self.disk(), ..SandboxBackend::stand_in(self.launcher()?, recording)? })
    }

    /// The workspace from outside the sandbox. If it cannot be opened, making the launcher says why.
    fn disk(&self) -> Option<DiskBackend> {
        let allowed = Protected::ALL.into_iter().filter(|kind| !self.protected.contains(kind));
        let disk = allowed.fold(DiskBackend::new(&self.workspace).ok()?, DiskBackend::allow);
        Some(self.hidden.iter().fold(disk, DiskBackend::hide))
    }

    fn launcher(self) -> BackendResult<Launcher> {
        let workspace = self.checked_workspace()?;
        let mut args: Vec<OsString> = ISOLATION.split(' ').map(Into::into).collect();
        args.extend(self.network.then(|| "--share-net".into()));
        let name_service = NAME_SERVICE.split(' ').filter(|_| self.network);
        for path in SYSTEM.split(' ').chain(name_service) {
            args.extend(["--ro-bind-try", path, path].map(Into::into));
        }
        for path in &self.read_only {
            args.extend(["--ro-bind".into(), real(path)?.into(), std::path::absolute(path)?.into()]);
        }
        args.extend(["--bind".into(), workspace.clone().into(), WORKSPACE.into()]);
        let (before, mut args) = (args, Vec::<OsString>::new());
        for folder in &self.hidden {
            let inside = OsString::from(inside(&real(folder)?, &workspace)?);
            args.extend(["--tmpfs".into(), inside.clone(), "--remount-ro".into(), inside]);
        }
        // The loader would apply these to bubblewrap itself, which is not confined. The others may be keys, so
        // they stay out of the arguments, which every user of the machine can see.
        let is_loaders = |(name, _): &(OsString, OsString)| name.as_encoded_bytes().starts_with(b"LD_");
        let (loaders, env): (Vec<_>, _) = self.env.into_iter().partition(is_loaders);
        args.extend(loaders.into_iter().flat_map(|(name, value)| ["--setenv".into(), name, value]));
        args.extend(["--remount-ro", "/proc", "--remount-ro", "/", "--"].map(Into::into));

        let network = if self.network { "" } else { " There is no network." };
        let notes = format!(
            "Commands can change only that folder. /tmp is emptied, and background jobs end, after each.{network}"
        );
        let program = on_path(&self.program).map_or(self.program, Into::into);
        // The user can make a protected file at any time.
        let mounts = Mutex::new(Mounts::new(workspace, &self.protected));
        let args = Arc::new(move || -> Args { mounts.lock().launch(&before, &args) });
        Ok(Launcher { program, args, env, folder: WORKSPACE.to_owned(), notes: Some(notes) })
    }

    fn checked_workspace(&self) -> BackendResult<PathBuf> {
        let workspace = real(&self.workspace)?;
        let home = std::env::home_dir().and_then(|home| fs::canonicalize(home).ok());
        let fault = if !workspace.is_dir() {
            "is not a folder"
        } else if workspace.parent().is_none() || home.is_some_and(|home| home.starts_with(&workspace)) {
            "would lay the home folder open"
        } else {
            return Ok(workspace);
        };
        let problem = format!("The workspace {} {fault}. Give a project's folder.", workspace.display());
        Err(BackendError::new(InvalidArgument, problem))
    }
}

// Leaves out the variables, which may be keys.
debug_fields!(Bubblewrap { workspace, network });

fn real(path: &Path) -> BackendResult<PathBuf> {
    fs::canonicalize(path).map_err(|error| {
        let problem = format!("cannot open {}: {error}", path.display());
        BackendError::new(BackendError::from(error).kind(), problem)
    })
}

/// Where commands see a folder to hide. Any deeper, they could rename its parent and find it in the next call.
fn inside(folder: &Path, workspace: &Path) -> BackendResult<PathBuf> {
    match folder.file_name().filter(|_| folder.is_dir() && folder.parent() == Some(workspace)) {
        Some(name) => Ok(Path::new(WORKSPACE).join(name)),
        None => {
            let problem = format!("Cannot hide {}: give a folder at the workspace's top.", folder.display());
            Err(BackendError::new(InvalidArgument, problem))
        }
    }
}

/// Looked up once, and on this process's `PATH` rather than on that of the commands.
fn on_path(program: &OsString) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    let folders = std::env::split_paths(&folders).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Asks the kernel, from inside, whether a command's namespaces differ from those of this process.
async fn check_confinement(launcher: &Launcher, network: bool) -> Result<(), String> {
    let links: Vec<_> = ["mnt", "pid", "net"]
        .iter()
        .filter(|kind| !(network && **kind == "net"))
        .map(|kind| format!("/proc/self/ns/{kind}"))
        .collect();
    let command = format!("for link in {}; do readlink $link; done", links.join(" "));
    let probe = launcher.execute(&command, CommandLimits::new(STEP_TIME, 4096)).await;
    let inside = probe.map_err(|error| error.to_string())?.stdout;
    let mut inside = inside.lines();
    for link in &links {
        let (ours, theirs) = (fs::read_link(link).ok(), inside.next());
        if ours.zip(theirs).is_none_or(|(ours, theirs)| ours == Path::new(theirs)) {
            return Err(format!("a command did not get a namespace of its own ({link})."));
        }
    }
    Ok(())
}
