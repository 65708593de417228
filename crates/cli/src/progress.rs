//! A line on the terminal that shows what a long command is reading.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A command that takes less than this shows nothing.
const PATIENCE: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(200);
const CLEAR_LINE: &str = "\r\x1b[K";

/// How many requests have been sent, and the resource of the last list among them.
static SENT: Mutex<(u64, String)> = Mutex::new((0, String::new()));

pub(crate) fn count(uri: &http::Uri) {
    let mut sent = SENT.lock().unwrap_or_else(PoisonError::into_inner);
    sent.0 += 1;
    if uri.query().is_some_and(|query| query.contains("limit=")) {
        uri.path().rsplit('/').next().unwrap_or_default().clone_into(&mut sent.1);
    }
}

/// Runs `work`, which must print nothing, and meanwhile shows the line if standard error is a terminal.
pub(crate) async fn shown<T>(work: impl Future<Output = T>) -> T {
    let (began, mut work) = (Instant::now(), Box::pin(work));
    if !stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        return work.await;
    }
    let mut delay = PATIENCE;
    loop {
        if let Ok(result) = tokio::time::timeout(delay, &mut work).await {
            let _ = write!(stderr(), "{}", if delay == PATIENCE { "" } else { CLEAR_LINE });
            return result;
        }
        let (requests, resource) = SENT.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let what = if resource.is_empty() { "the cluster" } else { &resource };
        let _ = write!(stderr(), "{CLEAR_LINE}Reading {what}: {requests} requests in {} s", began.elapsed().as_secs());
        delay = REFRESH;
    }
}
