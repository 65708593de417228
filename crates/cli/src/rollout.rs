//! `csikeeper rollout`: emergency controls. They work through annotations, which GitOps tools do not revert.

use std::fmt::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use csikeeper_core::Object;
use csikeeper_core::api::annotations::{PAUSED, PIN_REVISION, PROMOTE, RETRY};
use csikeeper_core::api::{Rollout, RolloutState};
use csikeeper_core::manifest::printable;
use csikeeper_core::model::kind::Kind;
use csikeeper_core::model::ownership::Owner;
use csikeeper_runtime::client::Api;
use serde_json::{Value, json};

use crate::cluster::{self, explain};
use crate::kinds;
use crate::output::{self, Format};

/// Pause, resume, retry or undo the rollout of a driver's node plugin
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csikeeper rollout undo nfs.csi.k8s.io")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Replace no more pods until `resume`
    #[command(after_help = "Example:\n  csikeeper rollout pause nfs.csi.k8s.io")]
    Pause(Target),
    /// Go on after `pause`
    #[command(after_help = "Example:\n  csikeeper rollout resume nfs.csi.k8s.io")]
    Resume(Target),
    /// Go on past a stuck or failed step, as if it had passed
    #[command(after_help = "Example:\n  csikeeper rollout promote nfs.csi.k8s.io")]
    Promote(Target),
    /// Try the spec again after a failure or an `undo`
    #[command(after_help = "Example:\n  csikeeper rollout retry nfs.csi.k8s.io")]
    Retry(Target),
    /// Go back to an earlier revision, until the spec renders different objects
    #[command(after_help = "Example:\n  csikeeper rollout undo nfs.csi.k8s.io --to-revision 3f9c2a7d41be")]
    Undo {
        #[command(flatten)]
        target: Target,
        /// A revision from `history` [default: the one before the present]
        #[arg(long, value_name = "REVISION")]
        to_revision: Option<String>,
    },
    /// List the revisions that have rolled out, with their images and changes
    #[command(after_help = "Example:\n  csikeeper rollout history nfs.csi.k8s.io")]
    History {
        #[command(flatten)]
        target: Target,
        /// The output format [default: a table]
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
}

#[derive(clap::Args)]
struct Target {
    /// The driver's name, or KIND/NAME where two kinds share it
    #[arg(value_parser = kinds::Target::parse)]
    name: kinds::Target,
}

pub(crate) async fn run(args: Args, cluster: &cluster::Args) -> Result<()> {
    let (Action::Pause(target)
    | Action::Resume(target)
    | Action::Promote(target)
    | Action::Retry(target)
    | Action::Undo { target, .. }
    | Action::History { target, .. }) = &args.action;
    let name = printable(&target.name.name);
    let api = cluster.connect()?;
    let (kind, driver) = find(&api, &target.name)
        .await?
        .with_context(|| format!("there is no driver {name}; `csikeeper status` lists them"))?;
    let rollout: Option<Rollout> = serde_json::from_value(driver.json()["status"]["rollout"].clone()).ok();
    let reported = || {
        rollout.as_ref().with_context(|| {
            format!("{name} reports no revisions: the operator has not run yet, or its kind has no history")
        })
    };
    let token = json!(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis().to_string());

    let (annotations, done) = match &args.action {
        Action::History { output: Some(format), .. } => return output::print(&[json!(reported()?)], *format),
        Action::History { .. } => return output::write(&table(reported()?)),
        Action::Pause(_) => (json!({PAUSED: "true"}), "paused".to_owned()),
        // A rollout that a failure has paused goes on by trying again.
        Action::Resume(_)
            if rollout.as_ref().is_some_and(|r| r.state == RolloutState::Paused && r.failed_node.is_some()) =>
        {
            (json!({PAUSED: null, RETRY: token}), "resumed, and is tried again".to_owned())
        }
        Action::Resume(_) => (json!({PAUSED: null}), "resumed".to_owned()),
        Action::Promote(_) => (json!({PROMOTE: token}), "promoted".to_owned()),
        Action::Retry(_) => (json!({RETRY: token, PIN_REVISION: null}), "is tried again".to_owned()),
        Action::Undo { to_revision, .. } => {
            let revision = earlier(reported()?, to_revision.as_deref())?;
            let pin = format!("{revision}@{}", driver.json()["metadata"]["generation"].as_i64().unwrap_or_default());
            (
                json!({PIN_REVISION: pin}),
                format!("is pinned to revision {} until its spec changes an object", printable(revision)),
            )
        }
    };
    let patch: Value = json!({"metadata": {"annotations": annotations}});
    api.merge_as(&kind, &driver.id(), None, &patch).await.map_err(explain)?;
    output::write(&format!("{name} {done}\n"))
}

/// The resource of this name, of any kind that an operator manages.
async fn find(api: &Api, target: &kinds::Target) -> Result<Option<(Kind, Object)>> {
    let (mut found, mut refusal) = (Vec::new(), None);
    for kind in kinds::rolled_out(&target.among(kinds::all(api).await?)?) {
        match api.get(&kind, &kind.id(None, &target.name)).await {
            Ok(resource) => found.extend(resource.map(|resource| (kind, resource))),
            // The user of a vendor's operator may have rights for that kind alone.
            Err(error) if error.code() == Some(403) => refusal = refusal.or(Some(error)),
            Err(error) => return Err(explain(error)),
        }
    }
    match (found.as_slice(), refusal) {
        ([(_, first), (_, second), ..], _) => Err(kinds::ambiguity(&Owner::of(&first.id()), &Owner::of(&second.id()))),
        ([], Some(error)) => Err(explain(error)),
        _ => Ok(found.pop()),
    }
}

fn earlier<'a>(rollout: &'a Rollout, asked: Option<&str>) -> Result<&'a str> {
    let history: Vec<&str> = rollout.history.iter().map(|past| past.revision.as_str()).collect();
    ensure!(
        asked.is_some() || rollout.state != RolloutState::RolledBack,
        "the last change was rolled back already; to go back further, pass --to-revision"
    );
    let found = history
        .iter()
        .rfind(|revision| asked.map_or(**revision != rollout.target_revision, |asked| asked == **revision));
    found.copied().with_context(|| {
        format!("there is no such earlier revision; those stored are: {}", printable(&history.join(", ")))
    })
}

fn table(rollout: &Rollout) -> String {
    let row = |[revision, time, state, version]: [&str; 4]| format!("{revision:<14}{time:<22}{state:<21}{version}\n");
    let mut text = row(["REVISION", "ROLLED OUT", "STATE", "VERSION"]);
    for past in &rollout.history {
        let state = if Some(&past.revision) == rollout.current_revision.as_ref() { "Current" } else { "Earlier" };
        let version = printable(past.version.as_deref().unwrap_or("-"));
        text += &row([&printable(&past.revision), &past.time.0.to_string(), state, &version]);
        for (label, lines) in [("image", &past.images), ("change", &past.changes)] {
            for line in lines {
                let _ = writeln!(text, "  {label:<8}{}", printable(line));
            }
        }
    }
    if Some(&rollout.target_revision) != rollout.current_revision.as_ref() {
        text += &row([&printable(&rollout.target_revision), "-", &format!("{:?}", rollout.state), "-"]);
    }
    for line in &rollout.failed_log {
        let _ = writeln!(text, "  {:<8}{}", "log", printable(line));
    }
    text
}
