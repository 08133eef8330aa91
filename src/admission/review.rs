//! One AdmissionReview, reduced to what Holdfast acts on.

use serde::de::IgnoredAny;

use super::envelope::{Envelope, Malformed};
use super::intent::{self, Edit};
use super::reviewed::{MetadataOnly, Reviewed};
use crate::model::Kind;
use crate::policy::Request;

pub struct Review {
    pub uid: String,
    pub(super) operation: &'static str,
    pub(super) dry_run: bool,
    /// None for a resource or operation that no rule is about.
    pub(super) request: Option<Request>,
    pub(super) edit: Edit,
}

impl Review {
    /// Parses a request's body. That takes one pass over the text, for all but the rarest reviews.
    pub fn parse(body: &[u8], known: &[Kind]) -> Result<Self, Malformed> {
        let error = match Envelope::<Reviewed>::open(body) {
            Ok(envelope) => return Self::of(envelope, known),
            Err(error) => error,
        };
        // Any other resource may have any shape, and so may all but the metadata of a known kind.
        let mut envelope = Envelope::<IgnoredAny>::open(body)?;
        match envelope.kind(known) {
            None => Ok(Self::without_request(&mut envelope)),
            Some(Kind::Custom(_) | Kind::Disk(_) | Kind::Definition) => {
                Self::of(Envelope::<MetadataOnly>::open(body)?, known)
            }
            Some(_) => Err(error),
        }
    }

    fn of(mut envelope: Envelope<impl Into<Reviewed>>, known: &[Kind]) -> Result<Self, Malformed> {
        let mut review = Self::without_request(&mut envelope);
        if let Some(kind) = envelope.kind(known) {
            review.request = intent::of(envelope, kind, &mut review.edit)?;
        }
        Ok(review)
    }

    /// The span that this review's diagnostics are logged in. It holds names only, never an object's body.
    pub fn span(&self) -> tracing::Span {
        let subject = self.request.as_ref().map(|request| &request.subject);
        tracing::error_span!(
            "review",
            uid = self.uid,
            operation = self.operation,
            resource = subject.map(|subject| subject.kind.api().plural),
            namespace = subject.map(|subject| subject.namespace.as_str()),
            object = subject.map(|subject| subject.name.as_str()),
        )
    }

    fn without_request<T>(envelope: &mut Envelope<T>) -> Self {
        let operation = ["CREATE", "UPDATE", "DELETE"].into_iter().find(|known| *known == envelope.operation);
        Self {
            uid: std::mem::take(&mut envelope.uid),
            operation: operation.unwrap_or_default(),
            dry_run: envelope.dry_run.unwrap_or(false),
            request: None,
            edit: Edit::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use holdfast_support::manifests::with;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::keys;

    /// What the rules are asked about, or `nothing`. The new object is the old one with `patch`.
    fn intent(request: &str, old: Value, patch: Value, options: Value) -> String {
        let [operation, group, resource, subresource] = request.split('/').collect::<Vec<_>>()[..] else { panic!() };
        let old = with(json!({"metadata": {"name": "x", "uid": "1"}}), old);
        let request = json!({
            "uid": "review", "namespace": "shop", "operation": operation, "subResource": subresource, "options": options,
            "resource": {"group": group, "resource": resource}, "object": with(old.clone(), patch), "oldObject": old,
        });
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let review = Review::parse(review.to_string().as_bytes(), &[]).unwrap();
        review.request.map_or("nothing".into(), |request| format!("{:?}", request.change))
    }

    #[test]
    fn works_out_what_a_request_would_do() {
        let none = || json!({});
        let naming = |claim: &str| json!({"persistentVolumeClaim": {"claimName": claim}});
        let policy = |policy: &str| json!({"spec": {"persistentVolumeReclaimPolicy": policy}});
        let record = |text: Value| json!({"metadata": {"annotations": {keys::TRASH_RECORD: text}}});
        let kept = || with(policy("Retain"), record(json!("a")));
        let finalizers = |names: &[&str]| json!({"metadata": {"finalizers": names}});
        let (volume, forced) = ("UPDATE//persistentvolumes/", || json!({"gracePeriodSeconds": 0}));
        for (request, old, patch, options, expected) in [
            (
                "CREATE//pods/",
                json!({"spec": {"volumes": [naming("b"), {}, naming("a"), naming("b")]}}),
                none(),
                none(),
                r#"["a", "b"]"#,
            ),
            ("DELETE//pods/", none(), none(), none(), "nothing"),
            ("DELETE//pods/", none(), none(), forced(), "ForceDelete"),
            ("DELETE//pods/", json!({"metadata": {"deletionGracePeriodSeconds": 0}}), none(), forced(), "nothing"),
            ("DELETE//persistentvolumeclaims/", none(), none(), forced(), "Delete { orphan: None }"),
            ("DELETE/apps/statefulsets/", none(), none(), json!({"propagationPolicy": "Orphan"}), "orphan: Some(true)"),
            ("DELETE/apps/statefulsets/", none(), none(), json!({"orphanDependents": false}), "orphan: Some(false)"),
            ("DELETE//configmaps/", none(), none(), none(), "nothing"),
            ("UPDATE/apps/statefulsets/scale", none(), none(), none(), "replicas: 0, start: None, when_scaled: None"),
            (
                "UPDATE/apps/statefulsets/",
                none(),
                json!({"spec": {"replicas": 2}}),
                none(),
                "2, start: Some(0), when_scaled: Some(Retain)",
            ),
            (
                "UPDATE//persistentvolumeclaims/status",
                finalizers(&[keys::CLAIM_PROTECTION]),
                finalizers(&[]),
                none(),
                "strips_finalizer: true",
            ),
            (
                "UPDATE//persistentvolumeclaims/",
                finalizers(&["other"]),
                finalizers(&[]),
                none(),
                "strips_finalizer: false",
            ),
            (volume, kept(), policy("Delete"), none(), "Some(Destroy)"),
            (volume, kept(), json!({"metadata": {"labels": {"a": "b"}}}), none(), "Some(Unchanged)"),
            (volume, kept(), record(json!("b")), none(), "reclaim: None"),
            (volume, kept(), finalizers(&["provisioner"]), none(), "reclaim: None"),
            (volume, policy("Retain"), policy("Delete"), none(), "reclaim: None"),
        ] {
            let found = intent(request, old, patch.clone(), options);
            assert!(found.contains(expected), "{request} {patch}: {found}");
        }
    }
}
