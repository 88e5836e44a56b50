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

const PRIVATE: u32 = 0o700;

/// What one child may write in. It cannot write in their parent, so it cannot swap one for a link.
pub(crate) struct Folders {
    pub(crate) work: PathBuf,
    pub(crate) home: PathBuf,
    pub(crate) tmp: PathBuf,
}

impl Folders {
    /// Makes those of `owner`, or with no owner those that everybody shares.
    pub(crate) fn make(root: &Path, name: &str, owner: Option<&Principal>) -> io::Result<Self> {
        let base = match owner {
            Some(owner) => of_person(root, owner).join(hash(&format!("{}\0{name}", owner.key()))),
            None => root.join("shared").join(hash(name)),
        };
        let [work, home, tmp] = ["work", "home", "tmp"].map(|name| base.join(name));
        for folder in [&work, &home, &tmp] {
            DirBuilder::new().recursive(true).mode(PRIVATE).create(folder)?;
        }
        Ok(Self { work, home, tmp })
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
pub(crate) fn erase(root: &Path, person: &Principal) -> io::Result<Erasure> {
    let folder = of_person(root, person);
    match fs::remove_dir_all(&folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Ok(if root.is_dir() { Erasure::NothingOfHers } else { Erasure::NoWorkRoot });
        }
        // Some tools, such as Go's, leave folders that cannot be written in.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            unlock(&folder).and_then(|()| fs::remove_dir_all(&folder))?;
        }
        outcome => outcome?,
    }
    Ok(Erasure::Removed)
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

fn of_person(root: &Path, principal: &Principal) -> PathBuf {
    root.join(hash(&principal.person().key()))
}

/// 128 bits, which keeps a path short.
fn hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}
