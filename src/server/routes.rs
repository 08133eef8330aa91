//! The webhook's HTTP routes.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use tokio::time::Instant;

use super::body::{BodyReader, Rejection};
use crate::admission::{Admission, Arrival, Malformed, Review};
use crate::model::Mode;
use crate::report::Report;

const JSON: &str = "application/json";
const DEFAULT_TIMEOUT_SECONDS: u64 = 10;

struct Webhook {
    admission: Arc<Admission>,
    report: Arc<Report>,
    bodies: BodyReader,
}

#[derive(Clone, Copy)]
enum Endpoint {
    Labels,
    Requests,
    Claims,
    Namespaces,
    Templates,
    Secrets,
    Velero,
    Mutate,
    /// A validating review, with the mode that its path implies.
    Validate(Option<Mode>),
}

/// The webhook's routes. The API server knows a namespace's label even when Holdfast cannot read it, and says which by
/// the path that it calls.
pub fn router(admission: Arc<Admission>, report: Arc<Report>) -> Router {
    let lenient = admission.global_mode().min(Mode::Warn);
    let route = |endpoint: Endpoint| {
        post(move |State(webhook): State<Arc<Webhook>>, request: Request| webhook.handle(endpoint, request))
    };
    Router::new()
        .route("/mutate", route(Endpoint::Mutate))
        .route("/mutate/claims", route(Endpoint::Claims))
        .route("/mutate/namespaces", route(Endpoint::Namespaces))
        .route("/mutate/requests", route(Endpoint::Requests))
        .route("/mutate/templates", route(Endpoint::Templates))
        .route("/validate", route(Endpoint::Validate(None)))
        .route("/validate/labels", route(Endpoint::Labels))
        .route("/validate/secrets", route(Endpoint::Secrets))
        .route("/validate/velero", route(Endpoint::Velero))
        .route("/validate/enforced", route(Endpoint::Validate(Some(Mode::Enforce))))
        .route("/validate/lenient", route(Endpoint::Validate(Some(lenient))))
        .with_state(Arc::new(Webhook { admission, report, bodies: BodyReader::default() }))
}

impl Webhook {
    async fn handle(self: Arc<Self>, endpoint: Endpoint, request: Request) -> Response {
        match self.review(endpoint, request).await {
            Ok(json) => ([(CONTENT_TYPE, HeaderValue::from_static(JSON))], json).into_response(),
            Err(rejection) => {
                // The message may quote the body, so only its sender gets that.
                tracing::warn!(reason = rejection.reason, "turned a request away");
                self.report.metrics.count_bad_request(rejection.reason);
                (rejection.status, [(CONNECTION, "close")], rejection.message + "\n").into_response()
            }
        }
    }

    async fn review(&self, endpoint: Endpoint, request: Request) -> Result<Vec<u8>, Rejection> {
        let (at, caller) = (Instant::now(), request.extensions().get().copied());
        let media_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
        if !media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(JSON)) {
            return Err(Rejection::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "media-type",
                "Content-Type must be application/json",
            ));
        }
        let mut parameters = request.uri().query().unwrap_or_default().split('&');
        let seconds =
            parameters.find_map(|parameter| parameter.strip_prefix("timeout=")?.strip_suffix('s')?.parse().ok());
        let timeout = Duration::from_secs(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).clamp(1, 30));

        let (body, _share) = self.bodies.read(request.into_body(), at).await?;
        let (admission, arrival) = (&self.admission, Arrival { at, caller, timeout, presumed_mode: None });
        // The body is freed before the review waits for anything.
        let parse = |body: Vec<u8>| Review::parse(&body, admission.known_kinds());
        let respond = async {
            Ok(match endpoint {
                Endpoint::Claims => Box::pin(admission.mutate_claim(&body, arrival)).await?,
                Endpoint::Namespaces => Box::pin(admission.stamp_namespace(&body, arrival)).await?,
                Endpoint::Secrets => Box::pin(admission.note_secret(&body, arrival)).await?,
                Endpoint::Velero => Box::pin(admission.check_backup_restore(&body, arrival)).await?,
                Endpoint::Templates => admission.advise_on_templates(&body)?,
                Endpoint::Labels => admission.check_labels(&body)?,
                Endpoint::Requests => admission.stamp_request(&body)?,
                Endpoint::Mutate => Box::pin(admission.mutate(parse(body)?, arrival)).await,
                Endpoint::Validate(presumed_mode) => {
                    admission.validate(parse(body)?, Arrival { presumed_mode, ..arrival }).await
                }
            })
        };
        let malformed = |error: Malformed| Rejection::new(StatusCode::BAD_REQUEST, "malformed", error);
        Ok(respond.await.map_err(malformed)?.to_json())
    }
}
