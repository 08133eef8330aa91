//! The self-made certificate authority, and the Secret that holds it.
//!
//! The Secret outlives releases: `ca.crt` is one PEM certificate, and `ca.key` its PKCS #8 key.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use time::OffsetDateTime;

use super::tls::validity;
use crate::model::meta::StringMap;

/// Certificates start this many seconds early, for API servers whose clocks run behind.
const BACKDATE: i64 = 3600;

/// Times are Unix seconds.
pub struct Authority {
    pub certificate: CertificateDer<'static>,
    pub made_at: i64,
    pub expires_at: i64,
    issuer: Issuer<'static, KeyPair>,
}

fn params(name: &str, hosts: &[String], from: i64, until: i64) -> Result<CertificateParams, rcgen::Error> {
    let time = |seconds: i64| OffsetDateTime::from_unix_timestamp(seconds).map_err(|_| rcgen::Error::Time);
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (time(from - BACKDATE)?, time(until)?);
    Ok(params)
}

impl Authority {
    /// The Secret's data for a new authority.
    pub fn generate(now: i64, lifetime: i64) -> Result<StringMap, rcgen::Error> {
        let mut params = params(&format!("Holdfast CA {now}"), &[], now, now + lifetime)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        let files = [("ca.crt", params.self_signed(&key)?.pem()), ("ca.key", key.serialize_pem())];
        Ok(files.into_iter().map(|(name, pem)| (name.into(), BASE64_STANDARD.encode(pem))).collect())
    }

    /// Reads the CA from its Secret. None unless the data holds a certificate and that certificate's key.
    pub fn open(data: &StringMap) -> Option<Self> {
        let certificate = decode_bundle(data.get("ca.crt")?).into_iter().next()?;
        let key =
            KeyPair::from_pem(&String::from_utf8(BASE64_STANDARD.decode(data.get("ca.key")?).ok()?).ok()?).ok()?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&certificate).ok()?;
        if *parsed.public_key().subject_public_key.data != *key.public_key_raw() {
            return None;
        }
        let (from, expires_at) = validity(&certificate)?;
        let issuer = Issuer::from_ca_cert_der(&certificate, key).ok()?;
        Some(Self { certificate, made_at: from + BACKDATE, expires_at, issuer })
    }

    /// A serving chain, and a key that never leaves this process.
    pub fn issue(
        &self,
        hosts: &[String],
        now: i64,
        until: i64,
    ) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), rcgen::Error> {
        let mut params = params("holdfast", hosts, now, until)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        // Every handshake signs with it, on the thread that serves reviews, and P-384 takes milliseconds.
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let leaf = params.signed_by(&key, &self.issuer)?;
        Ok((vec![leaf.der().clone(), self.certificate.clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into())))
    }
}

/// The certificates in base64-encoded PEM, as a Secret and a `caBundle` hold them.
pub fn decode_bundle(bundle: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(&BASE64_STANDARD.decode(bundle).unwrap_or_default()).flatten().collect()
}

pub fn encode_bundle(certificates: &[CertificateDer]) -> String {
    let blocks: Vec<_> = certificates.iter().map(|der| pem::Pem::new("CERTIFICATE", der.to_vec())).collect();
    BASE64_STANDARD.encode(pem::encode_many(&blocks))
}
