//! Finding the Kubernetes binaries, and fetching those that the machine lacks.
//!
//! The order is `KUBEBUILDER_ASSETS`, `PATH`, conda-forge, then the projects' own release downloads.

mod download;
mod promtool;
pub mod system;

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};

pub use self::promtool::promtool;
use crate::command;

const VERSION_VARIABLE: &str = "CSIKEEPER_KUBERNETES_VERSION";
const DEFAULT_VERSION: &str = "1.34";

/// kubectl with no configuration, for commands that need no cluster, such as `patch --local`.
pub fn kubectl() -> Result<Command> {
    let mut kubectl = Command::new(Tool::Kubectl.path()?);
    kubectl.env("KUBECONFIG", "/dev/null").env("KUBERC", "off");
    Ok(kubectl)
}

/// The path of Helm 4.
pub fn helm_program() -> Result<PathBuf> {
    Tool::Helm.path()
}

/// Helm with no cluster, for commands such as `template`.
pub fn helm() -> Result<Command> {
    let mut helm = Command::new(Tool::Helm.path()?);
    helm.env("KUBECONFIG", "/dev/null");
    Ok(helm)
}

/// Helm 3, which differs from Helm 4 in how it renders.
pub fn helm3() -> Result<PathBuf> {
    from_conda("helm", "kubernetes-helm=3")
}

/// The program `name` from `PATH`, or else from conda-forge's package of that name.
pub fn program(name: &str) -> Result<PathBuf> {
    let found = on_path(name).map_or_else(|| from_conda(name, name), Ok);
    found.with_context(|| format!("{name} is not on PATH, and could not be fetched"))
}

fn from_conda(name: &str, package: &str) -> Result<PathBuf> {
    let cache = user_dir("XDG_CACHE_HOME", ".cache")?.join("tools");
    let prefix = cache.join("conda").join(package.replace('=', "-"));
    fs::create_dir_all(&cache)?;
    let (lock, installed) = (File::create(cache.join("lock"))?, prefix.join("bin").join(name));
    lock.lock()?;
    if !prefix.join(COMPLETE).exists() {
        install_with_conda(package, &prefix, &installed)?;
    }
    Ok(installed)
}

/// A Lua interpreter. One that has to be fetched is of version 5.1, the language that Argo CD runs.
pub fn lua() -> Result<Command> {
    Ok(Command::new(Tool::Lua.path()?))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubectl,
    Helm,
    Lua,
    Kubelet,
    Proxy,
}

impl Tool {
    pub(crate) const CONTROL_PLANE: [Self; 6] =
        [Self::Etcd, Self::ApiServer, Self::ControllerManager, Self::Scheduler, Self::Kubectl, Self::Helm];
    pub(crate) const NODE: [Self; 2] = [Self::Kubelet, Self::Proxy];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Lua => "lua",
            Self::Kubelet => "kubelet",
            Self::Proxy => "kube-proxy",
        }
    }

    /// The absolute path of the binary, fetched first if need be.
    pub(crate) fn path(self) -> Result<PathBuf> {
        static FOUND: [OnceLock<PathBuf>; 9] = [const { OnceLock::new() }; 9];
        if let Some(path) = FOUND[self as usize].get() {
            return Ok(path.clone());
        }
        let path = std::path::absolute(self.find()?)?;
        Ok(FOUND[self as usize].get_or_init(|| path).clone())
    }

    fn find(self) -> Result<PathBuf> {
        if let Some(path) = env::var_os("KUBEBUILDER_ASSETS").and_then(|folder| find_in([folder.into()], self.name())) {
            return Ok(path);
        }
        let asked = env::var(VERSION_VARIABLE).ok().filter(|version| !version.is_empty());
        let version = parse_version(asked.as_deref().unwrap_or(DEFAULT_VERSION))?;
        match on_path(self.name()) {
            Some(path) if self.is_version(&path, version) => Ok(path),
            // Another version is better than none, unless one was asked for.
            Some(path) if asked.is_none() => self.cached(version).or_else(|error| {
                eprintln!("warning: using {}, which is not of the wanted version: {error:#}", path.display());
                Ok(path)
            }),
            _ => self.cached(version),
        }
    }

    fn is_version(self, binary: &Path, version: &str) -> bool {
        let (arguments, version): (&[&str], _) = match self {
            Self::Etcd | Self::Lua => return true,
            // The tests use flags that Helm 3 lacks.
            Self::Helm => (&["version", "--template= {{.Version}}"], "4"),
            Self::Kubectl => (&["version", "--client"], version),
            _ => (&["--version"], version),
        };
        let said = command::output(Command::new(binary).args(arguments).env("KUBECONFIG", "/dev/null"));
        said.is_ok_and(|said| names_version(&said, version))
    }

    fn cached(self, version: &str) -> Result<PathBuf> {
        let package = self.conda_package(version);
        let cache = user_dir("XDG_CACHE_HOME", ".cache")?.join("tools");
        let prefix = cache.join("conda").join(package.replace('=', "-"));
        let installed = prefix.join("bin").join(self.name());
        let downloaded = cache.join("releases").join(version).join(self.name());

        fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
        // Several test processes may get here at once.
        let lock = File::create(cache.join("lock"))?;
        lock.lock()?;
        if prefix.join(COMPLETE).exists() && installed.exists() {
            return Ok(installed);
        }
        if downloaded.exists() {
            return Ok(downloaded);
        }
        let Err(conda) = install_with_conda(&package, &prefix, &installed) else { return Ok(installed) };
        download::release(self, version, &downloaded).map(|()| downloaded).map_err(|download| {
            let name = self.name();
            anyhow!(
                "{name} was not found in KUBEBUILDER_ASSETS or on PATH; conda-forge: {conda:#}; download: {download:#}"
            )
        })
    }

    fn conda_package(self, version: &str) -> String {
        match self {
            Self::Etcd => "etcd".into(),
            Self::Helm => "kubernetes-helm".into(),
            Self::Lua => "lua=5.1".into(),
            Self::Kubectl => format!("kubernetes-client={version}"),
            Self::Kubelet | Self::Proxy => format!("kubernetes-node={version}"),
            Self::ApiServer | Self::ControllerManager | Self::Scheduler => format!("kubernetes-server={version}"),
        }
    }
}

/// Our folder under the XDG base folder that `variable` names, or else under `default` in the home folder.
pub(crate) fn user_dir(variable: &str, default: &str) -> Result<PathBuf> {
    let base = env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let base = base.or_else(|| env::home_dir().map(|home| home.join(default)));
    Ok(std::path::absolute(base.with_context(|| format!("set HOME or {variable}"))?.join("csikeeper"))?)
}

/// The processor's name in Go and in image configurations.
pub fn architecture() -> &'static str {
    match env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

/// Marks a conda prefix whose installation was not interrupted.
const COMPLETE: &str = ".complete";

fn install_with_conda(package: &str, prefix: &Path, binary: &Path) -> Result<()> {
    let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path);
    let conda = conda.context("none of micromamba, mamba and conda is on PATH")?;
    eprintln!("Installing {package} from conda-forge into {}", prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    let options = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
    command::output(Command::new(conda).args(options).arg(prefix).arg(package))?;
    ensure!(binary.exists(), "{package} did not provide {}", binary.display());
    Ok(fs::write(prefix.join(COMPLETE), "")?)
}

fn parse_version(text: &str) -> Result<&str> {
    let version = text.strip_prefix('v').unwrap_or(text);
    let parts: Vec<_> = version.split('.').collect();
    let valid = matches!(parts.len(), 2 | 3) && parts.iter().all(|part| part.parse::<u16>().is_ok());
    ensure!(valid, "{VERSION_VARIABLE} is {text:?}; use a version such as 1.34 or 1.34.3");
    Ok(version)
}

fn names_version(text: &str, version: &str) -> bool {
    text.split_once(&format!(" v{version}")).is_some_and(|(_, rest)| !rest.starts_with(char::is_numeric))
}

fn on_path(name: &str) -> Option<PathBuf> {
    find_in(env::split_paths(&env::var_os("PATH")?), name)
}

fn find_in(folders: impl IntoIterator<Item = PathBuf>, name: &str) -> Option<PathBuf> {
    let executable = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
    };
    folders.into_iter().map(|folder| folder.join(name)).find(executable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_a_minor_or_a_patch_release() {
        assert_eq!(parse_version("1.33").unwrap(), "1.33");
        assert_eq!(parse_version("v1.34.3").unwrap(), "1.34.3");
        for wrong in ["latest", "1", "1.34.", "../1.34"] {
            assert!(parse_version(wrong).unwrap_err().to_string().contains(VERSION_VARIABLE), "{wrong}");
        }
    }

    #[test]
    fn a_binary_has_the_version_only_if_whole_numbers_match() {
        assert!(names_version("Kubernetes v1.34.3\n", "1.34"));
        assert!(names_version("Client Version: v1.34.3-vendor\n", "1.34.3"));
        assert!(!names_version("Kubernetes v1.34.10\n", "1.34.1"));
        assert!(!names_version("Kubernetes v1.32.4\n", "1.34"));
    }
}
