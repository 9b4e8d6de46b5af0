use globset::{GlobBuilder, GlobSet};

use crate::backend::VirtualPath;

/// An absolute glob, which also matches all that is in a folder that it matches. It can answer for a whole folder
/// without looking in it.
#[derive(Clone)]
pub(super) struct Pattern {
    whole: GlobSet,
    /// For a glob that ends in `/**`, the folders of which it matches everything.
    folders: Option<GlobSet>,
    /// Whether that includes the root, which `folders` cannot tell: a `*` matches the root's empty name.
    covers_root: bool,
    /// Its segments, up to the first that can span several names.
    leading: Vec<GlobSet>,
}

impl Pattern {
    /// A trailing slash stands for everything in that folder.
    pub(super) fn new(glob: &str) -> Result<Self, String> {
        let mut segments: Vec<_> = glob.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
        if !glob.starts_with('/') {
            return Err("it must start with `/`, the workspace's root".to_owned());
        }
        if segments.contains(&"..") || segments.first() == Some(&"~") {
            return Err("it may not contain `..` or `~`".to_owned());
        }
        if glob.ends_with('/') && !segments.is_empty() {
            segments.push("**");
        }
        let absolute = |segments: &[&str]| format!("/{}", segments.join("/"));
        let inside = [&segments[..], &["**"]].concat();
        let (whole, folder) = match segments.as_slice() {
            [folder @ .., "**"] | [folder @ .., "**", "*"] => {
                (compile(&[&absolute(&segments)])?, Some(folder))
            }
            _ => (compile(&[&absolute(&segments), &absolute(&inside)])?, None),
        };
        let folders = folder.map(|folder| compile(&[&absolute(folder)])).transpose()?;
        let covers_root = folder.is_some_and(|folder| folder.iter().all(|segment| *segment == "**"));
        // A piece of `{a/b,c}` does not compile alone.
        let single = |segment: &&str| compile(&[*segment]).ok().filter(|_| !segment.contains("**"));
        let leading: Vec<_> = segments.iter().map_while(single).collect();
        Ok(Self { whole, folders, covers_root, leading })
    }

    pub(super) fn matches(&self, path: &VirtualPath) -> bool {
        self.whole.is_match(path.as_str())
    }

    /// Whether it is sure to match everything in a folder.
    pub(super) fn covers(&self, folder: &VirtualPath) -> bool {
        let is_listed = || self.folders.as_ref().is_some_and(|folders| folders.is_match(folder.as_str()));
        self.covers_root || self.matches(folder) || (!folder.is_root() && is_listed())
    }

    /// Whether it could match anything in a folder. In doubt, it could.
    pub(super) fn reaches(&self, folder: &VirtualPath) -> bool {
        let names = folder.as_str().split('/').filter(|name| !name.is_empty());
        self.leading.iter().zip(names).all(|(segment, name)| segment.is_match(name))
    }
}

fn compile(globs: &[&str]) -> Result<GlobSet, String> {
    let build = |glob: &&str| GlobBuilder::new(glob).literal_separator(true).empty_alternates(true).build();
    let globs: Result<Vec<_>, _> = globs.iter().map(build).collect();
    globs.and_then(GlobSet::new).map_err(|error| error.kind().to_string())
}
