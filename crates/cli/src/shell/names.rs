//! The names of the cluster's drivers, for completing a command line.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use clap::{ArgMatches, Command, FromArgMatches};
use csikeeper_core::model::kind::STORAGE_DRIVER;
use csikeeper_runtime::client::Query;

use crate::{NAME, cluster, kinds};

/// A shell waits for the answer, so a cluster that is slower than this offers nothing.
const PATIENCE: Duration = Duration::from_secs(3);

/// The names that could follow `words`. A failure gives none, since an error would land in the middle of the user's line.
pub(super) async fn after(root: &Command, words: &[String]) -> BTreeSet<String> {
    let Some((cluster, is_probe)) = asked_cluster(root, words) else { return BTreeSet::new() };
    tokio::time::timeout(PATIENCE, list(&cluster, is_probe)).await.ok().and_then(Result::ok).unwrap_or_default()
}

/// The flags that choose the cluster, and whether the command is `probe`, if the next word is a driver's name.
fn asked_cluster(root: &Command, words: &[String]) -> Option<(cluster::Args, bool)> {
    const NEXT: &str = "next.word";
    let line = [NAME].into_iter().chain(words.iter().map(String::as_str)).chain([NEXT]);
    let matches = root.clone().try_get_matches_from(line).ok()?;
    let innermost: &ArgMatches = std::iter::successors(Some(&matches), |it| Some(it.subcommand()?.1)).last()?;
    let is_next = |id| innermost.try_get_raw(id).ok().flatten().is_some_and(|mut values| values.any(|it| it == NEXT));
    let command = matches.subcommand_name().filter(|it| ["status", "rollout", "probe"].contains(it))?;
    ["name", "target"].into_iter().any(is_next).then_some(())?;
    Some((cluster::Args::from_arg_matches(&matches).ok()?, command == "probe"))
}

async fn list(cluster: &cluster::Args, is_probe: bool) -> Result<BTreeSet<String>> {
    let (api, mut names) = (cluster.connect()?, BTreeSet::new());
    let kinds = if is_probe { vec![STORAGE_DRIVER] } else { kinds::rolled_out(&kinds::all(&api).await?) };
    for kind in kinds {
        // A kind that is not installed, or may not be listed, has no names to offer.
        let _ = api.for_each(&kind, Query::default().lean(), |it| names.extend([it.name().to_owned()])).await;
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::Cli;

    #[test]
    fn the_cluster_is_asked_only_where_a_drivers_name_is_due() {
        let asks =
            |line: &str| asked_cluster(&Cli::command(), &line.split(' ').map(Into::into).collect::<Vec<_>>()).is_some();
        for line in ["status", "status --wait", "rollout undo", "--context a rollout history -o json", "probe"] {
            assert!(asks(line), "{line}");
        }
        for line in ["rollout", "status a", "status --context", "rollout undo a --to-revision", "import --name", "why"]
        {
            assert!(!asks(line), "{line}");
        }
    }
}
