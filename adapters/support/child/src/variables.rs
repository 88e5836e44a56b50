//! What a child has in its environment, and which keys it is lent unseen.

use std::{collections::BTreeMap, env, path::Path, sync::Arc};

use partywall_core::{
    agent::{InvalidSetting, Lender},
    auth_settings,
    connection::Connection,
};
use partywall_egress::{Key, Loan, Provider, Terms};
use secrecy::{ExposeSecret, SecretString};

use crate::{Sandbox, Settings, folders::Folders};

const INHERITED: [(&str, &str); 2] =
    [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("LANG", "C.UTF-8")];
/// Where OpenSSL, Node, curl, git, pip and Python's `requests` each look for what to trust.
const CERTIFICATE_VARIABLES: [&str; 6] = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];

pub(crate) struct Variables {
    /// The child can read these, any of which may be a secret.
    readable: BTreeMap<String, SecretString>,
    /// The names among them whose values are the server's own.
    pub(crate) passed: Vec<String>,
    pub(crate) lent: BTreeMap<String, (Source, Arc<Terms>)>,
}

/// Where a key that is lent comes from.
pub(crate) enum Source {
    Server(SecretString),
    Owner(Arc<Connection>),
}

impl Source {
    fn shared(&self) -> Option<&SecretString> {
        if let Self::Server(key) = self { Some(key) } else { None }
    }
}

impl Variables {
    pub(crate) fn new(settings: &Settings) -> Result<Self, InvalidSetting> {
        check_names(settings)?;
        let from_server = |name: &String| {
            let value = env::var(name).inspect_err(|_| tracing::warn!(name, "pass_env is not set"));
            Some((name.clone(), value.ok()?.into()))
        };
        let is_overridden =
            |name: &&String| settings.env.contains_key(*name) || settings.keys.contains_key(*name);
        let passed = settings.pass_env.iter().filter(|name| !is_overridden(name));
        let mut readable: BTreeMap<String, SecretString> = passed.filter_map(from_server).collect();
        let mut passed = Vec::from_iter(readable.keys().cloned());
        readable.extend(settings.env.clone());

        let mut lent = BTreeMap::new();
        for (name, terms) in &settings.keys {
            lent.insert(name.clone(), (listed_key(name, terms, settings)?, terms.clone().into()));
        }
        let providers = passed.iter().filter_map(|name| Some((name, Provider::of(name)?)));
        for (name, provider) in providers.filter(|_| settings.sandbox == Sandbox::Namespaces) {
            let url = readable.get(provider.url_variable).map(ExposeSecret::expose_secret);
            let terms = provider.terms(url).map_err(|reason| {
                let reason =
                    format!("{name} cannot be lent to {}: {reason}", provider.url_variable);
                InvalidSetting::new("pass_env", name, reason)
            })?;
            let key =
                readable.remove(name).map(|key| Source::Server(key.expose_secret().trim().into()));
            lent.extend(key.map(|key| (name.clone(), (key, terms.into()))));
        }
        passed.retain(|name| !lent.contains_key(name));
        Ok(Self { readable, passed, lent })
    }

    /// The keys as they are lent to the child in these folders. A stand-in outlasts the child,
    /// since agents keep it in their files. It opens nothing anywhere else, so it need not be secret.
    pub(crate) fn loans(&self, folders: &Folders, lender: Option<&Lender>) -> BTreeMap<&str, Loan> {
        let loan = |name: &str, source: &Source, terms: &Arc<Terms>| {
            let key = match source {
                Source::Server(key) => Key::Shared(key.clone()),
                Source::Owner(connection) => Key::Own(lender?.clone(), connection.clone()),
            };
            Some(Loan { stand_in: stand_in(folders, name), key, terms: terms.clone() })
        };
        self.lent
            .iter()
            .filter_map(|(name, (source, terms))| Some((&**name, loan(name, source, terms)?)))
            .collect()
    }

    /// Those of the keys that are each owner's own.
    pub(crate) fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.lent.values().filter_map(|(source, _)| match source {
            Source::Owner(connection) => Some(&**connection),
            Source::Server(_) => None,
        })
    }

    /// The whole environment. A key of the server's that has no loan is given as it is.
    pub(crate) fn environment(
        &self,
        folders: &Folders,
        loans: &BTreeMap<&str, Loan>,
        certificates: Option<&str>,
    ) -> BTreeMap<String, String> {
        let path = |path: &Path| path.display().to_string();
        let inherited =
            INHERITED.map(|(name, usual)| (name, env::var(name).unwrap_or(usual.into())));
        let private = [("HOME", path(&folders.home)), ("TMPDIR", path(&folders.tmp))];
        let trust = certificates
            .into_iter()
            .flat_map(|file| CERTIFICATE_VARIABLES.map(|name| (name, file.into())));
        let keys = self.lent.iter().map(|(name, (source, _))| {
            let unlent = source.shared().filter(|_| !loans.contains_key(&**name));
            (
                &**name,
                unlent.map_or_else(|| stand_in(folders, name), |key| key.expose_secret().into()),
            )
        });
        let given =
            self.readable.iter().map(|(name, value)| (&**name, value.expose_secret().into()));
        let all = inherited.into_iter().chain(private).chain(trust).chain(keys).chain(given);
        all.map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// All that must not reach the log.
    pub(crate) fn secrets(&self) -> Vec<SecretString> {
        self.readable
            .values()
            .chain(self.lent.values().filter_map(|(source, _)| source.shared()))
            .cloned()
            .collect()
    }
}

fn stand_in(folders: &Folders, name: &str) -> String {
    format!("partywall-stand-in-{}", folders.digest_with(name))
}

fn check_names(settings: &Settings) -> Result<(), InvalidSetting> {
    let passed = settings.pass_env.iter().map(|name| ("pass_env", name));
    let set = settings.env.keys().map(|name| ("env", name));
    for (key, name) in passed.chain(set).chain(settings.keys.keys().map(|name| ("keys", name))) {
        if name.is_empty() || name.contains(['=', '\0']) {
            let name = name.split_inclusive('=').next().unwrap_or_default();
            return Err(InvalidSetting::new(key, name, "expected a variable's name"));
        }
    }
    Ok(())
}

fn listed_key(name: &str, terms: &Terms, settings: &Settings) -> Result<Source, InvalidSetting> {
    let table = format!("keys.{name}");
    terms.check().map_err(|(field, reason)| InvalidSetting::secret(field, reason).under(&table))?;
    if settings.env.contains_key(name) {
        return Err(InvalidSetting::secret(
            &table,
            "it is in `env` too, where the child could read it",
        ));
    }
    let mut urls = terms.hosts.iter().map(|host| format!("https://{host}/"));
    let own =
        auth_settings!(terms).read(Some(name), &urls.next().unwrap_or_default(), terms.optional);
    match own.map_err(|invalid| invalid.under(&table))? {
        Some(mut connection) => {
            connection.other_urls.extend(urls);
            return Ok(Source::Owner(connection.into()));
        }
        None if terms.optional => {
            return Err(InvalidSetting::secret("optional", "it needs auth").under(&table));
        }
        None => {}
    }
    match env::var(name).as_deref().map(str::trim) {
        Ok(key) if key.contains(char::is_control) => {
            Err(InvalidSetting::secret(&table, "that variable's value cannot be sent in a header"))
        }
        Ok(key) if !key.is_empty() => Ok(Source::Server(key.into())),
        _ => Err(InvalidSetting::secret(&table, "that environment variable is not set")),
    }
}
