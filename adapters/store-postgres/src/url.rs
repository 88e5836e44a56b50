//! A `postgres://` URL, which may list several hosts as libpq's may.

use partywall_core::BoxError;
use sqlx::{ConnectOptions, postgres::PgConnectOptions};
use url::{Url, form_urlencoded};

const PARAMETERS: &str = "application_name dbname host hostaddr options password port ssl-ca ssl-cert \
    ssl-key ssl-mode ssl-root-cert sslcert sslkey sslmode sslrootcert statement-cache-capacity user";

/// How to connect to each of its hosts.
pub(crate) fn read(url: &str) -> Result<Vec<PgConnectOptions>, BoxError> {
    let hosts_start = url.find("://").map_or(0, |at| at + 3);
    let hosts_end =
        url[hosts_start..].find(['/', '?', '#']).map_or(url.len(), |at| hosts_start + at);
    let hosts_start = url[..hosts_end].rfind('@').map_or(hosts_start, |at| hosts_start.max(at + 1));
    let with_only = |host: &str| [&url[..hosts_start], host, &url[hosts_end..]].concat();
    url[hosts_start..hosts_end].split(',').map(|host| options(with_only(host).parse()?)).collect()
}

pub(crate) fn warn_of_unused_parameters(url: &str) {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    for (name, _) in form_urlencoded::parse(query.as_bytes()) {
        // A primary is what is always looked for.
        if !is_known(&name) && name != "target_session_attrs" {
            tracing::warn!(parameter = &*name, "a parameter of the store's URL is not used");
        }
    }
}

fn is_known(name: &str) -> bool {
    name.starts_with("options[") || PARAMETERS.split(' ').any(|known| known == name)
}

/// sqlx would log any other parameter with its value, which may be a secret.
fn with_known_parameters(given: &Url) -> Url {
    let mut url = given.clone();
    url.query_pairs_mut()
        .clear()
        .extend_pairs(given.query_pairs().filter(|(name, _)| is_known(name)));
    url
}

fn options(url: Url) -> Result<PgConnectOptions, BoxError> {
    if url.query_pairs().any(|(name, value)| name.starts_with("host") && value.contains(',')) {
        return Err(
            "list several hosts before the path, as in postgres://USER@HOST1,HOST2:5433/DATABASE"
                .into(),
        );
    }
    let options = PgConnectOptions::from_url(&with_known_parameters(&url))?;
    let name = options.get_application_name().unwrap_or("partywall").to_owned();
    // Poolers refuse start-up parameters that they do not know, and no float is stored.
    let options = options.application_name(&name).extra_float_digits(None);
    Ok(options.statement_cache_capacity(512).disable_statement_logging())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_that_sqlx_would_log_never_reaches_it() {
        let url =
            "postgres://db/a?sslpassword=secret&sslmode=require&options[x]=y".parse().unwrap();
        assert_eq!(with_known_parameters(&url).query(), Some("sslmode=require&options%5Bx%5D=y"));
    }

    #[test]
    fn each_host_has_its_own_port_and_shares_the_rest() {
        let hosts =
            read("postgres://me:a,b@c@one:1,two:2,[::1]:3/db?application_name=x@y,z").unwrap();
        let shown = hosts
            .iter()
            .map(|it| (it.get_host(), it.get_port(), it.get_username(), it.get_database()));
        let expected = [("one", 1), ("two", 2), ("[::1]", 3)]
            .map(|(host, port)| (host, port, "me", Some("db")));
        assert_eq!(Vec::from_iter(shown), expected);
        assert_eq!(read("postgres:///db?host=/run/postgresql").unwrap().len(), 1);
        for bad in ["postgres://one:1,two:x/db", "postgres:///db?host=one,two"] {
            assert!(read(bad).is_err(), "{bad}");
        }
    }
}
