//! Running Cargo on this workspace from a test or a task.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::command;

/// The folder of the workspace's `Cargo.toml`.
pub fn workspace() -> &'static Path {
    let testkit = Path::new(env!("CARGO_MANIFEST_DIR"));
    testkit.ancestors().nth(2).unwrap_or(testkit)
}

/// `cargo SUBCOMMAND` in the workspace, with `--locked` in CI.
pub fn command(subcommand: &str) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace()).arg(subcommand);
    if crate::in_ci() {
        cargo.arg("--locked");
    }
    // Cargo set these for us. ring's build script watches them, so passing them on rebuilds all that uses TLS.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") || text == "OUT_DIR" {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// Builds the binary `name` in the dev profile and returns its path.
pub fn build(name: &str) -> Result<PathBuf> {
    // These choose the dependencies' features as a test run does, so that both use one build of them.
    executable(command("build").args(["--workspace", "--examples", "--bin", name, MESSAGE_FORMAT]), name)
}

/// Builds the example `name` and returns its path.
pub fn build_example(name: &str) -> Result<PathBuf> {
    executable(command("build").args(["--workspace", "--example", name, MESSAGE_FORMAT]), name)
}

/// Builds the binary of the package `name` for release, with no shared libraries, and returns its path.
pub fn build_static(name: &str) -> Result<PathBuf> {
    let mut cargo = command("rustc");
    cargo.args(["--package", name, "--bin", name, "--release", MESSAGE_FORMAT]);
    cargo.args(["--", &format!("-Clink-arg=-T{}", workspace().join("crates/cli/layout.ld").display())]);
    let packed = unpacks_relocations().then_some("-Clink-arg=-Wl,-z,pack-relative-relocs");
    // The C library is chosen at the final link, so the dependencies need no build of their own for this.
    executable(cargo.args(["-C", "target-feature=+crt-static"]).args(packed), name)
}

/// Packed relocations make the binary half a megabyte smaller, but a glibc before 2.36 would crash on them.
fn unpacks_relocations() -> bool {
    let version = command::output(Command::new("getconf").arg("GNU_LIBC_VERSION")).unwrap_or_default();
    version.trim().strip_prefix("glibc 2.").and_then(|minor| minor.parse::<u32>().ok()).is_some_and(|minor| minor >= 36)
}

const MESSAGE_FORMAT: &str = "--message-format=json-render-diagnostics";

fn executable(cargo: &mut Command, name: &str) -> Result<PathBuf> {
    command::output(cargo.stderr(Stdio::inherit()))?
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("Cargo built no binary named {name}"))
}
