//! The certificate authority of one relay. Its keys never leave this process.

use std::sync::Arc;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

pub struct Authority {
    /// The authority's own certificate, as PEM.
    pub certificate: String,
    /// Accepts a connection in the name of any of the registries.
    pub acceptor: TlsAcceptor,
}

impl Authority {
    pub fn new(hosts: Vec<String>) -> Result<Self> {
        let mut root = CertificateParams::default();
        root.distinguished_name.push(DnType::CommonName, "stakeout relay authority");
        root.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        root.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let root = CertifiedIssuer::self_signed(root, KeyPair::generate()?)?;

        let (mut server, key) = (CertificateParams::new(hosts)?, KeyPair::generate()?);
        server.distinguished_name.push(DnType::CommonName, "stakeout relay");
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // OpenSSL's strict mode, which is Python's default from 3.13, needs this extension.
        server.use_authority_key_identifier_extension = true;
        let chain = vec![server.signed_by(&key, &root)?.der().clone()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key.into())?;
        Ok(Self { certificate: root.pem(), acceptor: Arc::new(config).into() })
    }
}
