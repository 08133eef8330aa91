//! The TLS settings in force. Changing them affects new connections only, so it drops no request.

use std::sync::Arc;

use parking_lot::RwLock;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

pub struct Tls {
    identity: Arc<Identity>,
    config: RwLock<Arc<ServerConfig>>,
}

/// The served chain: the leaf, then its issuers if it has them.
#[derive(Debug, Default)]
struct Identity(RwLock<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

impl Tls {
    pub fn new() -> Result<Self, rustls::Error> {
        let identity = Arc::default();
        Ok(Self { config: RwLock::new(configure(&identity, WebPkiClientVerifier::no_client_auth())?), identity })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.config.read().clone().into()
    }

    /// Fails, and changes nothing, if the key is not the leaf's.
    pub fn set_identity(
        &self,
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<(), rustls::Error> {
        let certified = CertifiedKey::from_der(chain, key, &provider())?;
        *self.identity.0.write() = Some(Arc::new(certified));
        Ok(())
    }

    pub fn has_identity(&self) -> bool {
        self.identity.0.read().is_some()
    }

    pub fn require_clients_of(&self, authorities: Vec<CertificateDer<'static>>) -> Result<(), rustls::Error> {
        let mut roots = RootCertStore::empty();
        authorities.into_iter().try_for_each(|authority| roots.add(authority))?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build();
        let verifier = verifier.map_err(|error| rustls::Error::General(error.to_string()))?;
        *self.config.write() = configure(&self.identity, verifier)?;
        Ok(())
    }

    /// When the leaf expires, and its issuer if the chain holds that, in Unix seconds.
    pub fn expiries(&self) -> Vec<(&'static str, i64)> {
        let chain = self.identity.0.read().as_ref().map(|identity| identity.cert.clone()).unwrap_or_default();
        let named = ["leaf", "ca"].into_iter().zip(chain);
        named.filter_map(|(name, certificate)| Some((name, validity(&certificate)?.1))).collect()
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with a C compiler alone")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn configure(
    identity: &Arc<Identity>,
    clients: Arc<dyn ClientCertVerifier>,
) -> Result<Arc<ServerConfig>, rustls::Error> {
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let mut config = builder.with_client_cert_verifier(clients).with_cert_resolver(identity.clone());
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

/// When a certificate becomes valid and when it expires, in Unix seconds.
pub fn validity(certificate: &[u8]) -> Option<(i64, i64)> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some((parsed.validity().not_before.timestamp(), parsed.validity().not_after.timestamp()))
}
