//! TLS on both sides of a connection that carries a key.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use partywall_core::{BoxError, lock::lock};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// The one protocol whose requests are read.
const HTTP_1: &[u8] = b"http/1.1";
/// A child with a key for a whole domain could otherwise ask for certificates without end.
const MAX_CERTIFICATES: usize = 256;

/// An authority that exists only in this process's memory, and the roots that the server trusts.
pub(crate) struct Tls {
    authority: CertifiedIssuer<'static, KeyPair>,
    acceptors: Mutex<HashMap<String, TlsAcceptor>>,
    pub(crate) connector: TlsConnector,
    /// The authority and the roots, in PEM: all that a child is to trust.
    pub(crate) bundle: String,
}

impl Tls {
    /// Reads the roots from disk, from `SSL_CERT_FILE` if that is set.
    pub(crate) fn load() -> Result<Self, BoxError> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "partywall's authority for lent keys");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;

        let found = rustls_native_certs::load_native_certs();
        for error in found.errors {
            tracing::warn!(%error, "some root certificates could not be read");
        }
        let certificates = [authority.der()].into_iter().chain(&found.certs);
        let pem = certificates.map(|der| pem::Pem::new("CERTIFICATE", der.to_vec()));
        let bundle = pem::encode_many(&Vec::from_iter(pem));
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs);
        let mut client = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        client.alpn_protocols = vec![HTTP_1.into()];
        Ok(Self {
            authority,
            acceptors: Mutex::default(),
            connector: Arc::new(client).into(),
            bundle,
        })
    }

    /// What answers a child as the host with this name or address.
    pub(crate) fn acceptor(&self, name: &str) -> Result<TlsAcceptor, BoxError> {
        if let Some(acceptor) = lock(&self.acceptors).get(name) {
            return Ok(acceptor.clone());
        }
        let (mut params, key) = (CertificateParams::new([name.to_owned()])?, KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, "partywall");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let chain = vec![params.signed_by(&key, &self.authority)?.into()];
        let mut server = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        server.alpn_protocols = vec![HTTP_1.into()];
        let mut acceptors = lock(&self.acceptors);
        if acceptors.len() >= MAX_CERTIFICATES {
            acceptors.clear();
        }
        Ok(acceptors.entry(name.to_owned()).or_insert(Arc::new(server).into()).clone())
    }
}
