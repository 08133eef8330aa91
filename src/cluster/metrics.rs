//! Counts of what is asked of the API server.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use super::Problem;
use crate::model::Kind;

type Label = (&'static str, &'static str);

#[derive(Clone, Default)]
pub struct ApiMetrics {
    pub requests: Family<[Label; 2], Counter>,
    pub errors: Family<[Label; 3], Counter>,
}

impl ApiMetrics {
    pub(super) fn count_request(&self, verb: &'static str, resource: &'static str) {
        self.requests.get_or_create(&[("verb", verb), ("resource", resource)]).inc();
    }

    /// A missing object or snapshot API, a lost race and an expired version are answers, not errors.
    pub(super) fn count_error(&self, verb: &'static str, kind: Kind, problem: &Problem) {
        let is_answer = matches!(problem, Problem::NotFound)
            || matches!((kind, problem.code()), (_, Some(409 | 410)) | (Kind::Snapshot, Some(404)));
        if !is_answer {
            let labels = [("verb", verb), ("resource", kind.api().plural), ("reason", problem.reason())];
            self.errors.get_or_create(&labels).inc();
        }
    }
}
