//! Helm as a child process: with its own folder, an empty environment, and caps on time, memory and output.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, io};

use csikeeper_core::Problem;
use csikeeper_core::chart::unavailable;
use csikeeper_core::manifest::MAX_INPUT_BYTES;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::Caller;

/// Names the program, in the place of the `helm` on `PATH`.
const VARIABLE: &str = "CSIKEEPER_HELM";
const MAX_ERROR_BYTES: u64 = 64 << 10;

/// The `helm` program, and a folder for it that goes when this is dropped.
pub struct Helm {
    program: PathBuf,
    home: TempDir,
    pub(super) caller: Caller,
}

impl Helm {
    /// Finds the program, and makes its folder.
    pub fn new(caller: Caller) -> Result<Self, Problem> {
        let name = format!("helm{}", env::consts::EXE_SUFFIX);
        let on_path =
            || env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(&name)).find(|it| it.is_file());
        let program = env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from).or_else(on_path);
        let program = program.and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
            unavailable(match caller {
                Caller::Operator => {
                    "spec.chart needs the helm program, which the operator does not have; install the operator from \
                     the image that holds it, which `cargo xtask image --helm` builds, or render the chart into \
                     spec.manifests with `csikeeper import --chart`"
                }
                Caller::Command => {
                    "a chart needs the helm program, version 3.16 or later; install it from \
                     https://helm.sh/docs/intro/install/ or with your package manager, and put it on PATH or in \
                     CSIKEEPER_HELM"
                }
            })
        })?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let home = builder.prefix("csikeeper-helm-").tempdir().map_err(|error| {
            unavailable(format!("Helm needs a writable folder: {error}; mount an emptyDir at /tmp, or set TMPDIR"))
        })?;
        Ok(Self { program, home, caller })
    }

    /// The same, under the limits and rules of another caller. A plan must fail where the operator would.
    #[must_use]
    pub fn limited_as(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    pub(super) fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file into the folder, which only this user can enter.
    pub(super) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf, String> {
        let path = self.home().join(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| fs::write(&path, contents));
        written.map(|()| path).map_err(|error| format!("cannot write to Helm's folder: {error}"))
    }

    pub(super) fn command<const N: usize>(&self, arguments: [&str; N]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments).current_dir(self.home()).env_clear().kill_on_drop(true);
        for name in ["HOME", "TMPDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(name, self.home());
        }
        // Go collects harder near this limit, instead of running into the hard one. Each thread's stack counts too.
        command.env("GOMEMLIMIT", format!("{}MiB", self.mebibytes() / 2)).env("GOMAXPROCS", "2");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// What the command prints, or why it failed. The cause can quote the input.
    pub(super) async fn run(&self, mut command: Command, input: &str, time: Duration) -> Result<String, String> {
        let failed = |error: io::Error| format!("cannot run {}: {error}", self.program.display());
        let mut child = command.spawn().map_err(failed)?;
        // Helm reads its values before it runs a template, so the cap is in place by then.
        cap_memory(&child, self.mebibytes() << 20).map_err(failed)?;
        let outcome = tokio::time::timeout(time, converse(&mut child, input)).await;
        let _already_gone = child.kill().await;
        let (succeeded, output, errors) = match outcome {
            Err(_) => return Err(format!("Helm did not finish within {} seconds", time.as_secs())),
            Ok(Err(error)) if error.kind() == io::ErrorKind::FileTooLarge => {
                return Err(format!("its output is larger than the limit of {} MiB", MAX_INPUT_BYTES >> 20));
            }
            Ok(outcome) => outcome.map_err(failed)?,
        };
        let output = String::from_utf8_lossy(&output).into_owned();
        if succeeded { Ok(output) } else { Err(self.cause(&String::from_utf8_lossy(&errors), &output)) }
    }

    fn cause(&self, errors: &str, output: &str) -> String {
        if !errors.contains("Error: ")
            && ["out of memory", "cannot allocate memory"].iter().any(|it| errors.contains(it))
        {
            return format!("Helm needs more than its limit of {} MiB of memory", self.mebibytes());
        }
        // `helm repo update` gives the real cause on its standard output.
        let update = output.split_once("Unable to get an update").and_then(|(_, rest)| rest.lines().nth(1));
        let said = update.or_else(|| errors.split_once("Error: ").map(|(_, rest)| rest)).unwrap_or(errors);
        let said = said.split("Use --debug flag").next().unwrap_or_default().trim();
        if said.is_empty() { "Helm failed without a message".into() } else { said.to_owned() }
    }

    fn mebibytes(&self) -> u64 {
        match self.caller {
            Caller::Operator => 320,
            Caller::Command => 1024,
        }
    }
}

/// Whether the child succeeded, and its two outputs.
async fn converse(child: &mut Child, input: &str) -> io::Result<(bool, Vec<u8>, Vec<u8>)> {
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let write = async {
        // A child that stops reading early explains itself better than the broken pipe does.
        if let Some(mut stdin) = stdin {
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        Ok(())
    };
    let output = async {
        let output = head(stdout, MAX_INPUT_BYTES as u64 + 1, false).await?;
        if output.len() > MAX_INPUT_BYTES { Err(io::Error::from(io::ErrorKind::FileTooLarge)) } else { Ok(output) }
    };
    let ((), output, errors) = tokio::try_join!(write, output, head(stderr, MAX_ERROR_BYTES, true))?;
    Ok((child.wait().await?.success(), output, errors))
}

/// The first bytes of a stream. With `drains`, the rest is read too, so that its writer does not block.
async fn head(stream: Option<impl AsyncRead + Unpin>, limit: u64, drains: bool) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        (&mut stream).take(limit).read_to_end(&mut bytes).await?;
        if drains {
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
        }
    }
    Ok(bytes)
}

/// Go reserves far more address space than it uses, so the cap is on what is writable.
#[cfg(target_os = "linux")]
fn cap_memory(child: &Child, bytes: u64) -> io::Result<()> {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else { return Ok(()) };
    let cap = |resource, limit| prlimit(Some(pid), resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    cap(Resource::Core, 0)?;
    Ok(cap(Resource::Data, bytes).map(drop)?)
}

#[cfg(not(target_os = "linux"))]
fn cap_memory(_: &Child, _: u64) -> io::Result<()> {
    Ok(())
}
