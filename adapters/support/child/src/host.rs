//! What all the children of one server have in common.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::OsString,
    fmt, io,
    path::{self, Path, PathBuf},
    sync::{Arc, Mutex},
};

use partywall_core::{agent::InvalidSetting, identity::Principal, lock::lock};
use partywall_egress::Egress;
use tokio::{process::Command, task::spawn_blocking};

use crate::{
    Erasure,
    coverage::Coverage,
    folders,
    paths::{overlap, real},
};

/// The launcher, and the paths that no child may read.
///
/// Make all the agents of a server with one host or its clones: that is how
/// each one's folders are kept from the others' children.
#[derive(Clone)]
pub struct Host {
    launcher: PathBuf,
    arguments: Vec<OsString>,
    base: PathBuf,
    pub(crate) default_work_root: PathBuf,
    trusts_local_user: bool,
    paths: Arc<Mutex<Paths>>,
    coverage: Arc<Mutex<Vec<Coverage>>>,
    pub(crate) egress: Arc<Egress>,
}

#[derive(Debug, Default)]
struct Paths {
    protected: Vec<PathBuf>,
    work_roots: Vec<PathBuf>,
    readable: Vec<PathBuf>,
}

impl Host {
    /// `launcher`, run with these arguments, must call [`launch`](crate::launch).
    pub fn new(
        launcher: impl Into<PathBuf>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self {
            launcher: launcher.into(),
            arguments: arguments.into_iter().map(Into::into).collect(),
            base: PathBuf::new(),
            default_work_root: "partywall-work".into(),
            trusts_local_user: false,
            paths: Arc::default(),
            coverage: Arc::default(),
            egress: Arc::default(),
        }
    }

    /// Keeps a file or folder, which need not exist yet, from every confined child. Name the
    /// configuration and each of the store's files, before making any program.
    #[must_use]
    pub fn protect(self, path: impl AsRef<Path>) -> Self {
        lock(&self.paths).protected.push(real(path.as_ref()));
        self
    }

    /// Goes on protecting all that `earlier` does, whose store and folders may still be in use.
    #[must_use]
    pub fn following(self, earlier: &Self) -> Self {
        let mut paths = lock(&self.paths);
        paths.protected.extend(earlier.protected());
        paths.protected.sort_unstable();
        paths.protected.dedup();
        drop(paths);
        self
    }

    /// Where relative paths in settings start, if not in the working directory.
    #[must_use]
    pub fn relative_to(self, folder: impl Into<PathBuf>) -> Self {
        Self { base: folder.into(), ..self }
    }

    /// Where the owners' folders are for a program that sets no `work_root`.
    #[must_use]
    pub fn default_work_root(self, folder: impl Into<PathBuf>) -> Self {
        Self { default_work_root: folder.into(), ..self }
    }

    /// Leaves the local user's children unconfined, and lets her choose where they start. Only
    /// for a process that she launched herself and that serves nobody else.
    #[must_use]
    pub fn for_local_user(self) -> Self {
        Self { trusts_local_user: true, ..self }
    }

    /// Whether any program has been made with it.
    #[doc(hidden)]
    pub fn has_programs(&self) -> bool {
        !lock(&self.paths).work_roots.is_empty()
    }

    /// What the sandbox covers, for each program made so far.
    #[doc(hidden)]
    pub fn coverage(&self) -> Vec<Coverage> {
        lock(&self.coverage).clone()
    }

    /// The `network` entries that would have allowed what was refused since the last call.
    #[doc(hidden)]
    pub fn take_refusals(&self) -> BTreeSet<String> {
        self.egress.take_refusals()
    }

    /// Removes the folders of a person and of all her actors, for every program made so far. Any
    /// server that still has a child in one of them replaces it before its next use. Returns what
    /// was found in each `work_root`.
    pub async fn erase(&self, person: &Principal) -> io::Result<BTreeMap<PathBuf, Erasure>> {
        let (mut roots, person) = (lock(&self.paths).work_roots.clone(), person.clone());
        roots.sort_unstable();
        roots.dedup();
        let erase = move |root: PathBuf| folders::erase(&root, &person).map(|found| (root, found));
        spawn_blocking(|| roots.into_iter().map(erase).collect()).await?
    }

    pub(crate) fn with_same_launcher(&self) -> Self {
        Self::new(&self.launcher, &self.arguments)
    }

    pub(crate) fn note(&self, coverage: Coverage) {
        lock(&self.coverage).push(coverage);
    }

    pub(crate) fn trusts_local_user(&self) -> bool {
        self.trusts_local_user
    }

    pub(crate) fn launcher(&self) -> Command {
        let mut command = Command::new(&self.launcher);
        command.args(&self.arguments);
        command
    }

    /// A path from the settings, made absolute.
    pub(crate) fn locate(&self, path: &Path) -> PathBuf {
        let path = match (path.strip_prefix("~"), env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.base.join(path),
        };
        path::absolute(&path).unwrap_or(path)
    }

    pub(crate) fn protected(&self) -> Vec<PathBuf> {
        let paths = lock(&self.paths);
        [&paths.protected[..], &paths.work_roots].concat()
    }

    /// Records a program's real paths, unless they would let some child read what it must not.
    pub(crate) fn admit(&self, root: &Path, readable: &[PathBuf]) -> Result<(), InvalidSetting> {
        let protected = [self.protected(), vec![root.to_owned()]].concat();
        for path in readable {
            if let Some(secret) = protected.iter().find(|secret| overlap(path, secret)) {
                let reason = format!("it overlaps {}, which no child may read", secret.display());
                return Err(InvalidSetting::new("readable", path, reason));
            }
        }
        let mut paths = lock(&self.paths);
        if let Some(open) = paths.readable.iter().find(|open| overlap(root, open)) {
            let reason = format!("it overlaps {}, which is `readable` elsewhere", open.display());
            return Err(InvalidSetting::new("work_root", root, reason));
        }
        paths.work_roots.push(root.to_owned());
        paths.readable.extend_from_slice(readable);
        Ok(())
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("launcher", &self.launcher).finish_non_exhaustive()
    }
}
