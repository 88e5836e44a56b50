//! Saving a message's files in its owner's work folder, before its agent takes the turn.

use std::sync::Arc;

use crate::{
    BoxError,
    agent::{FileError, Folders, Turn},
    content::Part,
    conversation::attachments::{Saved, bytes_of, paths_for},
    sessions::Caller,
    task::{Failure, FailureKind},
};

const MAX_OF_ONE_NAME: usize = 1000;

/// Also makes the turn's message say where they are. The inner error is for the caller.
pub(super) async fn save(
    caller: &Caller,
    turn: &mut Turn,
) -> Result<Result<(), Failure>, BoxError> {
    // An agent that works in the editor's project has its text files there.
    let is_new = |part: &Part| part.as_text().is_none() || turn.passing().workspace.is_none();
    let earlier = turn.prompt.imported_files.iter().map(|part| (None, part));
    let own = turn.message().parts.iter().enumerate().map(|(index, part)| (Some(index), part));
    let files = earlier.chain(own).filter_map(|(index, part)| Some((index, part, bytes_of(part)?)));
    let files = Vec::from_iter(files.filter(|(_, part, _)| is_new(part)));
    let Some(folders) = caller.served.agent.folders().filter(|_| !files.is_empty()) else {
        return Ok(Ok(()));
    };
    let noted = turn.resumption().and_then(|so_far| Saved::noted_in(&so_far.output));
    let (is_noted, mut saved) = (noted.is_some(), noted.unwrap_or_default());
    for (index, part, bytes) in files.into_iter().filter(|_| !is_noted) {
        let path = match save_one(&*folders, turn, part, bytes).await {
            Err(FileError::Failed(cause)) => return Err(cause.into()),
            Err(why) => {
                let why = format!("An attachment was not saved. {why}.");
                return Ok(Err(Failure::told(FailureKind::Refused, why)));
            }
            // Its working folder is then the editor's project.
            Ok(path) if turn.passing().workspace.is_some() => {
                folders.path(turn.owner()).join(path).display().to_string()
            }
            Ok(path) => path,
        };
        saved.push(Saved { part: index, path, is_shown: caller.profile().accepts.is_shown(part) });
    }
    if !is_noted {
        turn.emit(Saved::note(&saved))?;
    }
    Saved::tell(&saved, Arc::make_mut(&mut turn.prompt.message));
    Ok(Ok(()))
}

async fn save_one(
    folders: &dyn Folders,
    turn: &Turn,
    part: &Part,
    bytes: &[u8],
) -> Result<String, FileError> {
    for path in paths_for(part).take(MAX_OF_ONE_NAME) {
        if folders.store_new(turn.owner(), &path.parse()?, bytes).await? {
            return Ok(path);
        }
    }
    Err(FileError::InTheWay("There are 1,000 attachments of that name"))
}
