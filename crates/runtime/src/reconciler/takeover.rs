//! Warning of the Helm releases that adopted objects came from, for as long as Helm remembers them.

use csikeeper_core::Object;
use csikeeper_core::object::keys::OBJECTS;
use csikeeper_core::state::Release;

use super::Pass;
use crate::cluster::client::{Error, Kind};
use crate::cluster::events::Event;
use crate::cluster::watch::Source;
use crate::cluster::watch::views::Foreign;

impl Pass<'_> {
    /// Records the release of an object that we manage, since applying it removes Helm's annotations.
    pub(super) fn note_release(&mut self, wanted: &Object, live: &Object) {
        if let Some(release) = Release::of(live).filter(|_| Release::of(wanted).is_none())
            && self.state.releases.insert(release.clone())
        {
            let warning = release.warning();
            self.events.push(Event::of(OBJECTS, "AdoptedFromHelm", warning.message().to_owned()));
        }
    }

    pub(super) async fn warn_of_releases(&mut self) -> Result<(), Error> {
        for release in self.state.releases.clone() {
            let secrets = Source::within(Kind::new("v1", "Secret", "secrets", true), Some(&release.namespace));
            // Only metadata is received: a release's Secret holds the chart's values.
            match self.reads.all::<Foreign>(&Source { labels: Some(release.selector().into()), ..secrets }).await {
                Ok(records) if records.is_empty() => drop(self.state.releases.remove(&release)),
                Ok(_) | Err(Error::Refused(_)) => self.findings.notes.push(release.warning()),
                Err(error) => return Err(error),
            }
        }
        self.memory.store.save(&self.state).await
    }
}
