//! `csikeeper status`: what the operator reports, once, live, or until all is Ready.

mod operator;
mod reader;
mod view;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use csikeeper_core::inspect::status::{Overview, Plan};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use self::reader::Reader;
use crate::cluster;
use crate::kinds::Target;
use crate::output::{self, Format, Text, Tone, note};
use csikeeper_runtime::client::Api;

/// Not every remedy changes the generation: `rollout retry` does not, nor does deleting a conflicting object. So the
/// operator gets this long to withdraw Stalled, and a resource this long to appear.
const GRACE: Duration = Duration::from_secs(10);

const EXAMPLES: &str = "\
Examples:
  csikeeper status
  csikeeper status nfs.csi.k8s.io --watch
  kubectl apply --server-side -f driver.yaml && csikeeper status nfs.csi.k8s.io --wait --timeout 30m";

/// Show all drivers, or one driver's components, versions, rollout, problem nodes and volumes
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A driver's name, or KIND/NAME such as snapshotstack/cluster [default: all]
    #[arg(value_name = "NAME", value_parser = Target::parse)]
    target: Option<Target>,
    /// Keep running and print each change, until Ctrl-C
    #[arg(short, long, conflicts_with = "wait")]
    watch: bool,
    /// Wait until the present spec is Ready; fail at the timeout, or earlier if a person must act
    #[arg(long)]
    wait: bool,
    /// How long --wait may take, such as 90s or 1h30m
    #[arg(long, value_name = "DURATION", default_value = "10m", requires = "wait", value_parser = duration)]
    timeout: Duration,
    /// Print the report in this format instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// The last progress line printed for each resource, so that only changes are printed.
#[derive(Default)]
struct Progress {
    lines: Vec<(String, String)>,
}

pub(crate) async fn run(args: Args, cluster: &cluster::Args) -> Result<()> {
    let mut reader = Reader::new(cluster.connect()?, args.target.clone()).await?;
    if args.wait {
        return wait(&args, &mut reader).await;
    }
    let mut resources = reader.resources(false).await?;
    if args.target.is_some() && resources.is_empty() {
        bail!("{}", reader.absence());
    }
    reader.complete(&mut resources).await;
    show(&args, &resources)?;
    if resources.is_empty() {
        note(&reader.absence());
    }
    if args.watch { watch(&args, &mut reader, resources).await } else { Ok(()) }
}

/// As `status storagedriver/NAME --wait`.
pub(crate) async fn wait_for(api: Api, name: &str, timeout: Duration) -> Result<()> {
    let target = Target::parse(&format!("storagedriver/{name}")).ok();
    let mut reader = Reader::new(api, target.clone()).await?;
    wait(&Args { target, watch: false, wait: true, timeout, output: None }, &mut reader).await
}

fn show(args: &Args, resources: &[Overview]) -> Result<()> {
    match (args.output, resources, &args.target) {
        (Some(format), [resource], Some(_)) => output::report(resource, format),
        (_, [], Some(_)) | (None, [], _) => Ok(()),
        (Some(format), ..) => output::report(&json!({"items": resources}), format),
        (None, [resource], Some(_)) => view::detail(resource).print(),
        (None, ..) => view::table(resources).print(),
    }
}

async fn watch(args: &Args, reader: &mut Reader, mut last: Vec<Overview>) -> Result<()> {
    let mut progress = Progress::default();
    progress.changes(&last);
    if args.output.is_none() {
        output::write("\n")?;
    }
    while !output::is_closed() {
        let mut resources = reader.next(false).await;
        reader.complete(&mut resources).await;
        let changes = progress.changes(&resources);
        match args.output {
            None => {
                let mut text = Text::new();
                for (tone, line) in &changes {
                    text.push(Tone::Faint, &clock()).line(*tone, line);
                }
                text.print()?;
            }
            Some(_) if resources == last => {}
            Some(_) if resources.is_empty() && args.target.is_some() => note(&reader.absence()),
            Some(format) => {
                output::write(if format == Format::Yaml { "---\n" } else { "" })?;
                show(args, &resources)?;
            }
        }
        last = resources;
    }
    Ok(())
}

/// Waits until every resource is Ready. Each check reads all of them anew, so that neither a stale cache nor a kind
/// that cannot be listed can look like success.
async fn wait(args: &Args, reader: &mut Reader) -> Result<()> {
    let deadline = Instant::now() + args.timeout;
    let mut resources = reader.resources(true).await?;
    let (mut progress, mut stalled_since) = (Progress::default(), None);
    let failure = loop {
        let plan = Plan::of_all(&resources);
        if plan == Plan::Ready {
            break None;
        }
        for (_, line) in progress.changes(&resources) {
            note(&(clock() + &line));
        }

        stalled_since = stalled_since.or(Some(Instant::now())).filter(|_| plan == Plan::Stalled);
        match stalled_since {
            Some(since) if since.elapsed() >= GRACE => break Some("waiting will not help".to_owned()),
            Some(since) => reader.look_again_by(since + GRACE),
            None => {}
        }
        match timeout_at(deadline, reader.next(true)).await {
            Ok(next) => resources = next,
            Err(_) => break Some(format!("not Ready after {:#}", SignedDuration::try_from(args.timeout)?)),
        }
    };
    // A cluster that has stopped answering must not stretch the timeout by much.
    let _ = tokio::time::timeout(GRACE, reader.complete(&mut resources)).await;
    show(args, &resources)?;
    let Some(failure) = failure else { return Ok(()) };
    let unready = resources.iter().filter(|resource| resource.plan != Plan::Ready);
    let causes: Vec<String> =
        unready.map(|it| format!("{} {}: {}: {}", it.kind, it.name, it.reason, it.message)).collect();
    bail!("{failure}: {}", if causes.is_empty() { reader.absence() } else { causes.join("\n") })
}

impl Progress {
    fn changes(&mut self, resources: &[Overview]) -> Vec<(Tone, String)> {
        let lines: Vec<(String, String)> = resources.iter().map(|it| (view::title(it), view::progress(it))).collect();
        let titles: BTreeSet<&String> = lines.iter().map(|(title, _)| title).collect();
        let gone = self.lines.iter().filter(|(title, _)| !titles.contains(title));
        let gone = gone.map(|(title, _)| (Tone::Plain, format!("{title}  is gone")));
        let changed = resources.iter().zip(&lines).filter(|(_, line)| !self.lines.contains(line));
        let changed = changed.map(|(resource, (title, line))| (view::tone(resource), format!("{title}  {line}")));
        let changes = gone.chain(changed).collect();
        self.lines = lines;
        changes
    }
}

fn clock() -> String {
    Timestamp::now().strftime("%H:%M:%SZ  ").to_string()
}

/// A bare number is seconds, as for `probe --timeout`.
pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse().map(SignedDuration::from_secs).ok().or_else(|| text.parse().ok());
    let parsed = parsed.and_then(|parsed| Duration::try_from(parsed).ok());
    parsed
        .filter(|parsed| *parsed <= Duration::from_hours(24 * 365))
        .ok_or("write a duration such as 90s, 10m or 1h30m")
}
