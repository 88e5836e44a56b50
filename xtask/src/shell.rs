//! Running other programs.

use std::{
    borrow::Cow,
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};

pub(crate) fn root() -> PathBuf {
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&xtask).parent().unwrap_or(".".as_ref()).to_owned()
}

pub(crate) fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// A command whose first arguments are the words of `args`.
pub(crate) fn command(program: impl AsRef<OsStr>, args: &str) -> Command {
    let mut command = Command::new(program);
    command.args(args.split_whitespace());
    command
}

pub(crate) fn cargo(args: &str) -> Command {
    let mut cargo = command(env::var_os("CARGO").unwrap_or("cargo".into()), args);
    // `cargo run` set these for this program. Build scripts that watch them would run again.
    let ours = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(ours)) {
        cargo.env_remove(name);
    }
    cargo
}

pub(crate) fn on_path(program: &str) -> Option<PathBuf> {
    let folders = Vec::from_iter(env::split_paths(&env::var_os("PATH")?));
    folders.into_iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// `PATH`, with these folders first.
pub(crate) fn path_with(
    first: impl IntoIterator<Item = impl Into<PathBuf>>,
) -> anyhow::Result<OsString> {
    let inherited = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths(first.into_iter().map(Into::into).chain(env::split_paths(&inherited)))?)
}

pub(crate) fn is_root() -> bool {
    command("id", "-u").read().is_ok_and(|uid| uid == "0")
}

pub(crate) trait Run {
    /// Runs it to its end, which must be a success.
    fn run(&mut self) -> anyhow::Result<()>;

    /// The same, and returns what it printed.
    fn read(&mut self) -> anyhow::Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> anyhow::Result<()> {
        let status = self.status().with_context(|| format!("cannot run {}", describe(self)))?;
        ensure!(status.success(), "{} failed ({status})", describe(self));
        Ok(())
    }

    fn read(&mut self) -> anyhow::Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot run {}", describe(self)))?;
        ensure!(output.status.success(), "{} failed ({})", describe(self), output.status);
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

/// The command as a line for `sh`.
pub(crate) fn as_script(command: &Command) -> String {
    Vec::from_iter(words(command).map(|word| format!("'{}'", word.replace('\'', r"'\''"))))
        .join(" ")
}

fn words(command: &Command) -> impl Iterator<Item = Cow<'_, str>> {
    [command.get_program()].into_iter().chain(command.get_args()).map(OsStr::to_string_lossy)
}

/// Without its environment, which may hold a database's password.
fn describe(command: &Command) -> String {
    format!("`{}`", Vec::from_iter(words(command)).join(" "))
}
