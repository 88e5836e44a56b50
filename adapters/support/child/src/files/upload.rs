//! A file on its way into a work folder. It is written where the child cannot see it, and counts
//! against the owner's disk from its first byte.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use partywall_core::agent::FileError;
use tempfile::{NamedTempFile, TempPath};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    sync::Mutex,
    time::timeout,
};

use super::blocking;
use crate::sizes::Sizes;

const CHUNK_BYTES: usize = 256 << 10;
const SILENCE: Duration = Duration::from_secs(60);
/// A file that nothing has written to for this long was left by a process that died.
const ABANDONED: Duration = Duration::from_secs(600);

/// What one owner has on disk, which all of her uploads share.
#[derive(Default)]
pub(super) struct Tally {
    bytes: AtomicU64,
    measuring: Mutex<()>,
}

pub(super) struct Upload {
    tally: Arc<Tally>,
    limit: u64,
    /// The size of the file that it is to replace.
    credit: u64,
    /// What it has added to the tally, and must take back unless it is whole.
    written: u64,
}

impl Upload {
    /// Measures all that is under `base`.
    pub(super) async fn begin(
        base: PathBuf,
        tally: Arc<Tally>,
        limit: u64,
        credit: u64,
    ) -> Result<Self, FileError> {
        let _alone = tally.measuring.lock().await;
        let measured = blocking(move || {
            clear_abandoned(&incoming(&base));
            Ok(Sizes::new(&[base]).sum())
        });
        tally.bytes.store(measured.await?, Relaxed);
        Ok(Self { tally: tally.clone(), limit, credit, written: 0 })
    }

    pub(super) fn require_room(&self, more: u64) -> Result<(), FileError> {
        let total = self.tally.bytes.load(Relaxed).saturating_add(more).saturating_sub(self.credit);
        if total <= self.limit { Ok(()) } else { Err(FileError::Full(self.limit >> 20)) }
    }

    /// Returns once all of it is on disk.
    pub(super) async fn receive(
        mut self,
        base: &Path,
        mut bytes: impl AsyncRead + Unpin,
    ) -> Result<TempPath, FileError> {
        let folder = incoming(base);
        let made = blocking(move || {
            fs::create_dir_all(&folder)
                .and_then(|()| NamedTempFile::new_in(folder))
                .map_err(FileError::Failed)
        });
        let (file, path) = made.await?.into_parts();
        let (mut file, mut chunk) = (tokio::fs::File::from(file), vec![0; CHUNK_BYTES]);
        loop {
            let read = timeout(SILENCE, bytes.read(&mut chunk)).await;
            let count = read.ok().and_then(Result::ok).ok_or(FileError::CutShort)?;
            if count == 0 {
                break;
            }
            self.require_room(count as u64)?;
            self.tally.bytes.fetch_add(count as u64, Relaxed);
            self.written += count as u64;
            file.write_all(&chunk[..count]).await.map_err(FileError::Failed)?;
        }
        // Only the flush reports a failure of the last write.
        file.flush().await.map_err(FileError::Failed)?;
        file.sync_all().await.map_err(FileError::Failed)?;
        self.written = 0;
        Ok(path)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let _ = self.tally.bytes.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(self.written));
    }
}

fn incoming(base: &Path) -> PathBuf {
    base.join("incoming")
}

fn clear_abandoned(folder: &Path) {
    let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|it| age(it) > Some(ABANDONED)).for_each(|it| _ = fs::remove_file(it.path()));
}
