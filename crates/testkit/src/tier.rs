//! What a test needs from the machine, and the record of tests that had to do without.

use std::env;
use std::fmt;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use crate::tools::{self, Tool};

/// Names a file to which each skipped test adds the line `TIER: REASON`.
pub const SKIP_LOG_VARIABLE: &str = "CSIKEEPER_SKIP_LOG";

/// Set to anything, it leaves out the nodes tier.
const NO_NODES_VARIABLE: &str = "CSIKEEPER_NO_NODES";
const CORPUS_VARIABLE: &str = "CSIKEEPER_CORPUS";

/// Something that a test needs and that a machine may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// etcd, the API server, the controller manager and the scheduler.
    ControlPlane,
    /// Those, plus kubelets and containerd. Needs root on Linux.
    Nodes,
    /// Vendors' manifests, in the folder that `CSIKEEPER_CORPUS` names.
    Corpus,
    /// A Lua interpreter, for Argo CD's health check.
    Lua,
    /// Prometheus' checker.
    Promtool,
    /// Helm 3 beside Helm 4.
    Helm3,
}

impl Tier {
    /// Whether a test of this tier can run. If not, the skip is recorded for `cargo xtask test` to report.
    ///
    /// # Panics
    ///
    /// In CI, where a skip is a failure unless the tier is [waived](Self::is_waived).
    #[track_caller]
    pub fn available(self) -> bool {
        let Some(reason) = self.obstacle() else { return true };
        assert!(!in_ci() || self.is_waived(), "the {self} tier cannot be skipped in CI: {reason}");
        let line = format!("{self}: {}\n", reason.replace('\n', " "));
        eprint!("skipped, {line}");
        if let Some(log) = env::var_os(SKIP_LOG_VARIABLE) {
            let written = OpenOptions::new().append(true).create(true).open(&log);
            let written = written.and_then(|mut file| file.write_all(line.as_bytes()));
            assert!(written.is_ok(), "cannot record the skip in {}: {written:?}", log.display());
        }
        false
    }

    /// Whether this run was told to do without the tier. Only the corpus can be: `CSIKEEPER_CORPUS=none`.
    pub fn is_waived(self) -> bool {
        self == Self::Corpus && env::var_os(CORPUS_VARIABLE).is_some_and(|value| value == "none")
    }

    /// Why this tier cannot run here, if it cannot. Fetches Kubernetes binaries as needed, and records no skip.
    pub fn obstacle(self) -> Option<&'static str> {
        static VERDICTS: [OnceLock<Option<String>>; 8] = [const { OnceLock::new() }; 8];
        VERDICTS[self as usize].get_or_init(|| self.check().err().map(|error| format!("{error:#}"))).as_deref()
    }

    fn check(self) -> Result<()> {
        match self {
            Self::ControlPlane => Tool::CONTROL_PLANE.iter().try_for_each(|tool| tool.path().map(drop)),
            Self::Nodes => {
                ensure!(env::var_os(NO_NODES_VARIABLE).is_none(), "{NO_NODES_VARIABLE} is set");
                tools::system::check()?;
                Self::ControlPlane.check()?;
                Tool::NODE.iter().try_for_each(|tool| tool.path().map(drop))
            }
            Self::Corpus => corpus_folder().map(drop),
            Self::Lua => Tool::Lua.path().map(drop),
            Self::Promtool => tools::promtool().map(drop),
            Self::Helm3 => tools::helm3().map(drop),
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::ControlPlane => "control plane",
            Self::Nodes => "nodes",
            Self::Corpus => "corpus",
            Self::Lua => "Lua",
            Self::Promtool => "promtool",
            Self::Helm3 => "Helm 3",
        })
    }
}

/// The folder that `CSIKEEPER_CORPUS` names. Without one, it skips or panics as [`Tier::available`] does.
#[track_caller]
pub fn corpus() -> Option<PathBuf> {
    if Tier::Corpus.available() { corpus_folder().ok() } else { None }
}

/// Whether `CI` is `true` or `1`.
pub fn in_ci() -> bool {
    env::var("CI").is_ok_and(|value| value.eq_ignore_ascii_case("true") || value == "1")
}

fn corpus_folder() -> Result<PathBuf> {
    ensure!(!Tier::Corpus.is_waived(), "CSIKEEPER_CORPUS is none");
    let value = env::var_os(CORPUS_VARIABLE).filter(|value| !value.is_empty());
    // Cargo runs each test in its own crate's folder, so only the workspace gives a relative path one meaning.
    let folder = crate::cargo::workspace().join(value.context("CSIKEEPER_CORPUS is not set")?);
    ensure!(folder.is_dir(), "CSIKEEPER_CORPUS names {}, which is not a folder", folder.display());
    Ok(folder)
}
