//! Opens a session with the security that was asked for, and never with less.
//! A server is trusted by its very certificate. Dates in it are not judged, since a gateway's clock may be wrong.

use std::{os::unix::fs::DirBuilderExt, path::Path, sync::Arc, time::Duration};

use gapless_model::Timestamp;
use opcua::{
    client::{Client, ClientBuilder, IdentityToken, Session, SessionEventLoop, transport::TcpConnector},
    crypto::{CertificateStore, SecurityPolicy, X509Data},
    types::{ApplicationDescription, MessageSecurityMode, StatusCode},
};

use super::Settings;

pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// How long we ask the server to keep our session, and queue for it, while we are cut off.
pub(super) const ABSENCE_MAX: Duration = Duration::from_secs(600);
/// After this many tries to take up the session, the server is asked afresh how to connect.
const RESUMES_MAX: i32 = 300;
const APPLICATION: &str = "gapless-edge";
const APPLICATION_URI: &str = "urn:gapless:edge";
const CERTIFICATE_DAYS: u32 = 20 * 365;

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Security {
    None,
    Sign,
    #[default]
    SignAndEncrypt,
}

pub(super) async fn connect(
    settings: &Settings,
    certificates: &Path,
) -> Result<(Arc<Session>, SessionEventLoop<TcpConnector>), String> {
    let (folder, security) = (certificates.to_owned(), settings.security);
    // The library would try discovery again too, and hide why it failed.
    let clients = move || Ok::<_, String>((client(&folder, security, 0)?, client(&folder, security, RESUMES_MAX)?));
    let (scout, client) = tokio::task::spawn_blocking(clients).await.map_err(|e| e.to_string())??;
    let offered = tokio::time::timeout(PATIENCE, scout.get_server_endpoints_from_url(settings.url.clone())).await;
    let offered = offered.map_err(|_| "no answer")?.map_err(|error| format!("cannot connect: {error}"))?;
    let mode = match security {
        Security::None => MessageSecurityMode::None,
        Security::Sign => MessageSecurityMode::Sign,
        Security::SignAndEncrypt => MessageSecurityMode::SignAndEncrypt,
    };
    let usable = offered.into_iter().filter(|endpoint| {
        let policy = SecurityPolicy::from_uri(endpoint.security_policy_uri.as_ref());
        endpoint.security_mode == mode && policy != SecurityPolicy::Unknown && !policy.is_deprecated()
    });
    let mut endpoint = usable
        .max_by_key(|endpoint| endpoint.security_level)
        .ok_or("the server does not offer this `security`, which may be \"sign-and-encrypt\", \"sign\" or \"none\"")?;
    // A server often gives a name for itself that only it can resolve.
    endpoint.endpoint_url = settings.url.as_str().into();
    let identity = match &settings.username {
        Some(name) => IdentityToken::new_user_name(name, settings.password.clone().unwrap_or_default()),
        None => IdentityToken::Anonymous,
    };
    let builder = client.session_builder().connect_to_endpoint_directly(endpoint).map_err(|error| error.to_string())?;
    builder.user_identity_token(identity).build(client.certificate_store().clone()).map_err(|error| error.to_string())
}

/// Why a connection failed, with the next step where there is one.
pub(super) fn explain(status: StatusCode, certificates: &Path) -> String {
    let folder = certificates.display();
    match status {
        StatusCode::BadCertificateUntrusted | StatusCode::BadSecurityChecksFailed => format!(
            "a certificate is not trusted: move the server's from {folder}/rejected to {folder}/trusted, \
             and have the server trust {folder}/own/cert.der"
        ),
        StatusCode::BadUserAccessDenied
        | StatusCode::BadIdentityTokenRejected
        | StatusCode::BadIdentityTokenInvalid => {
            format!("{status}: check `username` and `password`")
        }
        _ => format!("cannot connect: {status}"),
    }
}

fn client(certificates: &Path, security: Security, retries: i32) -> Result<Client, String> {
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(certificates);
    made.map_err(|error| format!("cannot make {}: {error}", certificates.display()))?;
    if security != Security::None {
        ensure_certificate(&CertificateStore::new(certificates))?;
    }
    ClientBuilder::new()
        .application_name(APPLICATION)
        .application_uri(APPLICATION_URI)
        .pki_dir(certificates)
        .create_sample_keypair(false)
        .trust_server_certs(false)
        .verify_server_certs(false)
        .recreate_subscriptions(false)
        .request_timeout(PATIENCE)
        .keep_alive_interval(PATIENCE / 2)
        .max_failed_keep_alive_count(1)
        .session_timeout(ABSENCE_MAX.as_millis() as u32)
        .session_retry_initial(Duration::from_millis(250))
        .session_retry_max(Duration::from_secs(2))
        .session_retry_limit(retries)
        .client()
        .map_err(|faults| faults.join("; "))
}

fn ensure_certificate(store: &CertificateStore) -> Result<(), String> {
    // Sources share the folder, and must not each write a key.
    static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _turn = TURN.lock();
    if store.own_certificate_path().exists() {
        return store.read_own_cert().and(store.read_own_pkey()).map(drop);
    }
    if Timestamp::now() < Timestamp::EARLIEST_PLAUSIBLE {
        return Err("the clock is not set, and a certificate made now would have expired".into());
    }
    let application = ApplicationDescription {
        application_name: APPLICATION.into(),
        application_uri: APPLICATION_URI.into(),
        ..Default::default()
    };
    let subject = X509Data { certificate_duration_days: CERTIFICATE_DAYS, ..application.into() };
    store.create_and_store_application_instance_cert(&subject, true).map(drop)
}

/// Whether the server was reached, so that asking it afresh how to connect may help, as after it has a new certificate.
pub(super) fn is_refusal(status: StatusCode) -> bool {
    ![StatusCode::BadCommunicationError, StatusCode::BadTimeout, StatusCode::BadConnectionClosed].contains(&status)
}
