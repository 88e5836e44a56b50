//! Installs what the checks need: system packages, and Python and npm packages under `target/`.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};

use crate::shell::{self, Run, command, is_root, on_path};

/// A system package, by its name in apt, dnf, pacman, apk and Homebrew.
pub(crate) struct Package(pub(crate) [&'static str; 5]);

const MANAGERS: [(&str, &str); 5] = [
    ("apt-get", "install --yes --no-install-recommends"),
    ("dnf", "install --assumeyes"),
    ("pacman", "--sync --noconfirm --needed"),
    ("apk", "add"),
    ("brew", "install"),
];

const PYTHON: Package = Package(["python3-venv", "python3", "python", "python3", "python"]);
const NPM: Package = Package(["npm", "npm", "npm", "npm", "node"]);

impl Package {
    /// Installs it with the system's package manager, asking first at a terminal.
    pub(crate) fn install(&self) -> anyhow::Result<()> {
        let found =
            MANAGERS.into_iter().zip(self.0).find(|((manager, _), _)| on_path(manager).is_some());
        let ((manager, install), name) =
            found.with_context(|| format!("please install {}", self.0[0]))?;
        if io::stdin().is_terminal()
            && !agrees(&format!("{name} is missing. Install it with {manager}?"))?
        {
            bail!("{name} is needed");
        }
        let run = |args: &str| match manager {
            _ if is_root() || manager == "brew" => {
                command(manager, args).env("DEBIAN_FRONTEND", "noninteractive").run()
            }
            _ => command("sudo", &format!("{manager} {args}")).run(),
        };
        if manager == "apt-get" {
            run("update")?;
        }
        run(&format!("{install} {name}"))
    }

    /// The path of `program`, which this package is installed for if it is missing.
    pub(crate) fn program(&self, program: &str) -> anyhow::Result<PathBuf> {
        if on_path(program).is_none() {
            self.install()?;
        }
        on_path(program).with_context(|| format!("{program} is not on PATH"))
    }
}

fn agrees(question: &str) -> io::Result<bool> {
    print!("{question} [y/N] ");
    io::stdout().flush()?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim(), "y" | "Y" | "yes"))
}

/// The `bin` folder of a virtual environment that has these requirements.
pub(crate) fn python(name: &str, requirements: &str) -> anyhow::Result<PathBuf> {
    let venv = installed(name, requirements, |venv| {
        if command("python3", "-c").arg("import ensurepip").run().is_err() {
            PYTHON.install()?;
        }
        command("python3", "-m venv").arg(venv).run()?;
        command(venv.join("bin/pip"), "install --quiet --requirement").arg(requirements).run()
    })?;
    Ok(venv.join("bin"))
}

/// The `node_modules` folder of a project that has this manifest.
pub(crate) fn node(name: &str, manifest: &str) -> anyhow::Result<PathBuf> {
    node_packages(&NPM.program("npm")?, name, manifest)
}

/// The same, installed with this `npm` and the Node beside it.
pub(crate) fn node_packages(npm: &Path, name: &str, manifest: &str) -> anyhow::Result<PathBuf> {
    let project = installed(name, manifest, |project| {
        fs::create_dir_all(project)?;
        fs::copy(manifest, project.join("package.json"))?;
        command(npm, "install --no-audit --no-fund --loglevel error")
            .env("PATH", shell::path_with(npm.parent())?)
            .current_dir(project)
            .run()
    })?;
    Ok(project.join("node_modules"))
}

/// An `npm` whose Node is at least 22: the system's, or else one from conda-forge.
pub(crate) fn recent_npm() -> anyhow::Result<PathBuf> {
    let npm = NPM.program("npm")?;
    if command("node", "-p parseInt(process.versions.node)>=22").read()? == "true" {
        return Ok(npm);
    }
    from_conda_forge("node-22", "nodejs=22", "npm")
}

/// The system's, or else one from conda-forge, since a system package would start a server.
pub(crate) fn nginx() -> anyhow::Result<PathBuf> {
    on_path("nginx").map_or_else(|| from_conda_forge("nginx", "nginx", "nginx"), Ok)
}

fn from_conda_forge(name: &str, package: &str, program: &str) -> anyhow::Result<PathBuf> {
    let folder = shell::target().join("tools").join(name);
    let path = folder.join("bin").join(program);
    if !path.exists() {
        let micromamba = on_path("micromamba")
            .with_context(|| format!("please install {package}, or micromamba"))?;
        command(
            micromamba,
            &format!("create --yes --quiet --channel conda-forge {package} --prefix"),
        )
        .arg(&folder)
        .run()?;
    }
    Ok(path)
}

/// Installs afresh only when the list of packages has changed.
fn installed(
    name: &str,
    list: &str,
    install: impl FnOnce(&Path) -> anyhow::Result<()>,
) -> anyhow::Result<PathBuf> {
    let folder = shell::target().join("tools").join(name);
    // A virtual environment holds its own path, so it does not survive being moved.
    let wanted = format!("{}\n{}", folder.display(), fs::read_to_string(list)?);
    let stamp = folder.join("installed");
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        eprintln!("Installing {list}");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        install(&folder)?;
        fs::write(stamp, wanted)?;
    }
    Ok(folder)
}
