//! `/mutate/templates`: tells someone who changes a StatefulSet's claim template what does work. It is a mutating
//! webhook because those run before Kubernetes refuses the update. It reads nothing, and changes nothing.

use serde::Deserialize;

use super::claims::ReviewedClaim;
use super::envelope::{Envelope, Malformed, check_names};
use super::reviewed::{Bounded, Metadata};
use super::{Admission, Response};
use crate::model::Kind;
use crate::model::claim::ClaimSpec;
use crate::model::text::FEW;
use crate::policy::{resize, wording};

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReviewedSet {
    metadata: Metadata,
    spec: SetSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetSpec {
    volume_claim_templates: Bounded<ReviewedClaim>,
}

impl ReviewedSet {
    fn templates(self) -> Vec<(String, ClaimSpec)> {
        self.spec.volume_claim_templates.0.into_iter().map(|it| (it.metadata.name, it.spec.into())).collect()
    }
}

impl Admission {
    pub fn advise_on_templates(&self, body: &[u8]) -> Result<Response, Malformed> {
        let Envelope { uid, namespace, object, old_object, .. } = Envelope::<ReviewedSet>::open(body)?;
        let mut response = Response::allow(uid);
        if let Some((new, old)) = object.zip(old_object) {
            check_names([&old.metadata.name])?;
            let set = Kind::StatefulSet.named(&namespace, &old.metadata.name);
            let lines = resize::warnings(&set, &old.templates(), &new.templates());
            response.warnings = lines.iter().take(1 + FEW).map(|line| wording::warning(line)).collect();
        }
        Ok(response)
    }
}
