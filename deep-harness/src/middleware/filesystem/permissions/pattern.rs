use globset::{GlobBuilder, GlobSet};

use crate::backend::VirtualPath;

/// An absolute glob, which can also answer for a whole folder without looking in it.
pub(super) struct Pattern {
    whole: GlobSet,
    /// For a glob that ends in `/**`, the folders of which it matches everything.
    folders: Option<GlobSet>,
    /// Its segments, up to the first that can span several names.
    leading: Vec<GlobSet>,
    /// Whether there is such a segment.
    open_ended: bool,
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
        let absolute = |segments: &[&str]| compile(&format!("/{}", segments.join("/")));
        let folders = match segments.as_slice() {
            [folder @ .., "**"] | [folder @ .., "**", "*"] => Some(absolute(folder)?),
            _ => None,
        };
        // A piece of `{a/b,c}` does not compile alone.
        let single = |segment: &&str| compile(segment).ok().filter(|_| !segment.contains("**"));
        let leading: Vec<_> = segments.iter().map_while(single).collect();
        Ok(Self { whole: absolute(&segments)?, folders, open_ended: leading.len() < segments.len(), leading })
    }

    pub(super) fn matches(&self, path: &VirtualPath) -> bool {
        self.whole.is_match(path.as_str())
    }

    /// Whether it is sure to match everything in a folder.
    pub(super) fn covers(&self, folder: &VirtualPath) -> bool {
        let mut outwards = std::iter::successors(Some(folder.clone()), VirtualPath::parent);
        self.folders.as_ref().is_some_and(|folders| outwards.any(|folder| folders.is_match(folder.as_str())))
    }

    /// Whether it could match anything in a folder. In doubt, it could.
    pub(super) fn reaches(&self, folder: &VirtualPath) -> bool {
        let names: Vec<_> = folder.as_str().split('/').filter(|name| !name.is_empty()).collect();
        (self.open_ended || self.leading.len() > names.len())
            && self.leading.iter().zip(names).all(|(segment, name)| segment.is_match(name))
    }
}

fn compile(glob: &str) -> Result<GlobSet, String> {
    let glob = GlobBuilder::new(glob).literal_separator(true).empty_alternates(true).build();
    glob.and_then(|glob| GlobSet::new([glob])).map_err(|error| error.kind().to_string())
}
