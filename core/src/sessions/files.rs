//! What one scope does with the files in a work folder.

use std::{path::PathBuf, sync::Arc};

use super::Caller;
use crate::{
    access::Action,
    agent::{FileBytes, FileError, FilePath, Folders, Opened},
    principal::{Name, Principal},
};

/// One owner's work folder at one agent, as a caller reaches it.
pub struct WorkFolder {
    caller: Caller,
    owner: Principal,
    folders: Arc<dyn Folders>,
}

impl Caller {
    /// The caller's own folder, or for a person that of her `actor`, if the agent has folders.
    pub fn folder(&self, actor: Option<Name>) -> Option<WorkFolder> {
        let names_no_actor = actor.is_none();
        let owner = match actor {
            Some(actor) => self.principal().clone().with_actor(actor),
            None => self.principal().clone(),
        };
        let folders = self
            .back_end()
            .folders()
            .filter(|_| names_no_actor || self.may(Action::Oversee, &owner))?;
        Some(WorkFolder { caller: self.clone(), owner, folders })
    }
}

impl WorkFolder {
    /// Where the agent finds it, which is how the agent's own paths begin.
    pub fn path(&self) -> PathBuf {
        self.folders.path(&self.owner)
    }

    /// A file, or the list of a folder.
    pub async fn open(&self, path: &FilePath) -> Result<Opened, FileError> {
        self.require(Action::Read, None)?;
        self.folders.open(&self.owner, path).await
    }

    /// Stores or replaces a file, whole or not at all. `size` is what the sender declared.
    pub async fn store(
        &self,
        path: &FilePath,
        size: Option<u64>,
        bytes: FileBytes,
    ) -> Result<(), FileError> {
        self.require(Action::Speak, Some(path))?;
        // Each actor that she made up would come with a limit on disk of its own.
        let is_known = self.owner == *self.caller.principal()
            || self.caller.shared.gate.as_ref().is_some_and(|gate| gate.names(&self.owner));
        if !(is_known || self.folders.exists(&self.owner).await) {
            return Err(FileError::NoFolder);
        }
        self.folders.store(&self.owner, path, size, bytes).await
    }

    /// Removes a file, or a folder that is empty.
    pub async fn remove(&self, path: &FilePath) -> Result<(), FileError> {
        self.require(Action::Delete, Some(path))?;
        self.folders.remove(&self.owner, path).await
    }

    fn require(&self, action: Action, changed: Option<&FilePath>) -> Result<(), FileError> {
        let permit = self.caller.permit(action, &self.owner, super::Error::SessionNotFound);
        permit.map_err(|_| FileError::NotFound)?;
        match changed {
            Some(path) if path.names().is_empty() => {
                Err(FileError::Invalid("The path names no file"))
            }
            Some(path)
                if path.may_hold_settings() && !self.caller.may(Action::Adjust, &self.owner) =>
            {
                Err(FileError::Forbidden(
                    "Only the person herself may change a file that can hold the agent's settings",
                ))
            }
            _ => Ok(()),
        }
    }
}
