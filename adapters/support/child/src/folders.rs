//! Owners' private folders: `<work_root>/<person>/<program and owner key>/{work,home,tmp}`.
//!
//! The names are hashes, since a subject is not a safe path. A person's actors are filed under
//! her, so that she can be erased without a list of them.

use std::{
    fs::{self, DirBuilder, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use partywall_core::identity::Principal;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

const PRIVATE: u32 = 0o700;
pub(crate) const WORK: &str = "work";

/// Whose folders a child gets.
#[derive(Clone)]
pub(crate) enum Whose {
    Owner(Principal),
    /// Those that all owners share.
    Everybodys,
    /// New ones, which go when the child does.
    Nobodys,
}

/// What one child may write in. It cannot write in their parent, so it cannot swap one for a link.
pub(crate) struct Folders {
    pub(crate) work: PathBuf,
    pub(crate) home: PathBuf,
    pub(crate) tmp: PathBuf,
    temporary: Option<TempDir>,
}

impl Folders {
    pub(crate) fn make(root: &Path, name: &str, whose: &Whose) -> io::Result<Self> {
        let make = |folder: &Path| DirBuilder::new().recursive(true).mode(PRIVATE).create(folder);
        let mut temporary = None;
        let base = match whose {
            Whose::Owner(owner) => of_owner(root, name, owner),
            Whose::Everybodys => root.join("shared").join(hash(name)),
            Whose::Nobodys => {
                make(root)?;
                temporary.insert(TempDir::with_prefix_in("empty-", root)?).path().to_owned()
            }
        };
        let [work, home, tmp] = [WORK, "home", "tmp"].map(|name| base.join(name));
        for folder in [&work, &home, &tmp] {
            make(folder)?;
            // With a `chmod` she could otherwise lock herself out for good.
            fs::set_permissions(folder, Permissions::from_mode(PRIVATE))?;
        }
        Ok(Self { work, home, tmp, temporary })
    }

    pub(crate) fn all(&self) -> Vec<PathBuf> {
        vec![self.work.clone(), self.home.clone(), self.tmp.clone()]
    }

    /// A digest that differs for each `text`, and for each owner.
    pub(crate) fn digest_with(&self, text: &str) -> String {
        hash(&format!("{}\0{text}", self.work.display()))
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.temporary.take().map(|folder| remove(&folder.keep())) {
            tracing::warn!(%error, "a child's temporary folder could not be removed");
        }
    }
}

/// What an erasure found in one `work_root`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Erasure {
    /// Her folders, which are now gone.
    Removed,
    /// Nothing of hers.
    NothingOfHers,
    /// There is no such folder. Either no child has run yet, or the server keeps them elsewhere.
    NoWorkRoot,
}

/// Removes the folders of a person and of all her actors.
pub fn erase(root: &Path, person: &Principal) -> io::Result<Erasure> {
    match remove(&of_person(root, person)) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Ok(if root.is_dir() { Erasure::NothingOfHers } else { Erasure::NoWorkRoot })
        }
        outcome => outcome.map(|()| Erasure::Removed),
    }
}

fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        // Some tools, such as Go's, leave folders that cannot be written in.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            unlock(folder).and_then(|()| fs::remove_dir_all(folder))
        }
        outcome => outcome,
    }
}

fn unlock(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(PRIVATE))?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            folders.extend(entry.file_type()?.is_dir().then(|| entry.path()));
        }
    }
    Ok(())
}

/// What holds all of one owner's folders at one program.
pub(crate) fn of_owner(root: &Path, name: &str, owner: &Principal) -> PathBuf {
    of_person(root, owner).join(hash(&format!("{}\0{name}", owner.key())))
}

fn of_person(root: &Path, principal: &Principal) -> PathBuf {
    root.join(hash(&principal.person().key()))
}

/// 128 bits, which keeps a path short.
fn hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}
