//! The published crates: packaged, installed outside the checkout, and put to work.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use csikeeper_testkit::{Cluster, Options, cargo, command, in_ci, sample, wait};
use serde_json::{Value, json};

use crate::OPERATOR;

/// A package has no workspace to take its profile from. With the same settings, dependencies are not built again.
const PROFILE: [&str; 4] = ["--config", "profile.dev.debug=false", "--config", "profile.dev.package.ring.opt-level=2"];

/// A crate, unpacked from its package.
struct Unpacked {
    name: String,
    folder: PathBuf,
}

/// With `quick`, the packages are made and inspected, and nothing is compiled.
pub(crate) fn run(quick: bool) -> Result<()> {
    let metadata = metadata()?;
    let target = target(&metadata)?;
    let outside = tempfile::tempdir()?;

    let crates = package(&metadata, target, outside.path(), quick)?;
    for unpacked in &crates {
        inspect(&unpacked.folder).with_context(|| format!("the package of {} is incomplete", unpacked.name))?;
    }
    if quick {
        eprintln!("{} packages are complete. They were not compiled or installed.", crates.len());
        return Ok(());
    }

    let packaged = install_from_packages(&crates, target, outside.path())?;
    let cloned = install_from_git(target, outside.path())?;
    let cluster = Cluster::start(&Options::default())?;
    for (name, binary) in [("packaged", packaged), ("cloned", cloned)] {
        Trial { cluster: &cluster, binary: &binary, name }.run().with_context(|| format!("the {name} binary fails"))?;
        eprintln!("The {name} binary has installed, repaired and removed a driver.");
    }
    Ok(())
}

/// What Cargo says of the workspace's own packages.
pub(crate) fn metadata() -> Result<Value> {
    Ok(command::output(cargo::command("metadata").args(["--no-deps", "--format-version=1"]))?.parse()?)
}

pub(crate) fn target(metadata: &Value) -> Result<&Path> {
    metadata["target_directory"].as_str().map(Path::new).context("Cargo names no target folder")
}

/// The name and the version of each crate that is published.
pub(crate) fn published(metadata: &Value) -> Vec<(&str, &str)> {
    let all = metadata["packages"].as_array().into_iter().flatten();
    all.filter(|it| it["publish"].is_null()).filter_map(|it| it["name"].as_str().zip(it["version"].as_str())).collect()
}

fn package(metadata: &Value, target: &Path, outside: &Path, quick: bool) -> Result<Vec<Unpacked>> {
    let published = published(metadata);

    if !quick {
        forget_earlier_packages(&published)?;
    }
    // In one run, so that each finds the others without a registry.
    let mut cargo = cargo::command("package");
    cargo.args(published.iter().flat_map(|(name, _)| ["--package", name])).arg("--allow-dirty").args(PROFILE);
    command::show(cargo.args(quick.then_some("--no-verify")))?;

    let unpack = |&(name, version): &(&str, &str)| {
        let archive = target.join(format!("package/{name}-{version}.crate"));
        command::output(Command::new("tar").arg("-xzf").arg(archive).current_dir(outside))?;
        Ok(Unpacked { name: name.into(), folder: outside.join(format!("{name}-{version}")) })
    };
    published.iter().map(unpack).collect()
}

/// Cargo takes a version in a registry to be fixed, even in the temporary one from which it verifies. It would build
/// against the libraries as they were at the last run.
fn forget_earlier_packages(published: &[(&str, &str)]) -> Result<()> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    for registry in fs::read_dir(home.context("set HOME or CARGO_HOME")?.join("registry/src"))? {
        let registry = registry?;
        // The name starts with the registry's host, and a local one has none.
        if registry.file_name().to_string_lossy().starts_with('-') {
            let sources = published.iter().map(|(name, version)| registry.path().join(format!("{name}-{version}")));
            sources.filter(|source| source.exists()).try_for_each(fs::remove_dir_all)?;
        }
    }
    command::show(cargo::command("clean").args(published.iter().flat_map(|(name, _)| ["--package", name])))
}

/// Finds without a compiler what only a build outside the workspace would otherwise show.
fn inspect(package: &Path) -> Result<()> {
    let licence = fs::read(cargo::workspace().join("LICENSE"))?;
    ensure!(fs::read(package.join("LICENSE")).is_ok_and(|text| text == licence), "it lacks the project's LICENSE");
    ensure!(package.join("README.md").is_file(), "it lacks README.md");

    let package = package.canonicalize()?;
    let mut folders = vec![package.clone()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)? {
            let path = entry?.path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                for file in included(&fs::read_to_string(&path)?) {
                    let inside = folder.join(file).canonicalize().is_ok_and(|file| file.starts_with(&package));
                    ensure!(inside, "{} includes {file}, which is not in the package", path.display());
                }
            }
        }
    }
    Ok(())
}

/// The files that `source` names in `include_str!` and its like.
fn included(source: &str) -> impl Iterator<Item = &str> {
    let calls = ["include!(", "include_str!(", "include_bytes!("].into_iter();
    calls.flat_map(|call| source.split(call).skip(1)).filter_map(|rest| rest.split('"').nth(1))
}

fn install_from_packages(crates: &[Unpacked], target: &Path, outside: &Path) -> Result<PathBuf> {
    let operator = crates.iter().find(|it| it.name == OPERATOR).context("the operator is not published")?;
    let libraries = crates.iter().filter(|it| it.name != OPERATOR);
    let patches: Vec<String> =
        libraries.map(|it| format!("--config=patch.crates-io.{}.path={}", it.name, json!(it.folder))).collect();

    // The packaged lockfile expects our libraries in the registry. This moves them, and keeps every other version.
    let mut relock = Command::new(cargo::command("update").get_program());
    relock.args(["update", "--workspace"]).args(&patches);
    command::show(relock.arg("--manifest-path").arg(operator.folder.join("Cargo.toml")))?;
    install(target, &outside.join("packaged"), |cargo| cargo.args(&patches).arg("--path").arg(&operator.folder))
}

fn install_from_git(target: &Path, outside: &Path) -> Result<PathBuf> {
    let commit = command::output(Command::new("git").args(["rev-parse", "HEAD"]).current_dir(cargo::workspace()))?;
    eprintln!("Installing the commit {}, without any change that is not committed", commit.trim());
    let url = format!("file://{}", cargo::workspace().display());
    install(target, &outside.join("cloned"), |cargo| cargo.args(["--git", &url, "--rev", commit.trim(), OPERATOR]))
}

fn install(target: &Path, root: &Path, source: impl FnOnce(&mut Command) -> &mut Command) -> Result<PathBuf> {
    let mut cargo = cargo::command("install");
    cargo.args((!in_ci()).then_some("--locked")).arg("--debug").args(PROFILE);
    command::show(source(cargo.arg("--target-dir").arg(target).arg("--root").arg(root)))?;
    Ok(root.join("bin").join(OPERATOR))
}

/// The main job, done by one installed binary.
struct Trial<'a> {
    cluster: &'a Cluster,
    binary: &'a Path,
    name: &'a str,
}

impl Trial<'_> {
    fn run(&self) -> Result<()> {
        command::output(self.csikeeper().arg("install"))?;
        let account = self.cluster.kubeconfig_for(OPERATOR, OPERATOR)?;
        let log = fs::File::create(self.cluster.dir().join(format!("{}.log", self.name)))?;
        let mut operator = self.csikeeper().arg("run").env("KUBECONFIG", account).stderr(log).spawn()?;
        let outcome = self.manage_a_driver();
        // The next binary must not be credited with this one's work.
        operator.kill()?;
        operator.wait()?;
        outcome?;
        command::output(self.csikeeper().arg("uninstall")).map(drop)
    }

    fn manage_a_driver(&self) -> Result<()> {
        let driver = sample::Options { name: format!("{}.example.com", self.name), ..sample::Options::default() };
        let resource = command::pipe(self.csikeeper().args(["import", "-"]), &sample::manifests(&driver))?;
        command::pipe(self.cluster.kubectl().args(["apply", "--server-side", "-f", "-"]), &resource)?;

        let plugin = format!("daemonset {}-node -n {}", driver.short_name(), driver.namespace);
        let uid = || self.kubectl(&format!("get {plugin} -o jsonpath={{.metadata.uid}}"));
        let first = wait::until("the node plugin", Duration::from_mins(1), uid)?;
        self.kubectl(&format!("delete {plugin}"))?;
        let second = wait::until("the node plugin's repair", Duration::from_mins(1), uid)?;
        ensure!(first != second, "the node plugin was not deleted");

        self.kubectl(&format!("delete storagedriver {} --timeout=1m", driver.name))?;
        ensure!(self.kubectl(&format!("get {plugin} --ignore-not-found"))?.is_empty(), "the node plugin is left");
        ensure!(self.kubectl("get csidrivers -o name")?.is_empty(), "the CSIDriver is left");
        Ok(())
    }

    fn csikeeper(&self) -> Command {
        let mut csikeeper = Command::new(self.binary);
        csikeeper.current_dir(self.cluster.dir()).env("KUBECONFIG", self.cluster.kubeconfig());
        csikeeper.env_remove("KUBERNETES_SERVICE_HOST").env_remove("POD_NAME");
        csikeeper
    }

    fn kubectl(&self, line: &str) -> Result<String> {
        command::output(self.cluster.kubectl().args(line.split(' ')))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_needs_its_licence_its_readme_and_every_file_that_it_includes() {
        let outside = tempfile::tempdir().unwrap();
        let package = outside.path().join("package");
        let complaint = || inspect(&package).unwrap_err().to_string();
        fs::create_dir_all(package.join("src")).unwrap();
        assert!(complaint().contains("LICENSE"));
        fs::copy(cargo::workspace().join("LICENSE"), package.join("LICENSE")).unwrap();
        assert!(complaint().contains("README.md"));
        fs::write(package.join("README.md"), "").unwrap();

        fs::write(outside.path().join("README.md"), "").unwrap();
        fs::write(package.join("src/lib.rs"), "include_str!(\n\"../../README.md\")").unwrap();
        assert!(complaint().contains("includes ../../README.md"));
        fs::write(package.join("src/lib.rs"), "include_str!(\"../README.md\")").unwrap();
        inspect(&package).unwrap();
    }
}
