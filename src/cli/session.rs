//! The flags that every command takes, and the connection that they lead to.

use std::path::PathBuf;
use std::time::Duration;

use super::Result;
use super::installation::Installation;
use crate::cluster::{ClientKind, Cluster, Credentials};
use crate::facts::Reader;
use crate::model::{User, names, units};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Globals {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_parser = names::namespace)]
    pub namespace: Option<String>,
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true)]
    context: Option<String>,
    /// How long to wait for each answer from the API server
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = units::duration)]
    request_timeout: Duration,
    /// The namespace that Holdfast runs in. Needed only if you may not read webhook configurations
    #[arg(long, global = true, value_name = "NAMESPACE", default_value = "holdfast", value_parser = names::namespace)]
    pub holdfast_namespace: String,
    /// A cluster that takes the place of the kubeconfig's.
    #[arg(skip)]
    pub cluster: Option<Cluster>,
}

pub struct Session {
    pub reader: Reader,
    pub namespace: String,
    pub user: User,
}

impl Globals {
    pub fn credentials(&self) -> Credentials {
        Credentials { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }

    pub async fn connect(&self) -> Result<Session> {
        let connect = || Cluster::connect(&self.credentials(), ClientKind::Command, self.request_timeout);
        let cluster = self.cluster.clone().map_or_else(connect, Ok)?;
        let user = cluster.whoami().await?;
        let namespace = self.namespace.clone().unwrap_or_else(|| cluster.default_namespace().to_owned());
        Ok(Session { reader: Reader::new(cluster).viewing(&namespace), namespace, user })
    }

    /// Connects, and finds the installed config, whose known kinds the session then reads too.
    pub async fn connect_to_installation(&self) -> Result<(Session, Installation)> {
        let session = self.connect().await?;
        let installation = Installation::find(&session.reader.cluster, self).await?;
        Ok((Session { reader: session.reader.knowing(&installation.config), ..session }, installation))
    }
}
