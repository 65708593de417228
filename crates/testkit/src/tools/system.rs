//! What real nodes need from the operating system: root, namespaces and a few packages.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::find_in;
use crate::command;

/// Each program, and the Debian package that has it.
const PROGRAMS: [(&str, &str); 10] = [
    ("containerd", "containerd"),
    ("ctr", "containerd"),
    ("runc", "runc"),
    ("ip", "iproute2"),
    ("iptables", "iptables"),
    ("conntrack", "conntrack"),
    ("busybox", "busybox-static"),
    ("socat", "socat"),
    ("nsenter", "util-linux"),
    ("docker-registry", "docker-registry"),
];
const CNI_PACKAGE: &str = "containernetworking-plugins";

/// Installs the missing packages, if this is root on a system with apt. Elsewhere it does nothing, and
/// [`Tier::Nodes`](crate::Tier::Nodes) names them.
pub fn install_packages() -> Result<()> {
    let missing = missing_packages();
    if missing.is_empty() || !is_root() || program("apt-get").is_err() {
        return Ok(());
    }
    eprintln!("Installing system packages for the nodes: {}", missing.join(" "));
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.env("PATH", search_path()).env("DEBIAN_FRONTEND", "noninteractive");
        apt.args(["--quiet", "--yes", "-o", "DPkg::Lock::Timeout=120"]);
        apt
    };
    // One unreachable source fails the update, though the others may have all that is needed.
    if let Err(error) = command::output(apt().arg("update")) {
        eprintln!("warning: {error:#}");
    }
    // Some builds of containerd conflict with Docker's, which must not be removed to make room.
    command::output(apt().args(["install", "--no-install-recommends", "--no-remove"]).args(&missing))?;
    // Debian starts the registry as a service, on every address. The tests run their own on loopback.
    if missing.contains(&"docker-registry") {
        let _no_systemd = command::output(Command::new("systemctl").args(["disable", "--now", "docker-registry"]));
    }
    Ok(())
}

/// Fails with the reason if this machine cannot run nodes.
pub(crate) fn check() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "kubelets need Linux");
    ensure!(is_root(), "kubelets need root");
    let missing = missing_packages();
    ensure!(missing.is_empty(), "install these packages (Debian's names): {}", missing.join(" "));
    command::output(Command::new("unshare").args(["--net", "--mount", "--pid", "--fork", "--mount-proc", "true"]))
        .context("kubelets need namespaces, which an unprivileged container cannot create")
        .map(drop)
}

/// `PATH`, plus the folders of administrators' programs.
pub(crate) fn search_path() -> OsString {
    let mut path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    path.push(":/usr/local/sbin:/usr/sbin:/sbin");
    path
}

/// The path of a program that the system packages provide.
pub fn program(name: &str) -> Result<PathBuf> {
    find_in(env::split_paths(&search_path()), name).with_context(|| format!("{name} is not installed"))
}

pub(crate) fn cni_plugins() -> Option<&'static str> {
    let has_bridge = |folder: &&str| find_in([folder.into()], "bridge").is_some();
    ["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"].into_iter().find(has_bridge)
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn missing_packages() -> Vec<&'static str> {
    let absent = PROGRAMS.into_iter().filter(|(name, _)| program(name).is_err()).map(|(_, package)| package);
    let mut missing: Vec<_> = absent.chain(cni_plugins().is_none().then_some(CNI_PACKAGE)).collect();
    missing.dedup();
    missing
}
