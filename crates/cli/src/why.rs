//! `csikeeper why`: from a stuck pod, claim or volume to the root cause.

mod bundle;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use csikeeper_core::inspect::why::{Cause, Facts, PATIENCE, Pending, Report, Target, Unread};
use csikeeper_runtime::client::Api;
use csikeeper_runtime::inspect::why;

use crate::cluster;
use crate::output::{self, Format, note};

const STUCK: u8 = 1;
const COULD_NOT_LOOK: u8 = 2;
const KINDS: &str = "pod, pvc, pv, volumesnapshot, volumesnapshotcontent, volumeattachment, node, deployment, \
                     statefulset, daemonset or job";

/// Explain why a pod, claim, volume, snapshot, node or workload is stuck on storage
///
/// It only reads, works for any CSI driver, and needs nothing installed. With no object, it reports all that is stuck, by
/// root cause. It exits with 0 if nothing is stuck on storage, with 1 if something is, and with 2 if it cannot tell.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  csikeeper why pod/db-0 -n shop\n  csikeeper why sts db\n  csikeeper why\n  \
                        csikeeper why pvc/data -n shop --from support.tar.gz")]
pub(crate) struct Args {
    /// The object, as kubectl spells it: KIND/NAME or KIND NAME. A name by itself is a pod's
    #[arg(value_name = "OBJECT", num_args = 0..=2)]
    object: Vec<String>,
    /// The object's namespace [default: the context's]; with no object, look only there
    #[arg(short, long, value_parser = cluster::namespace)]
    namespace: Option<String>,
    /// Answer from a bundle of `doctor --bundle`, with no cluster
    #[arg(long, value_name = "BUNDLE")]
    from: Option<PathBuf>,
    /// How long a step may take before it counts as stuck, if its cause may clear by itself
    #[arg(long, value_name = "SECONDS", default_value_t = PATIENCE)]
    stuck_after: u32,
    /// Print the report in this format instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// List every cause that this command can report
    #[arg(long, hide = true, exclusive = true)]
    causes: bool,
}

enum Source {
    Cluster(Api),
    /// With the time at which it was made.
    Bundle(Box<Facts>, i64),
}

pub(crate) async fn run(args: Args, cluster: &cluster::Args) -> Result<ExitCode> {
    Ok(ExitCode::from(explain(args, cluster).await.unwrap_or_else(|error| {
        note(&format!("error: {error:#}"));
        COULD_NOT_LOOK
    })))
}

async fn explain(args: Args, cluster: &cluster::Args) -> Result<u8> {
    if args.causes {
        return output::write(&Cause::manual()).map(|()| 0);
    }
    // A mistyped argument is reported whether or not there is a cluster.
    target(&args, "default")?;
    let mut source = match &args.from {
        Some(path) => bundle::open(path).map(|(facts, time)| Source::Bundle(Box::new(facts), time))?,
        None => Source::Cluster(cluster.connect()?),
    };
    let home = if let Source::Cluster(api) = &source { api.client.default_namespace() } else { "default" }.to_owned();
    let mut target = target(&args, &home)?;
    let (mut outcome, mut is_partial) = (source.ask(&target, args.stuck_after).await?, false);
    if target == Target::Cluster && outcome.is_err() && args.from.is_none() {
        note(&format!("warning: you may not list the whole cluster, so this looks only at the namespace {home}"));
        (target, is_partial) = (Target::Namespace(home), true);
        outcome = source.ask(&target, args.stuck_after).await?;
    }
    let report = outcome?;
    match args.output {
        Some(format) => output::report(&report, format)?,
        None => text::of(&report, &target).print()?,
    }
    let is_blind = is_partial
        || match target {
            Target::Cluster => !report.unread.is_empty(),
            Target::Namespace(_) => {
                report.unread.iter().any(|it| ["pods", "persistentvolumeclaims"].contains(&&*it.resource))
            }
            Target::Object(..) => false,
        };
    Ok(match (report.problems.is_empty(), is_blind) {
        (false, _) => STUCK,
        (true, true) => COULD_NOT_LOOK,
        (true, false) => 0,
    })
}

impl Source {
    /// The inner error says that the target is absent, or out of sight.
    async fn ask(&mut self, target: &Target, patience: u32) -> Result<Result<Report>> {
        let (outcome, unread) = match self {
            Self::Cluster(api) => {
                let (outcome, facts) = crate::progress::shown(why::diagnose(api, target, patience))
                    .await
                    .map_err(crate::doctor::explain)?;
                (outcome, facts.unread())
            }
            Self::Bundle(facts, time) => (why::replay(facts, *time, target, patience), facts.unread()),
        };
        Ok(outcome.map_err(|pending| self.failure(&pending, target, &unread)))
    }

    fn failure(&self, pending: &Pending, target: &Target, unread: &[Unread]) -> anyhow::Error {
        if let (Pending::Absent, Target::Object(kind, id)) = (pending, target) {
            let place = match self {
                Self::Bundle(..) if kind.name == "Pod" => {
                    "is not in the bundle, which holds only the pods with volumes"
                }
                Self::Bundle(..) => "is not in the bundle",
                Self::Cluster(_) => "does not exist",
            };
            return anyhow!(
                "{id} {place}; check its name{}",
                if kind.namespaced { ", and pass its namespace with -n" } else { "" }
            );
        }
        if let (Pending::Absent, Target::Namespace(name)) = (pending, target) {
            return anyhow!("the namespace {name} does not exist; check its name");
        }
        let resource = if let Target::Object(kind, _) = target { &kind.plural } else { "pods" };
        let reason = unread.iter().find(|it| it.resource == resource).or(unread.first()).map_or("", |it| &it.reason);
        anyhow!("cannot look: {reason}; ask for that right, or use another --context")
    }
}

/// `home` is the namespace of an object for which none is given.
fn target(args: &Args, home: &str) -> Result<Target> {
    let (word, name) = match &args.object[..] {
        [] => return Ok(args.namespace.clone().map_or(Target::Cluster, Target::Namespace)),
        [one] if Target::kind(one).is_some() => {
            bail!("which {one}? Name it as {one}/NAME, or leave {one} out to see everything")
        }
        [one] => one.split_once('/').unwrap_or(("pod", one)),
        [first, ..] if first.contains('/') => bail!("name one object, as KIND/NAME or as KIND NAME"),
        [kind, name, ..] => (kind.as_str(), name.as_str()),
    };
    let kind =
        Target::kind(word).with_context(|| format!("{word:?} is no kind that can be stuck on storage; use {KINDS}"))?;
    let name = cluster::name(name)
        .map_err(|rule| anyhow!("{name:?} cannot name an object: {rule}; pass a namespace with -n"))?;
    Ok(Target::Object(kind, kind.id(Some(args.namespace.as_deref().unwrap_or(home)), &name)))
}
