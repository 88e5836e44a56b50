//! Finding a command, and the files that it needs in order to run.

use std::{
    env,
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

/// A prefix such as `~/.cargo` or `~/.local` also holds credentials and data, so only these count.
const IN_A_PREFIX: [&str; 9] = [
    "bin",
    "include",
    "lib",
    "lib64",
    "libexec",
    "pyvenv.cfg",
    "sbin",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
];
/// A script's interpreter may be a script, as a version manager's shim is.
const MAX_INTERPRETERS: usize = 4;

/// The executable that `name` means: itself if it is an absolute path, else the first in `search`.
pub(crate) fn find(name: &Path, search: &str) -> Option<PathBuf> {
    let is_executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let places = env::split_paths(search).map(|folder| folder.join(name));
    places.filter(|path| path.is_absolute()).find(is_executable)
}

/// The installation that `program` belongs to, and that of its interpreter.
pub(crate) fn of(program: &Path, search: &str, protected: &[PathBuf]) -> Vec<PathBuf> {
    let next = |program: &PathBuf| find(&interpreter(program)?, search);
    std::iter::successors(Some(program.to_owned()), next)
        .take(1 + MAX_INTERPRETERS)
        .flat_map(|program| [program.canonicalize().ok(), Some(program)])
        .flatten()
        .flat_map(|program| beside(&program, protected).into_iter().chain([program]))
        .collect()
}

fn beside(program: &Path, protected: &[PathBuf]) -> Vec<PathBuf> {
    let is_named = |path: &Path, name: &str| path.file_name().is_some_and(|own| own == name);
    if let Some(packages) = program.ancestors().filter(|up| is_named(up, "node_modules")).last() {
        return vec![packages.to_owned()];
    }
    let Some(folder) = program.parent() else { return Vec::new() };
    let prefix = folder.parent().unwrap_or(folder);
    if is_named(folder, "bin") || is_named(folder, "sbin") {
        let prefixes = [Some(prefix.to_owned()), base_of_venv(prefix)].into_iter().flatten();
        return prefixes.flat_map(|prefix| IN_A_PREFIX.map(|name| prefix.join(name))).collect();
    }
    let folder = if is_named(folder, "shims") { prefix } else { folder };
    vec![if is_general(folder, protected) { program } else { folder }.to_owned()]
}

/// Whether a folder is for other things too: a home, a scratch folder, or the server's own.
fn is_general(folder: &Path, protected: &[PathBuf]) -> bool {
    let folder = crate::paths::real(folder);
    let landmarks = [env::home_dir(), Some(env::temp_dir()), env::current_dir().ok()];
    landmarks.iter().flatten().chain(protected).any(|path| path.starts_with(&folder))
}

/// The prefix of the Python that a virtual environment was made from.
fn base_of_venv(prefix: &Path) -> Option<PathBuf> {
    let settings = fs::read_to_string(prefix.join("pyvenv.cfg")).ok()?;
    let home = settings.lines().find_map(|line| line.strip_prefix("home = "))?;
    Path::new(home).parent().map(Path::to_owned)
}

/// What a script's first line names, looking through `env`.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut line = String::new();
    BufReader::new(File::open(script).ok()?.take(512)).read_line(&mut line).ok()?;
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    let is_program = |word: &&str| !(word.ends_with("/env") || word.starts_with('-'));
    words.find(is_program).map(PathBuf::from)
}
