//! `/mutate/namespaces`: stamps a namespace that a deployer makes again with the UID of the earlier one, and takes off a
//! stamp that anyone else sends. It never refuses.

use serde::Deserialize;

use super::envelope::{Envelope, Malformed, check_names};
use super::mutate::{remove, set_first};
use super::reviewed::NewMetadata;
use super::{Admission, Arrival, Response};
use crate::model::{Application, Entry, Meta, User, keys, names};
use crate::policy::restore::Stamp;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReviewedNamespace {
    metadata: NewMetadata,
}

impl Admission {
    pub async fn stamp_namespace(&self, body: &[u8], arrival: Arrival) -> Result<Response, Malformed> {
        let Envelope { uid, object, old_object, user_info, .. } = Envelope::<ReviewedNamespace>::open(body)?;
        let ReviewedNamespace { metadata } = object.unwrap_or_default();
        check_names([&metadata.name])?;
        let (has_annotations, namespace) = (metadata.has_annotations(), metadata.into_meta(""));
        let sent = namespace.annotation(keys::EARLIER_NAMESPACES);
        let stamp = match old_object {
            // Anyone who may update the namespace may take its stamp off.
            Some(_) if sent.is_none() => None,
            Some(old) => old.metadata.into_meta("").annotations.remove(keys::EARLIER_NAMESPACES),
            None => self.stamp_for(&namespace, &user_info.into(), arrival).await,
        };
        let patch = match stamp {
            stamp if stamp.as_deref() == sent => Vec::new(),
            Some(stamp) => set_first(keys::EARLIER_NAMESPACES, &stamp, has_annotations),
            None => vec![remove(keys::EARLIER_NAMESPACES)],
        };
        Ok(Response::patch(uid, &patch))
    }

    async fn stamp_for(&self, namespace: &Meta, user: &User, arrival: Arrival) -> Option<String> {
        let is_declared =
            self.server.config.is_deployer(user, namespace) && Application::of(namespace).source().is_some();
        let name = names::namespace(&namespace.name).ok().filter(|_| is_declared)?;
        let reader = self.server.reader.with(self.server.reader.cluster.until(arrival.answer_by()));
        let (version, mut stamp) = (reader.volumes.newest_version(), Stamp::default());
        let listed = reader.for_each_kept(&name, &version, |Entry { record, .. }| stamp.see(namespace, &record)).await;
        listed.inspect_err(|error| tracing::warn!("{error}")).ok()?;
        stamp.text()
    }
}
