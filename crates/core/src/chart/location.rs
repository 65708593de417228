//! Where a chart is. These texts become Helm's arguments, so each is checked.

use std::fmt;
use std::path::PathBuf;

use super::unavailable;
use crate::Problem;
use crate::object::names::is_subdomain;

/// Helm's own limit.
const MAX_RELEASE_NAME: usize = 53;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// A chart in an HTTP repository or an OCI registry. With no version, it is the newest.
    Remote { repository: String, name: String, version: Option<String> },
    /// A folder or an archive.
    Local(PathBuf),
}

impl Location {
    /// No error quotes the repository, which may hold a password.
    pub fn remote(repository: &str, name: &str, version: Option<&str>) -> Result<Self, String> {
        let repository = repository.trim().trim_end_matches('/');
        let Some(("https" | "http" | "oci", rest)) = repository.split_once("://") else {
            return Err("the repository must start with https://, http:// or oci://".into());
        };
        if rest.contains('@') {
            return Err("the repository's address holds a login, which many people can read there; use secretRef, or \
                        --username"
                .into());
        }
        if !rest.bytes().all(|byte| byte.is_ascii_graphic()) || rest.contains(['?', '#']) || rest.starts_with('/') {
            return Err("the repository must be a host and a path, with no space and no query".into());
        }
        if !is_word(name, "._-") {
            return Err(format!("{name:?} is not a chart's name; put any path in the repository's address"));
        }
        if let Some(version) = version.filter(|version| !is_exact(version)) {
            return Err(format!("the version {version:?} is not exact; give all three numbers, such as 1.2.3"));
        }
        Ok(Self::Remote { repository: repository.into(), name: name.into(), version: version.map(Into::into) })
    }

    /// What `--chart`, `--repo` and `--version` say. An `oci://` address may end in a tag.
    pub fn parse(chart: &str, repository: Option<&str>, version: Option<&str>) -> Result<Self, String> {
        match (repository, chart.rsplit_once('/').filter(|_| chart.starts_with("oci://"))) {
            (_, Some((repository, name))) => {
                let (name, tag) =
                    name.split_once(':').map_or((name, None), |(name, tag)| (name, Some(tag.replace('_', "+"))));
                Self::remote(repository, name, version.or(tag.as_deref()))
            }
            (Some(repository), None) => Self::remote(repository, chart, version),
            (None, None) if chart.contains("://") => {
                Err("a chart's own URL is not fetched; pass its name with --repo, or download the archive".into())
            }
            (None, None) => Ok(Self::Local(chart.into())),
        }
    }

    /// Refuses a chart of another version than was asked for. Helm takes `1.0.0+b1` for `1.0.0`.
    pub fn check_version(&self, found: &str) -> Result<(), Problem> {
        match self {
            Self::Remote { version: Some(asked), .. }
                if asked.trim_start_matches('v') != found.trim_start_matches('v') =>
            {
                Err(unavailable(format!("{self}: the repository gave the version {found} instead; ask for that one")))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Remote { repository, name, version: Some(version) } => {
                write!(f, "chart {name} {version} of {repository}")
            }
            Self::Remote { repository, name, version: None } => write!(f, "chart {name} of {repository}"),
            Self::Local(path) => write!(f, "chart {}", path.display()),
        }
    }
}

/// `field` is where a person can accept the new digest.
pub fn check_digest(location: &Location, expected: Option<&str>, found: &str, field: &str) -> Result<(), Problem> {
    let Some(expected) = expected.filter(|expected| *expected != found) else { return Ok(()) };
    Err(unavailable(format!(
        "{location} has the digest {found}, and {expected} was expected, so its content has changed; if you trust it, \
         set {field} to the new digest. That is the archive's SHA-256, and not the `Digest:` that Helm prints"
    )))
}

pub fn check_release_name(name: &str) -> Result<(), String> {
    if is_subdomain(name) && name.len() <= MAX_RELEASE_NAME {
        return Ok(());
    }
    Err(format!(
        "{name:?} cannot name a release; use at most {MAX_RELEASE_NAME} lower-case letters, digits, '-' and '.'"
    ))
}

fn is_exact(version: &str) -> bool {
    let numbers = version.strip_prefix('v').unwrap_or(version).split(['-', '+']).next().unwrap_or_default();
    is_word(version, ".-+") && numbers.split('.').map(|part| part.parse::<u64>().is_ok()).eq([true; 3])
}

fn is_word(text: &str, punctuation: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || punctuation.contains(letter))
}
