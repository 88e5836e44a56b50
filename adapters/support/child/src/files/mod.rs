//! Files into and out of owners' work folders.

mod inside;
mod upload;

use std::{
    collections::HashMap,
    fs::{self, Permissions},
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
};

use inside::explain;
use partywall_core::{
    agent::{self, FileBytes, FileError, FilePath, Opened},
    async_trait,
    identity::Principal,
    lock::lock,
};
use rustix::{
    fs::{AtFlags, CWD, FileType, fsync, linkat, renameat},
    io::Errno,
};
use tempfile::TempPath;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    task::spawn_blocking,
};
use upload::{Tally, Upload};

use crate::{
    folders::{Folders, WORK, Whose, of_owner},
    limits::Limits,
};

pub(crate) struct WorkFolders {
    root: PathBuf,
    name: String,
    limit: u64,
    tallies: Mutex<HashMap<Principal, Weak<Tally>>>,
}

/// Where a file is to be.
#[derive(Clone)]
struct Place {
    work: PathBuf,
    outer: Vec<String>,
    name: String,
}

impl WorkFolders {
    pub(crate) fn new(root: &Path, name: &str, limits: Limits) -> Self {
        Self {
            root: root.into(),
            name: name.into(),
            limit: limits.disk_bytes(),
            tallies: Mutex::default(),
        }
    }

    fn base(&self, owner: &Principal) -> PathBuf {
        of_owner(&self.root, &self.name, owner)
    }

    fn place(&self, owner: &Principal, path: &FilePath) -> Result<Place, FileError> {
        let (name, outer) = path.names().split_last().ok_or(FileError::NotFound)?;
        Ok(Place { work: self.base(owner).join(WORK), outer: outer.into(), name: name.clone() })
    }

    fn tally(&self, owner: &Principal) -> Arc<Tally> {
        let mut tallies = lock(&self.tallies);
        tallies.retain(|_, tally| tally.strong_count() > 0);
        let tally = tallies.get(owner).and_then(Weak::upgrade).unwrap_or_default();
        tallies.insert(owner.clone(), Arc::downgrade(&tally));
        tally
    }

    /// The file, whole and with the permissions of the one that it is to replace.
    async fn receive(
        &self,
        owner: &Principal,
        place: Place,
        size: Option<u64>,
        bytes: impl AsyncRead + Unpin,
    ) -> Result<TempPath, FileError> {
        let (root, name, whose) =
            (self.root.clone(), self.name.clone(), Whose::Owner(owner.clone()));
        let look = blocking(move || {
            Folders::make(&root, &name, &whose).map_err(FileError::Failed)?;
            Ok(inside::look(&place.work, &place.outer, &place.name))
        });
        let (credit, mode) = match look.await?.map(|it| (FileType::from_raw_mode(it.st_mode), it)) {
            Some((FileType::Directory, _)) => return Err(explain(Errno::ISDIR)),
            Some((FileType::RegularFile, it)) if it.st_nlink == 1 => (
                u64::try_from(it.st_blocks).unwrap_or_default() * 512,
                0o600 | (it.st_mode & 0o777),
            ),
            _ => (0, 0o644),
        };
        let upload = Upload::begin(self.base(owner), self.tally(owner), self.limit, credit).await?;
        upload.require_room(size.unwrap_or_default())?;
        let file = upload.receive(&self.base(owner), bytes).await?;
        fs::set_permissions(&file, Permissions::from_mode(mode as _)).map_err(FileError::Failed)?;
        Ok(file)
    }
}

#[async_trait]
impl agent::Folders for WorkFolders {
    fn path(&self, owner: &Principal) -> PathBuf {
        self.base(owner).join(WORK)
    }

    async fn exists(&self, owner: &Principal) -> bool {
        tokio::fs::try_exists(self.path(owner)).await.unwrap_or_default()
    }

    async fn open(&self, owner: &Principal, path: &FilePath) -> Result<Opened, FileError> {
        let (work, path) = (self.path(owner), path.clone());
        blocking(move || {
            let found = match inside::entry(&work, path.names()) {
                Err(FileError::NotFound) if path.names().is_empty() => {
                    return Ok(Opened::Folder(Vec::new(), false));
                }
                found => found?,
            };
            let about = found.metadata().map_err(FileError::Failed)?;
            if about.is_dir() {
                return inside::list(&found).map(|(entries, more)| Opened::Folder(entries, more));
            }
            Ok(Opened::File(about.len(), Box::pin(tokio::fs::File::from(found).take(about.len()))))
        })
        .await
    }

    async fn store(
        &self,
        owner: &Principal,
        path: &FilePath,
        size: Option<u64>,
        bytes: FileBytes,
    ) -> Result<(), FileError> {
        let place = self.place(owner, path)?;
        let file = self.receive(owner, place.clone(), size, bytes).await?;
        blocking(move || {
            let folder = inside::folder(&place.work, &place.outer, true)?;
            renameat(CWD, &*file, &folder, place.name).and_then(|()| fsync(folder)).map_err(explain)
        })
        .await
    }

    async fn store_new(
        &self,
        owner: &Principal,
        path: &FilePath,
        bytes: &[u8],
    ) -> Result<bool, FileError> {
        let (place, size) = (self.place(owner, path)?, bytes.len() as u64);
        let (Place { work, outer, name }, path) = (place.clone(), path.clone());
        let there = blocking(move || {
            let Some(about) = inside::look(&work, &outer, &name) else { return Ok(None) };
            let file = inside::entry(&work, path.names())
                .ok()
                .filter(|_| about.st_size.try_into() == Ok(size));
            let mut held = Vec::new();
            Ok(Some(
                file.and_then(|it| it.take(size + 1).read_to_end(&mut held).ok()).map(|_| held),
            ))
        });
        if let Some(held) = there.await? {
            return Ok(held.as_deref() == Some(bytes));
        }
        let file = self.receive(owner, place.clone(), Some(size), bytes).await?;
        blocking(move || {
            let folder = inside::folder(&place.work, &place.outer, true)?;
            match linkat(CWD, &*file, &folder, place.name, AtFlags::empty()) {
                Err(Errno::EXIST) => Ok(false),
                linked => linked.and_then(|()| fsync(folder)).map(|()| true).map_err(explain),
            }
        })
        .await
    }

    async fn remove(&self, owner: &Principal, path: &FilePath) -> Result<(), FileError> {
        let Place { work, outer, name } = self.place(owner, path)?;
        blocking(move || inside::remove(&work, &outer, &name)).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, FileError> + Send + 'static,
) -> Result<T, FileError> {
    spawn_blocking(work).await.map_err(|panic| FileError::Failed(panic.into()))?
}
