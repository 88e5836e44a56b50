//! One command, ready to be started for any owner.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use partywall_core::{agent::InvalidSetting, identity::Principal};
use secrecy::{ExposeSecret, SecretString};
use tokio::task::spawn_blocking;

use crate::{
    Child, Error, Host, Sandbox, Settings,
    folders::Folders,
    installation,
    launcher::{self, Access, Plan},
    paths::real,
    process::Keepers,
};

const DEFAULT_WORK_ROOT: &str = "partywall-work";
const DEFAULTS: [(&str, &str); 2] = [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("LANG", "C.UTF-8")];

/// One command, checked and ready to be started for any owner. Making one starts and writes nothing.
#[derive(Clone)]
pub struct Program(Arc<Inner>);

struct Inner {
    host: Host,
    name: String,
    program: PathBuf,
    arguments: Vec<String>,
    /// What the operator lent or set, any of which may be a secret.
    given: BTreeMap<String, SecretString>,
    readable: Vec<PathBuf>,
    sandbox: Sandbox,
    work_root: PathBuf,
    keepers: Keepers,
}

impl Program {
    /// Checks the settings. Programs with one `name` and `work_root` share each owner's folder.
    pub fn new(host: &Host, name: &str, settings: Settings) -> Result<Self, InvalidSetting> {
        let Settings { command, env, pass_env, readable, sandbox, work_root } = settings;
        let Some((program, arguments)) = command.split_first().filter(|(p, _)| !p.is_empty())
        else {
            return Err(InvalidSetting::new("command", command, "expected a program to run"));
        };
        let is_confined = sandbox == Sandbox::Landlock && !host.trusts_local_user();
        if is_confined && let Err(lack) = launcher::can_confine() {
            let reason = format!("{lack}; set sandbox = \"none\" to run children unconfined");
            return Err(InvalidSetting::new("sandbox", "landlock", reason));
        }
        let existing = |path: &PathBuf| {
            let found = host.locate(path).canonicalize();
            found.map_err(|error| InvalidSetting::new("readable", path, error))
        };
        let readable = readable.iter().map(existing).collect::<Result<Vec<_>, _>>()?;
        let work_root =
            real(&work_root.map_or(DEFAULT_WORK_ROOT.into(), |root| host.locate(&root)));
        let given = variables(&pass_env, env)?;
        host.admit(&work_root, &readable)?;
        Ok(Self(Arc::new(Inner {
            host: host.clone(),
            name: name.to_owned(),
            program: if program.contains('/') {
                host.locate(program.as_ref())
            } else {
                program.into()
            },
            arguments: arguments.to_vec(),
            given,
            readable,
            sandbox,
            work_root,
            keepers: Keepers::default(),
        })))
    }

    /// Starts it in `owner`'s folder. It starts in `project` instead if that is a folder, the
    /// host is [for the local user](Host::for_local_user), and she is the owner.
    pub async fn start(&self, owner: &Principal, project: Option<&Path>) -> Result<Child, Error> {
        self.start_for(Some(owner.clone()), project.map(Path::to_owned)).await
    }

    /// Starts it in a folder that is nobody's, for a child that serves everyone or only a check.
    pub async fn start_shared(&self) -> Result<Child, Error> {
        self.start_for(None, None).await
    }

    /// Stops all its children, waits until they are gone, and starts no more.
    pub async fn shut_down(&self) {
        self.0.keepers.shut_down().await;
    }

    async fn start_for(
        &self,
        owner: Option<Principal>,
        project: Option<PathBuf>,
    ) -> Result<Child, Error> {
        let inner = self.0.clone();
        let planned = spawn_blocking(move || inner.plan(owner.as_ref(), project)).await;
        let (plan, folder) = planned.map_err(|_| Error::Closed)??;
        let Inner { host, name, given, keepers, .. } = &*self.0;
        keepers.spawn(host.launcher(), &plan, folder, name, given.values().cloned().collect())
    }
}

impl Inner {
    fn plan(
        &self,
        owner: Option<&Principal>,
        project: Option<PathBuf>,
    ) -> Result<(Plan, PathBuf), Error> {
        let Folders { work, home, tmp } = Folders::make(&self.work_root, &self.name, owner)
            .map_err(|e| {
                Error::Io(format!("make a folder in work_root {:?}", self.work_root), e)
            })?;
        let env = self.environment(&home, &tmp);
        let search = env.get("PATH").map_or("", String::as_str);
        let program = installation::find(&self.program, search)
            .ok_or_else(|| Error::NotFound(self.program.display().to_string()))?;
        let is_trusted = self.host.trusts_local_user()
            && owner.is_none_or(|owner| Principal::local().reaches(owner));
        let access = (self.sandbox == Sandbox::Landlock && !is_trusted).then(|| {
            let protected = self.host.protected();
            let mut read = installation::of(&program, search, &protected);
            read.extend_from_slice(&self.readable);
            Access { read, write: vec![work.clone(), home, tmp], protected }
        });
        let plan = Plan {
            program,
            arguments: self.arguments.clone(),
            env,
            cwd: project.filter(|project| is_trusted && project.is_dir()).unwrap_or(work.clone()),
            access,
        };
        Ok((plan, work))
    }

    fn environment(&self, home: &Path, tmp: &Path) -> BTreeMap<String, String> {
        let inherited =
            DEFAULTS.map(|(name, usual)| (name, env::var(name).unwrap_or(usual.into())));
        let private = [("HOME", home), ("TMPDIR", tmp)].map(|(n, p)| (n, p.display().to_string()));
        let given = self.given.iter().map(|(name, value)| (&**name, value.expose_secret().into()));
        let all = inherited.into_iter().chain(private).chain(given);
        all.map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

fn variables(
    pass_env: &[String],
    set: BTreeMap<String, SecretString>,
) -> Result<BTreeMap<String, SecretString>, InvalidSetting> {
    let lent = pass_env.iter().map(|name| ("pass_env", name));
    for (key, name) in lent.chain(set.keys().map(|name| ("env", name))) {
        if name.is_empty() || name.contains(['=', '\0']) {
            let name = name.split_inclusive('=').next().unwrap_or_default();
            return Err(InvalidSetting::new(key, name, "expected a variable's name"));
        }
    }
    let lend = |name: &String| {
        let value = env::var(name).inspect_err(|_| tracing::warn!(name, "pass_env is not set"));
        Some((name.clone(), value.ok()?.into()))
    };
    Ok(pass_env.iter().filter_map(lend).chain(set).collect())
}
