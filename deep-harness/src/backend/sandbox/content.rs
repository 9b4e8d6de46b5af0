//! Reading, writing and editing a sandbox's files.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8};
use tokio::sync::{Mutex, MutexGuard};

use super::SandboxBackend;
use super::script::{STEP_TIME, decode, nonce};
use crate::backend::BackendErrorKind::{Conflict, NotDirectory, NotFound, Other};
use crate::backend::page::{MAX_COUNTED, MAX_SKIPPED};
use crate::backend::{
    BackendError, BackendResult, Edit, MAX_FILE_BYTES, Page, Version, VirtualPath, Window, stripe,
};

/// How often an edit starts again when another process changes its file.
const EDIT_ATTEMPTS: usize = 8;

impl SandboxBackend {
    pub(super) async fn whole(&self, path: &VirtualPath, max_bytes: u64) -> BackendResult<Vec<u8>> {
        let real = self.open_within(path, max_bytes).await?;
        self.sandbox.download(&real, max_bytes).await
    }

    /// Fetches no more of a large file than the window could look at.
    pub(super) async fn page(&self, path: &VirtualPath, window: Window) -> BackendResult<Page> {
        let (size, real) = self.open_file(path).await?;
        let looked_at = window.start.byte.saturating_add(window.max_bytes) as u64;
        let wanted = looked_at.saturating_add(MAX_COUNTED + 64);
        if size <= wanted.min(MAX_FILE_BYTES) || self.is_utf16(&real, path).await? {
            return window.read(&self.sandbox.download(&real, MAX_FILE_BYTES).await?[..]);
        }
        if wanted > MAX_FILE_BYTES {
            return Err(BackendError::too_large(MAX_FILE_BYTES));
        }
        let skipped = (window.start.line as u64).min(MAX_SKIPPED);
        let [lines, within, bytes] = [skipped, MAX_SKIPPED, wanted].map(|number| number.to_string());
        let part = decode(&self.call("part", &[&real, &lines, &within, &bytes], path).await?)?;
        // Empty lines stand in for those that the sandbox skipped.
        window.read(io::repeat(b'\n').take(skipped).chain(&part[..]))
    }

    /// The sandbox cannot count the lines of such a file.
    async fn is_utf16(&self, real: &str, path: &VirtualPath) -> BackendResult<bool> {
        let start = decode(&self.call("part", &[real, "0", "0", "3"], path).await?)?;
        Ok(Encoding::for_bom(&start).is_some_and(|(encoding, _)| encoding != UTF_8))
    }

    pub(super) async fn version_of(&self, path: &VirtualPath) -> BackendResult<Version> {
        match self.call("version", &[path.as_str(), &MAX_FILE_BYTES.to_string()], path).await {
            Ok(answer) => Ok(match answer.trim_end().split_at_checked(1) {
                Some(("f", checksum)) => Version::File(checksum.to_owned()),
                _ => Version::Folder(answer.trim_end().to_owned()),
            }),
            Err(error) if matches!(error.kind(), NotFound | NotDirectory) => Ok(Version::Absent),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn store(
        &self,
        path: &VirtualPath,
        bytes: Vec<u8>,
        expected: Option<&Version>,
    ) -> BackendResult<()> {
        let real = self.call("prepare", &[path.as_str()], path).await?;
        let _turn = turn(&real).await;
        self.replace(path, &real, bytes, expected).await
    }

    pub(super) async fn change(&self, path: &VirtualPath, edit: &Edit) -> BackendResult<usize> {
        let real = self.open_within(path, MAX_FILE_BYTES).await?;
        let _turn = turn(&real).await;
        for _ in 0..EDIT_ATTEMPTS {
            let version = self.version_of(path).await?;
            let (edited, count) = edit.apply(&self.sandbox.download(&real, MAX_FILE_BYTES).await?)?;
            match self.replace(path, &real, edited, Some(&version)).await {
                Err(error) if error.kind() == Conflict => {}
                done => return done.map(|()| count),
            }
        }
        Err(Conflict.into())
    }

    /// The size and the real path of a regular file.
    async fn open_file(&self, path: &VirtualPath) -> BackendResult<(u64, String)> {
        let answer = self.call("open", &[path.as_str()], path).await?;
        let parsed = answer.split_once(' ').and_then(|(size, real)| Some((size.parse().ok()?, real.into())));
        parsed.ok_or_else(|| BackendError::new(Other, "the sandbox's `stat` did not give the file's size."))
    }

    async fn open_within(&self, path: &VirtualPath, max_bytes: u64) -> BackendResult<String> {
        let (size, real) = self.open_file(path).await?;
        if size > max_bytes { Err(BackendError::too_large(max_bytes)) } else { Ok(real) }
    }

    /// Uploads a draft and renames it, so that neither a reader nor a lost connection leaves half a file.
    async fn replace(
        &self,
        path: &VirtualPath,
        real: &str,
        bytes: Vec<u8>,
        expected: Option<&Version>,
    ) -> BackendResult<()> {
        let folder = real.rsplit_once('/').map_or("", |(folder, _)| folder);
        let draft = format!("{folder}/.draft-{}", nonce());
        if let Err(error) = self.sandbox.upload(&draft, bytes).await {
            self.attempt("discard", &[&draft], STEP_TIME).await.ok();
            return Err(error);
        }
        let checksum = match expected {
            None => "",
            Some(Version::Absent) => "absent",
            Some(Version::File(checksum) | Version::Folder(checksum)) => checksum,
        };
        self.call("commit", &[&draft, real, checksum, &MAX_FILE_BYTES.to_string()], path).await.map(drop)
    }
}

/// Changes from this process take turns, so only other processes can cause a conflict.
async fn turn(real: &str) -> MutexGuard<'static, ()> {
    static TURNS: [Mutex<()>; 64] = [const { Mutex::const_new(()) }; 64];
    stripe(&TURNS, real.as_bytes()).lock().await
}
