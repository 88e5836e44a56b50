//! One command, ready to be started for any owner.

use std::{
    collections::BTreeMap,
    env, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use partywall_core::{
    agent::{self, InvalidSetting, Lender, NotLent},
    connection::Connection,
    identity::Principal,
};
use partywall_egress::{Entry, Gateway};
use tokio::task::spawn_blocking;

use crate::{
    Child, Coverage, Error, Host, Sandbox, Settings,
    cgroup::Cgroup,
    files::WorkFolders,
    folders::{Folders, Whose},
    installation,
    keeper::{Keepers, Launch},
    launcher::{self, Access, CERTIFICATES, Command, Confinement, Namespaces, Plan},
    limits::Limits,
    paths::real,
    variables::Variables,
};

/// One command, checked and ready to be started for any owner. Making one starts and writes nothing.
#[derive(Clone)]
pub struct Program(Arc<Inner>);

struct Inner {
    host: Host,
    name: String,
    program: PathBuf,
    arguments: Vec<String>,
    variables: Variables,
    readable: Vec<PathBuf>,
    network: Vec<Entry>,
    limits: Limits,
    sandbox: Sandbox,
    work_root: PathBuf,
    keepers: Keepers,
    files: Arc<WorkFolders>,
}

impl Program {
    /// Checks the settings. Programs with one `name` and `work_root` share each owner's folder.
    pub fn new(host: &Host, name: &str, settings: Settings) -> Result<Self, InvalidSetting> {
        let Some((program, arguments)) =
            settings.command.split_first().filter(|(p, _)| !p.is_empty())
        else {
            return Err(InvalidSetting::new(
                "command",
                settings.command,
                "expected a program to run",
            ));
        };
        check_sandbox(&settings, host)?;
        let readable = Vec::from_iter(settings.readable.iter().map(|path| host.locate(path)));
        let existing = |(path, given): (&PathBuf, _)| {
            path.canonicalize().map_err(|error| InvalidSetting::new("readable", given, error))
        };
        let real_readable =
            readable.iter().zip(&settings.readable).map(existing).collect::<Result<Vec<_>, _>>()?;
        let work_root = real(
            &settings
                .work_root
                .as_ref()
                .map_or(host.default_work_root.clone(), |root| host.locate(root)),
        );
        let (variables, limits) = (Variables::new(&settings)?, Limits::of(&settings));
        let network = settings.network.clone().unwrap_or(vec![Entry::Public]);
        host.admit(&work_root, &real_readable)?;
        host.note(Coverage::new(
            format!("{name} runs {program}"),
            settings.sandbox,
            &network,
            &variables,
            limits,
        ));
        Ok(Self(Arc::new(Inner {
            host: host.clone(),
            name: name.to_owned(),
            program: if program.contains('/') {
                host.locate(program.as_ref())
            } else {
                program.into()
            },
            arguments: arguments.to_vec(),
            variables,
            readable,
            network,
            limits,
            sandbox: settings.sandbox,
            files: WorkFolders::new(&work_root, name, limits).into(),
            work_root,
            keepers: Keepers::default(),
        })))
    }

    /// Starts it in `owner`'s folder. It starts in `project` instead if that is a folder, the
    /// host is [for the local user](Host::for_local_user), and she is the owner.
    pub async fn start(&self, owner: &Principal, project: Option<&Path>) -> Result<Child, Error> {
        self.start_in(Whose::Owner(owner.clone()), project.map(Path::to_owned), None).await
    }

    /// Starts it in the folder of the lender's owner, with her own keys.
    pub async fn start_for(&self, lender: &Lender) -> Result<Child, Error> {
        self.start_in(Whose::Owner(lender.owner().clone()), None, Some(lender.clone())).await
    }

    /// Its owners' work folders.
    pub fn folders(&self) -> Arc<dyn agent::Folders> {
        self.0.files.clone()
    }

    /// The keys that are each owner's own.
    pub fn connections(&self) -> Vec<Connection> {
        self.0.variables.connections().cloned().collect()
    }

    /// Fails unless she has each key of her own that is not optional.
    pub async fn require_keys(&self, lender: &Lender) -> Result<(), NotLent> {
        for connection in self.0.variables.connections().filter(|it| !it.is_optional) {
            lender.lend(connection).await?;
        }
        Ok(())
    }

    /// Starts it in the folder that all owners share, for a child that serves them all.
    pub async fn start_shared(&self) -> Result<Child, Error> {
        self.start_in(Whose::Everybodys, None, None).await
    }

    /// Starts it in an empty folder that goes when it does. What it says there holds nothing of
    /// any owner's.
    pub async fn start_empty(&self) -> Result<Child, Error> {
        self.start_in(Whose::Nobodys, None, None).await
    }

    /// Stops all its children, waits until they are gone, and starts no more.
    pub async fn shut_down(&self) {
        self.0.keepers.shut_down().await;
    }

    async fn start_in(
        &self,
        whose: Whose,
        project: Option<PathBuf>,
        lender: Option<Lender>,
    ) -> Result<Child, Error> {
        let inner = self.0.clone();
        let is_trusted = inner.host.trusts_local_user()
            && !matches!(&whose, Whose::Owner(owner) if !Principal::local().reaches(owner));
        let sandbox = if is_trusted { Sandbox::None } else { inner.sandbox };
        let certificates = inner.certificates(sandbox).await?;
        let project = project.filter(|_| is_trusted);
        let launch = spawn_blocking(move || {
            inner.prepare(&whose, project, lender.as_ref(), sandbox, certificates)
        });
        let launch = launch.await.map_err(|_| Error::Closed)??;
        self.0.keepers.spawn(self.0.host.launcher(), &self.0.name, launch).await
    }
}

impl Inner {
    /// What a child must trust, if that is more than the system's files say.
    async fn certificates(&self, sandbox: Sandbox) -> Result<Option<String>, Error> {
        let differ = !self.variables.lent.is_empty() || env::var_os("SSL_CERT_FILE").is_some();
        if sandbox != Sandbox::Namespaces || !differ {
            return Ok(None);
        }
        let bundle = self.host.egress.certificates().await.map_err(io::Error::other);
        Ok(Some(bundle.map_err(|error| Error::Io("make certificates".into(), error))?.to_owned()))
    }

    fn prepare(
        &self,
        whose: &Whose,
        project: Option<PathBuf>,
        lender: Option<&Lender>,
        sandbox: Sandbox,
        certificates: Option<String>,
    ) -> Result<Launch, Error> {
        let folders = Folders::make(&self.work_root, &self.name, whose).map_err(|error| {
            Error::Io(format!("make a folder in work_root {:?}", self.work_root), error)
        })?;
        let loans = if sandbox == Sandbox::Namespaces {
            self.variables.loans(&folders, lender)
        } else {
            BTreeMap::new()
        };
        let env = self.variables.environment(
            &folders,
            &loans,
            certificates.as_ref().and(Some(CERTIFICATES)),
        );
        let search = env.get("PATH").map_or("", String::as_str);
        let program = installation::find(&self.program, search)
            .ok_or_else(|| Error::NotFound(self.program.display().to_string()))?;
        let access = || {
            let protected = self.host.protected();
            let read =
                [installation::of(&program, search, &protected), self.readable.clone()].concat();
            Access { read, write: folders.all(), protected }
        };
        let (mut gateway, mut cgroup) = (None, None);
        let confinement = match sandbox {
            Sandbox::None => Confinement::None,
            Sandbox::Landlock => Confinement::Landlock(access()),
            Sandbox::Namespaces => {
                let way_out = Gateway::new(
                    self.host.egress.clone(),
                    &self.network,
                    loans.into_values().collect(),
                );
                cgroup = Cgroup::make(self.limits)
                    .map_err(|error| Error::Io("make a cgroup".into(), error))?;
                Confinement::Namespaces(Namespaces {
                    access: access(),
                    listeners: gateway.insert(way_out).policy().listeners(),
                    certificates,
                    limits: self.limits,
                    cgroup: cgroup.as_ref().map(|cgroup| cgroup.path().to_owned()),
                })
            }
        };
        let cwd = project.filter(|project| project.is_dir()).unwrap_or(folders.work.clone());
        let command = Command { program, arguments: self.arguments.clone(), env, cwd };
        Ok(Launch {
            plan: Plan { command, confinement },
            folders,
            gateway,
            cgroup,
            secrets: self.variables.secrets(),
        })
    }
}

fn check_sandbox(settings: &Settings, host: &Host) -> Result<(), InvalidSetting> {
    if let Some(key) =
        settings.first_that_needs_namespaces().filter(|_| settings.sandbox != Sandbox::Namespaces)
    {
        return Err(InvalidSetting::secret(key, r#"only sandbox = "namespaces" can enforce it"#));
    }
    let (name, available) = match settings.sandbox {
        _ if host.trusts_local_user() => return Ok(()),
        Sandbox::Namespaces => ("namespaces", launcher::has_namespaces()),
        Sandbox::Landlock => ("landlock", launcher::has_landlock()),
        Sandbox::None => return Ok(()),
    };
    let refusal = |lack| format!("{lack}; set sandbox = \"none\" to run children unconfined");
    available.map_err(|lack| InvalidSetting::new("sandbox", name, refusal(lack)))
}
