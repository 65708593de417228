//! From one HTTP request to its answer.

use std::time::{Duration, Instant};

use csikeeper_core::webhook::{PATH, Review, Verdict};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::READ_TIMEOUT;
use super::metrics::{Decision, Metrics};
use crate::cluster::client::{Api, Kind};

/// A review holds the old and the new object, and the API server takes 3 MiB for each.
const MAX_BODY_BYTES: usize = 7 << 20;
/// Only `MAX_LARGE` bodies above this size are held at once, which bounds memory and never delays an ordinary review.
const LARGE_BYTES: u64 = 64 << 10;
pub(super) const MAX_LARGE: usize = 4;
/// Shorter than the API server's wait for the webhook, or `failurePolicy: Ignore` would admit the object instead.
const LIST_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Handler {
    pub(super) api: Api,
    pub(super) large: Semaphore,
    pub(super) metrics: Metrics,
}

type Refusal = (StatusCode, String);

impl Handler {
    pub(super) async fn answer(&self, request: Request<Incoming>) -> Response<String> {
        let (status, text) = match (request.uri().path(), request.method()) {
            ("/healthz" | "/readyz", _) => (StatusCode::OK, "ok".into()),
            ("/metrics", _) => return self.metrics.page().into_response(),
            (PATH, &Method::POST) => match self.review(request.into_body()).await {
                Ok(answer) => {
                    let mut response = Response::new(answer);
                    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
                    return response;
                }
                Err((status, text)) => {
                    self.metrics.bad_request();
                    tracing::debug!("refused a request: {text}");
                    (status, text)
                }
            },
            (PATH, _) => (StatusCode::METHOD_NOT_ALLOWED, "reviews are sent with POST".into()),
            _ => (StatusCode::NOT_FOUND, format!("reviews go to {PATH}")),
        };
        let mut response = Response::new(text + "\n");
        *response.status_mut() = status;
        response
    }

    async fn review(&self, body: Incoming) -> Result<String, Refusal> {
        let start = Instant::now();
        let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("a review has at most {MAX_BODY_BYTES} bytes"));
        let size = body.size_hint();
        if size.lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        let read = async {
            let turn =
                if size.upper().is_none_or(|size| size > LARGE_BYTES) { self.large.acquire().await.ok() } else { None };
            (turn, Limited::new(body, MAX_BODY_BYTES).collect().await)
        };
        let stalled = |_| (StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {READ_TIMEOUT:?}"));
        let (_turn, body) = timeout(READ_TIMEOUT, read).await.map_err(stalled)?;
        let body = body.map_err(|error| {
            if error.is::<LengthLimitError>() { too_large() } else { (StatusCode::BAD_REQUEST, error.to_string()) }
        })?;
        let review = Review::parse(&body.to_bytes()).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;

        let (verdict, failed) = match review.judge() {
            Verdict::NeedsClasses { api_version, plural } => {
                let classes = self.classes(&api_version, plural).await;
                (review.judge_default(classes.as_deref().map_err(String::as_str)), classes.is_err())
            }
            verdict => (verdict, false),
        };
        let decision = match verdict {
            Verdict::Allowed => Decision::Allowed,
            _ if failed => Decision::Failed,
            _ => Decision::Refused,
        };
        self.metrics.review(review.kind(), decision, start.elapsed());
        tracing::debug!("{}: {verdict:?}", review.subject());
        Ok(review.answer(&verdict))
    }

    /// Lists the snapshot classes, uncached. Few reviews need them, and a cache could miss a class that was just made.
    async fn classes(&self, api_version: &str, plural: &str) -> Result<Vec<Value>, String> {
        let kind = Kind::new(api_version, "Class", plural, false);
        let listed =
            timeout(LIST_TIMEOUT, self.api.list(&kind)).await.map_err(|_| format!("listing {plural} timed out"))?;
        Ok(listed.map_err(|error| error.to_string())?.into_iter().map(Value::from).collect())
    }
}
