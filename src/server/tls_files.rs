//! Certificates that come from files: cert-manager's, or your own.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, anyhow};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{Options, Tls};

/// The kubelet swaps a mounted Secret through a symbolic link, which file events miss; so they are re-read.
const POLL: Duration = Duration::from_secs(2);

pub struct TlsFiles {
    tls: Arc<Tls>,
    /// The chain and its key.
    identity: Option<(PathBuf, PathBuf)>,
    client_ca: Option<PathBuf>,
}

fn unusable(file: &Path, problem: impl Display) -> Error {
    anyhow!("cannot use {}: {problem}", file.display())
}

fn read(file: &Path) -> Result<Vec<u8>, Error> {
    let bytes = std::fs::read(file).map_err(|error| unusable(file, error))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found = CertificateDer::pem_slice_iter(&read(file)?).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| unusable(file, "it holds no PEM certificate"))
}

impl TlsFiles {
    pub fn load(tls: Arc<Tls>, options: &Options) -> Result<Self, Error> {
        let identity = options.tls_cert.clone().zip(options.tls_key.clone());
        let files = Self { tls, identity, client_ca: options.client_ca.clone() };
        files.apply()?;
        Ok(files)
    }

    /// A bad or half-written file leaves the settings as they were.
    pub async fn reload_for_ever(self) {
        if self.identity.is_none() && self.client_ca.is_none() {
            return;
        }
        // Starts empty, so that a change between `load` and here is not missed.
        let mut last = None;
        loop {
            tokio::time::sleep(POLL).await;
            let files = self.identity.iter().flat_map(|(chain, key)| [chain, key]).chain(&self.client_ca);
            let contents: Vec<_> = files.map(|file| read(file).ok()).collect();
            if last.as_ref() != Some(&contents) {
                match self.apply() {
                    Ok(()) if last.is_some() => tracing::info!("reloaded the certificate files"),
                    Ok(()) => {}
                    Err(error) => tracing::warn!("{error}; keeping the certificate in use"),
                }
                last = Some(contents);
            }
        }
    }

    fn apply(&self) -> Result<(), Error> {
        if let Some((chain_file, key_file)) = &self.identity {
            let chain = certificates(chain_file)?;
            let key = PrivateKeyDer::from_pem_slice(&read(key_file)?);
            let key = key.map_err(|_| unusable(key_file, "it holds no unencrypted PEM private key"))?;
            let mismatch = |error| unusable(key_file, format!("it does not suit {}: {error}", chain_file.display()));
            self.tls.set_identity(chain, key).map_err(mismatch)?;
        }
        if let Some(file) = &self.client_ca {
            self.tls.require_clients_of(certificates(file)?).map_err(|error| unusable(file, error))?;
        }
        Ok(())
    }
}
