use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use graph_core::ChannelSpec;

use super::BackendErrorKind::{InvalidArgument, IsDirectory, NotDirectory, NotFound};
use super::search::Hit;
use super::{Backend, BackendError, BackendResult, Edit, Entry, EntryKind, Execution, FileMatches, Found};
use super::{Grep, Omission, Page, PastFiles, Scope, Search, Version, VirtualPath, Window};

/// Several backends as one tree. A path goes to the route with the longest prefix, which sees that prefix as
/// its root. Listings and searches span the routes, and commands go to the default backend.
///
/// ```
/// use deep_harness::backend::{CompositeBackend, StateBackend, StoreBackend};
///
/// let backend = CompositeBackend::new(StateBackend::new()).route("/memories/", StoreBackend::new(["memories"]))?;
/// # Ok::<(), deep_harness::backend::BackendError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct CompositeBackend {
    default: Route,
    routes: Vec<Route>,
}

#[derive(Clone)]
struct Route {
    mount: VirtualPath,
    backend: Arc<dyn Backend>,
}

impl CompositeBackend {
    /// With the backend for paths that no route takes.
    pub fn new(default: impl Backend) -> Self {
        Self { default: Route { mount: VirtualPath::root(), backend: Arc::new(default) }, routes: Vec::new() }
    }

    /// Sends a folder, and all in it, to another backend. It is an error if the folder already has one.
    pub fn route(mut self, prefix: &str, backend: impl Backend) -> BackendResult<Self> {
        let mount = VirtualPath::new(prefix)?;
        if self.owner(&mount).0.mount == mount {
            return Err(BackendError::new(InvalidArgument, "this folder already has a backend.").at(&mount));
        }
        self.routes.push(Route { mount, backend: Arc::new(backend) });
        Ok(self)
    }

    fn backends(&self) -> impl Iterator<Item = &Arc<dyn Backend>> {
        self.routes.iter().chain([&self.default]).map(|route| &route.backend)
    }

    /// The route that a path goes to, and the path as that sees it.
    fn owner(&self, path: &VirtualPath) -> (&Route, VirtualPath) {
        let top = VirtualPath::root();
        let holders = self.routes.iter().filter_map(|route| Some((route, path.moved(&route.mount, &top)?)));
        holders.max_by_key(|(route, _)| route.mount.as_str().len()).unwrap_or((&self.default, path.clone()))
    }

    /// As `owner`, for a path that has to be a file, which one on the way to a route cannot be.
    fn file_owner(&self, path: &VirtualPath) -> BackendResult<(&Route, VirtualPath)> {
        if self.leads_to_route(path) { Err(IsDirectory.at(path)) } else { Ok(self.owner(path)) }
    }

    fn routes_in<'a>(&'a self, folder: &VirtualPath) -> Vec<&'a Route> {
        self.routes.iter().filter(|route| route.mount != *folder && route.mount.starts_with(folder)).collect()
    }

    fn leads_to_route(&self, path: &VirtualPath) -> bool {
        self.routes.iter().any(|route| route.mount.starts_with(path))
    }

    /// A folder on the way to a route is there even if the backend around it does not have it.
    fn or_empty<T>(&self, folder: &VirtualPath, found: BackendResult<Found<T>>) -> BackendResult<Found<T>> {
        match found {
            Err(error) if matches!(error.kind(), NotFound | NotDirectory) && self.leads_to_route(folder) => {
                Ok(Found::new(Vec::new()))
            }
            found => found,
        }
    }

    async fn gather<'a, T: Hit>(
        &'a self,
        search: &Search,
        run: impl Fn(&'a dyn Backend, Search) -> BoxFuture<'a, BackendResult<Found<T>>>,
    ) -> BackendResult<Found<T>> {
        let (owner, _) = self.owner(search.root());
        let inner = self.routes_in(search.root()).into_iter().filter(|route| search.enters(&route.mount));
        let routes: Vec<_> = [owner].into_iter().chain(inner).collect();
        let (mut all, mut room) = (Found::new(Vec::new()), search.max_results());
        for route in routes {
            let taken_over: Vec<_> = self.routes_in(&route.mount).iter().map(|inner| &inner.mount).collect();
            let found = run(&*route.backend, search.mounted(&route.mount, &taken_over).limit(room)).await;
            match self.or_empty(search.root(), route.restore(found)) {
                Ok(mut found) => {
                    route.restore_left_out(&mut found);
                    all.add_gaps_of(&found);
                    room = room.saturating_sub(found.items.iter().map(Hit::weight).sum());
                    all.items.extend(found.items.into_iter().map(|hit| hit.mounted_at(&route.mount)));
                }
                Err(error) if route.mount == owner.mount => return Err(error),
                Err(_) => {
                    all.leave_out(Omission::Unreadable, Entry::new(route.mount.clone(), EntryKind::Directory))
                }
            }
        }
        all.items.sort_by(|a, b| a.path().cmp(b.path()));
        Ok(all)
    }
}

impl Route {
    fn restore_left_out<T>(&self, found: &mut Found<T>) {
        found.left_out.values_mut().flatten().for_each(|entry| entry.path = entry.path.under(&self.mount));
    }

    /// Puts the prefix back on the path that an error names.
    fn restore<T>(&self, result: BackendResult<T>) -> BackendResult<T> {
        result.map_err(|error| match error.path().map(|path| path.under(&self.mount)) {
            Some(path) => error.at(&path),
            None => error,
        })
    }
}

#[async_trait]
impl Backend for CompositeBackend {
    async fn ls(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<Found<Entry>> {
        let (route, inner) = self.owner(path);
        let mut found = self.or_empty(path, route.restore(route.backend.ls(scope, &inner).await))?;
        found.items.iter_mut().for_each(|entry| entry.path = entry.path.under(&route.mount));
        route.restore_left_out(&mut found);
        found.items.retain(|entry| !self.leads_to_route(&entry.path));
        let ways = self.routes.iter().filter_map(|route| route.mount.step_from(path));
        found.items.extend(ways.map(|folder| Entry::new(folder, EntryKind::Directory)));
        found.items.sort_by(|a, b| a.path.cmp(&b.path));
        found.items.dedup();
        Ok(found)
    }

    async fn download(&self, scope: &Scope, path: &VirtualPath, max_bytes: u64) -> BackendResult<Vec<u8>> {
        let (route, path) = self.file_owner(path)?;
        route.restore(route.backend.download(scope, &path, max_bytes).await)
    }

    async fn upload(&self, scope: &Scope, path: &VirtualPath, bytes: Vec<u8>) -> BackendResult<()> {
        let (route, path) = self.file_owner(path)?;
        route.restore(route.backend.upload(scope, &path, bytes).await)
    }

    async fn delete(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<()> {
        let (route, path) = self.file_owner(path).map_err(|_| BackendError::root_stays().at(path))?;
        route.restore(route.backend.delete(scope, &path).await)
    }

    async fn exists(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<bool> {
        let Ok((route, path)) = self.file_owner(path) else { return Ok(true) };
        route.restore(route.backend.exists(scope, &path).await)
    }

    async fn read(&self, scope: &Scope, path: &VirtualPath, window: Window) -> BackendResult<Page> {
        let (route, path) = self.file_owner(path)?;
        route.restore(route.backend.read(scope, &path, window).await)
    }

    async fn read_text(&self, scope: &Scope, path: &VirtualPath, max_bytes: u64) -> BackendResult<String> {
        let (route, path) = self.file_owner(path)?;
        route.restore(route.backend.read_text(scope, &path, max_bytes).await)
    }

    async fn write(&self, scope: &Scope, path: &VirtualPath, text: &str) -> BackendResult<()> {
        let (route, path) = self.file_owner(path)?;
        route.restore(route.backend.write(scope, &path, text).await)
    }

    async fn version(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<Version> {
        // A folder on the way to a route can be neither written nor deleted.
        let Ok((route, path)) = self.file_owner(path) else { return Ok(Version::of_folder([])) };
        route.restore(route.backend.version(scope, &path).await)
    }

    async fn upload_if(
        &self,
        scope: &Scope,
        path: &VirtualPath,
        bytes: Vec<u8>,
        expected: &Version,
    ) -> BackendResult<()> {
        let (route, path) = self.file_owner(path)?;
        route.restore(route.backend.upload_if(scope, &path, bytes, expected).await)
    }

    async fn edit(&self, scope: &Scope, path: &VirtualPath, edit: &Edit) -> BackendResult<usize> {
        let (route, path) = self.file_owner(path)?;
        route.restore(route.backend.edit(scope, &path, edit).await)
    }

    async fn glob(&self, scope: &Scope, search: &Search) -> BackendResult<Found<VirtualPath>> {
        self.gather(search, |backend, search| Box::pin(async move { backend.glob(scope, &search).await }))
            .await
    }

    async fn grep(&self, scope: &Scope, search: &Search, grep: &Grep) -> BackendResult<Found<FileMatches>> {
        self.gather(search, |backend, search| {
            Box::pin(async move { backend.grep(scope, &search, grep).await })
        })
        .await
    }

    async fn resolve(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<VirtualPath> {
        let (route, path) = self.owner(path);
        route.restore(route.backend.resolve(scope, &path).await).map(|real| real.under(&route.mount))
    }

    fn can_execute(&self) -> bool {
        self.default.backend.can_execute()
    }

    fn shell_notes(&self) -> Option<String> {
        let apart =
            self.routes.iter().map(|route| format!("Commands cannot see the files in {}.", route.mount));
        let notes: Vec<_> = self.default.backend.shell_notes().into_iter().chain(apart).collect();
        (self.can_execute() && !notes.is_empty()).then(|| notes.join(" "))
    }

    async fn execute(&self, scope: &Scope, command: &str, timeout: Duration) -> BackendResult<Execution> {
        self.default.backend.execute(scope, command, timeout).await
    }

    fn is_in_state(&self) -> bool {
        self.backends().all(|backend| backend.is_in_state())
    }

    fn for_replay(&self, past: &PastFiles) -> Option<Arc<dyn Backend>> {
        let then =
            |route: &Route| Route { mount: route.mount.clone(), backend: past.in_place_of(&route.backend) };
        Some(Arc::new(Self { default: then(&self.default), routes: self.routes.iter().map(then).collect() }))
    }

    fn keeps_changes_in(&self, path: &VirtualPath, folder: &Path) -> bool {
        let (owner, inner) = self.owner(path);
        let is_kept = |route: &&Route| route.backend.keeps_changes_in(&VirtualPath::root(), folder);
        owner.backend.keeps_changes_in(&inner, folder) && self.routes_in(path).iter().all(is_kept)
    }

    fn keeps_commands_in(&self, folder: &Path) -> bool {
        self.default.backend.keeps_commands_in(folder)
    }

    #[cfg(feature = "disk")]
    fn folders_on_disk(&self) -> Vec<(VirtualPath, super::DiskBackend)> {
        let folders = [&self.default].into_iter().chain(&self.routes).flat_map(|route| {
            route.backend.folders_on_disk().into_iter().map(|(inner, disk)| (inner.under(&route.mount), disk))
        });
        folders.collect()
    }

    #[cfg(feature = "disk")]
    fn folders_per_user(&self) -> Vec<(VirtualPath, super::PerUserBackend)> {
        let folders = [&self.default].into_iter().chain(&self.routes).flat_map(|route| {
            route.backend.folders_per_user().into_iter().map(|(inner, own)| (inner.under(&route.mount), own))
        });
        folders.collect()
    }

    fn needs_store(&self) -> bool {
        self.backends().any(|backend| backend.needs_store())
    }

    fn channels(&self) -> Vec<ChannelSpec> {
        self.backends().flat_map(|backend| backend.channels()).collect()
    }
}

impl fmt::Debug for CompositeBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let routes: Vec<_> = self.routes.iter().map(|route| &route.mount).collect();
        f.debug_struct("CompositeBackend").field("routes", &routes).finish_non_exhaustive()
    }
}
