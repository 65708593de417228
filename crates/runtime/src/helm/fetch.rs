//! Getting a chart's archive from a repository, a registry or this machine. No password goes on a command line.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use csikeeper_core::Problem;
use csikeeper_core::chart::{Access, Location, check_digest, unavailable};
use csikeeper_core::object::base64;
use serde_json::json;
use tokio::process::Command;

use super::{Chart, Helm, archive};

const FETCH_TIME: Duration = Duration::from_mins(1);
/// What the repository is called in Helm's configuration.
const ALIAS: &str = "source";
const FOLDER: &str = "pulled";
/// What Helm gets of this process's environment while it fetches, in both spellings.
const INHERITED: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "SYSTEMROOT"];

impl Helm {
    /// The chart, if its archive has the `expected` digest, or with none the one that the repository's index lists.
    /// `field` is where a person can accept another digest.
    pub async fn fetch(
        &self,
        location: &Location,
        access: &Access,
        (expected, field): (Option<&str>, &str),
    ) -> Result<Chart, Problem> {
        let fail = |cause: String| unavailable(format!("{location} cannot be fetched: {}", access.mask(&cause)));
        let path = self.obtain(location, access).await.map_err(fail)?;
        let read = tokio::task::spawn_blocking(|| archive::read(path)).await;
        let chart = read.map_err(|error| error.to_string()).flatten().map_err(fail)?;
        location.check_version(&chart.contents.version)?;
        check_digest(location, expected, &chart.digest, field)?;
        if expected.is_none() && self.index_contradicts(&chart) {
            return Err(unavailable(format!(
                "{location} has the digest {}, and the repository's index lists another; if you trust it, set {field} to \
                 that digest",
                chart.digest
            )));
        }
        Ok(chart)
    }

    async fn obtain(&self, location: &Location, access: &Access) -> Result<PathBuf, String> {
        let folder = self.home().join(FOLDER);
        fs::create_dir_all(&folder).map_err(|error| error.to_string())?;
        let mut command = match location {
            Location::Local(path) => {
                let path =
                    fs::canonicalize(path).map_err(|error| format!("{error}; for a chart's name, pass --repo too"))?;
                if !path.is_dir() {
                    return Ok(path);
                }
                let mut command = self.command(["package"]);
                command.arg(path);
                command
            }
            Location::Remote { repository, name, version } => {
                let mut command = match repository.strip_prefix("oci://") {
                    Some(address) => self.pull_from_registry(address, name, access)?,
                    None => self.pull_from_index(repository, name, access).await?,
                };
                command.args(version.iter().map(|version| format!("--version={version}")));
                command
            }
        };
        command.arg("--destination").arg(&folder);
        self.run(command, "", FETCH_TIME).await?;
        let first = fs::read_dir(&folder).ok().and_then(|mut entries| entries.next()?.ok());
        first.map(|entry| entry.path()).ok_or_else(|| "Helm wrote no archive".into())
    }

    fn pull_from_registry(&self, address: &str, name: &str, access: &Access) -> Result<Command, String> {
        let host = address.split('/').next().unwrap_or_default();
        // Docker Hub's logins are looked up under its old index.
        let key = if host.ends_with("docker.io") { "https://index.docker.io/v1/" } else { host };
        let auth = access.login.as_ref().map(|login| base64::encode(format!("{}:{}", login.username, login.password)));
        let config = auth.map_or_else(|| json!({"auths": {}}), |auth| json!({"auths": {key: {"auth": auth}}}));
        let mut command = self.online(["pull", &format!("oci://{address}/{name}")], access)?;
        command.env("HELM_REGISTRY_CONFIG", self.write("registry.json", config.to_string())?);
        command.args(access.plain_http.then_some("--plain-http"));
        if let Some(authority) = &access.authority {
            command.arg("--ca-file").arg(self.write("ca.crt", authority)?);
        }
        Ok(command)
    }

    /// `--repo` would ignore the login in a file, so the repository gets a name.
    async fn pull_from_index(&self, url: &str, name: &str, access: &Access) -> Result<Command, String> {
        let authority = access.authority.as_ref().map(|authority| self.write("ca.crt", authority)).transpose()?;
        let (username, password) = access.login.as_ref().map(|login| (&login.username, &login.password)).unzip();
        let entry = json!({"name": ALIAS, "url": url, "username": username, "password": password, "caFile": authority});
        self.write("repositories.yaml", json!({"repositories": [entry]}).to_string())?;
        let said = self.run(self.online(["repo", "update"], access)?, "", FETCH_TIME).await?;
        // Some releases of Helm 3 report success whatever happened.
        if !self.index().exists() {
            return Err(said.lines().nth(2).unwrap_or("it has no index.yaml").trim().to_owned());
        }
        self.online(["pull", &format!("{ALIAS}/{name}")], access)
    }

    /// A command that uses the network.
    fn online<const N: usize>(&self, arguments: [&str; N], access: &Access) -> Result<Command, String> {
        let mut command = self.command(arguments);
        for name in INHERITED.iter().flat_map(|name| [(*name).to_owned(), name.to_lowercase()]) {
            command.envs(std::env::var_os(&name).map(|value| (name, value)));
        }
        if let Some(proxy) = &access.proxy {
            command.envs([
                ("HTTP_PROXY", &proxy.http_proxy),
                ("HTTPS_PROXY", &proxy.https_proxy),
                ("NO_PROXY", &proxy.no_proxy),
            ]);
        }
        if let Some(bundle) = &access.trusted {
            command.env("SSL_CERT_DIR", self.write("trusted/ca.crt", bundle)?.parent().unwrap_or(Path::new("")));
        }
        Ok(command)
    }

    fn index(&self) -> PathBuf {
        self.home().join(format!("repository/{ALIAS}-index.yaml"))
    }

    /// Whether the index gives another digest for this chart. Helm does not look.
    fn index_contradicts(&self, chart: &Chart) -> bool {
        let lines =
            File::open(self.index()).into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
        let listed = listed_digests(lines, &chart.contents.name, &chart.contents.version);
        !listed.is_empty() && !listed.iter().any(|hex| chart.digest.ends_with(hex.trim_start_matches("sha256:")))
    }
}

/// The digests of an index's entries for one version. An index can have 100 MB, so it is read by lines and not parsed.
fn listed_digests(lines: impl Iterator<Item = String>, name: &str, version: &str) -> Vec<String> {
    let (mut digests, mut entry, mut margin) = (Vec::new(), [const { None::<String> }; 3], None);
    for line in lines.map(Some).chain([None]) {
        let text = line.as_deref().unwrap_or_default();
        let indent = text.len() - text.trim_start().len();
        let starts_entry = text.trim_start().starts_with("- ") && *margin.get_or_insert(indent) == indent;
        if (starts_entry || line.is_none())
            && let [Some(own), Some(number), Some(digest)] = std::mem::take(&mut entry)
            && (own == name && number == version && !digest.is_empty())
        {
            digests.push(digest);
        }
        let field = margin.and_then(|margin| text.get(margin + 2..)?.split_once(": "));
        if let Some((key, value)) = field
            && let Some(place) = ["name", "version", "digest"].iter().position(|it| *it == key)
        {
            entry[place] = Some(value.trim().trim_matches(['"', '\'']).to_owned());
        }
    }
    digests
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_digest_of_the_charts_own_entry_counts() {
        let index = "entries:\n  disk:\n  - dependencies:\n    - name: other\n      version: 1.0.0\n    digest: aa\n    \
                     name: disk\n    version: \"2.0.0\"\n  - name: disk\n    version: 1.0.0\n  other:\n  - digest: bb\n    \
                     name: other\n    version: 1.0.0\ngenerated: now";
        let listed = |name, version| listed_digests(index.lines().map(Into::into), name, version).concat();
        assert_eq!([listed("disk", "2.0.0"), listed("disk", "1.0.0"), listed("other", "1.0.0")], ["aa", "", "bb"]);
    }
}
