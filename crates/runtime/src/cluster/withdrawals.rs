//! The writes that take something away, across all resources. Two resources must not each count on what the other is
//! deleting, and a write that hangs in a webhook must delay only those who do count on its object.

use std::sync::Arc;

use csikeeper_core::ObjectId;
use tokio::sync::{Mutex, OwnedMutexGuard, watch};

/// The writes that the guard has cleared. Each one's channel is closed once it has been answered.
type UnderWay = Vec<(ObjectId, watch::Receiver<()>)>;

#[derive(Default)]
pub(crate) struct Withdrawals(Arc<Mutex<UnderWay>>);

/// The turn to judge such a write. There is one at a time, which also bounds the memory of the lists that it takes.
pub(crate) struct Judging(OwnedMutexGuard<UnderWay>);

/// Marks a write as under way, until it is dropped.
pub(crate) struct Sending {
    _until_answered: watch::Sender<()>,
}

impl Withdrawals {
    pub(crate) async fn judge(&self) -> Judging {
        let mut under_way = self.0.clone().lock_owned().await;
        under_way.retain(|(_, channel)| channel.has_changed().is_ok());
        Judging(under_way)
    }
}

impl Judging {
    /// The objects of the writes that were under way when the turn began. What is read of them may be about to change.
    pub(crate) fn under_way(&self) -> impl Iterator<Item = &ObjectId> {
        self.0.iter().map(|(id, _)| id)
    }

    /// Ends the turn, and waits until the writes to this object have been answered.
    pub(crate) async fn wait_for(self, id: &ObjectId) {
        let awaited: Vec<_> = self.0.iter().filter(|(other, _)| other == id).cloned().collect();
        drop(self);
        for (_, mut channel) in awaited {
            let _closed = channel.changed().await;
        }
    }

    /// Ends the turn with a write to this object.
    pub(crate) fn send(mut self, id: ObjectId) -> Sending {
        let (sender, receiver) = watch::channel(());
        self.0.push((id, receiver));
        Sending { _until_answered: sender }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_write_under_way_is_shown_to_later_turns_and_holds_up_only_who_waits_for_it() {
        let (withdrawals, id) = (Withdrawals::default(), ObjectId::new("apps", "Deployment", Some("ns"), "a"));
        let first = withdrawals.judge().await;
        assert!(withdrawals.judge().now_or_never().is_none());
        let sending = first.send(id.clone());

        let second = withdrawals.judge().now_or_never().unwrap();
        assert!(second.under_way().eq([&id]));
        let mut waiting = pin!(second.wait_for(&id));
        assert!(waiting.as_mut().now_or_never().is_none());

        let third = withdrawals.judge().now_or_never().unwrap();
        drop(sending);
        assert!(waiting.now_or_never().is_some());
        assert!(third.under_way().eq([&id]), "what this turn has read may be from before the write");
        drop(third);
        assert_eq!(withdrawals.judge().await.under_way().count(), 0);
    }
}
