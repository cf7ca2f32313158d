//! A GET request, and those that its redirects call for.

use std::io::Read;
use std::sync::Arc;

use encoding_rs::Encoding;
use longreach_protocol as protocol;
use ureq::http::header::LOCATION;
use ureq::tls::TlsConfig;
use url::Url;

use super::surroundings::Surroundings;
use super::{MAX_BODY, Page, blocking, checked, is_loopback, too_large, transport};
use crate::site::Site;
use crate::{Code, Error, Result};

const MAX_REDIRECTS: usize = 10;

/// A page as it was sent, and the character set that its header names.
type Answer = (Page, Option<&'static Encoding>);

/// Redirects are followed here, since each may need another proxy.
pub(super) async fn get(site: &Site, url: &Url) -> Result<Answer> {
    let (mut url, mut surroundings) = (url.clone(), None);
    for _ in 0..=MAX_REDIRECTS {
        // A plain request to the target itself is spared that round trip.
        if surroundings.is_none() && (url.scheme() == "https" || !is_loopback(&url)) {
            surroundings = Some(Surroundings::of(site).await?);
        }
        let config = configure(&url, surroundings.as_ref())?;
        let (site, asked) = (site.clone(), url.clone());
        match blocking(move |abandoned| request(&transport::agent(site, config, abandoned), asked))
            .await?
        {
            Ok(answer) => return Ok(answer),
            Err(onward) => url = checked(url.join(&onward))?,
        }
    }
    Err(Error::new(Code::Http, format!("the page redirects over {MAX_REDIRECTS} times"))
        .with_hint("it may want cookies, which only rendering keeps"))
}

// The other provider is a large C library, whose start-up every command would pay for.
#[allow(deprecated)]
fn configure(url: &Url, surroundings: Option<&Surroundings>) -> Result<ureq::config::Config> {
    let proxy = surroundings.map(|around| around.proxy_for(url)).transpose()?.flatten();
    let needs_tls = url.scheme() == "https"
        || proxy.as_ref().is_some_and(|proxy| proxy.protocol() == ureq::ProxyProtocol::Https);
    let mut config = ureq::Agent::config_builder()
        .proxy(proxy)
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("longreach/", env!("CARGO_PKG_VERSION")));
    if let Some(around) = surroundings.filter(|_| needs_tls) {
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        config = config.tls_config(tls.root_certs(around.roots()?).build());
    }
    Ok(config.build())
}

/// The answer, or where it redirects to.
fn request(agent: &ureq::Agent, mut url: Url) -> Result<Result<Answer, String>> {
    let response = agent.get(url.as_str()).call().map_err(explain)?;
    if let Some(onward) =
        response.headers().get(LOCATION).filter(|_| response.status().is_redirection())
    {
        return Ok(Err(String::from_utf8_lossy(onward.as_bytes()).into()));
    }
    let (status, body) = (response.status().as_u16(), response.into_body());
    if body.content_length().is_some_and(|length| length > MAX_BODY as u64) {
        return Err(too_large("the page"));
    }
    let media_type = body.mime_type().unwrap_or_default().trim().to_lowercase();
    let charset =
        body.charset().and_then(|label| Encoding::for_label(label.trim_matches('"').as_bytes()));
    let mut content = Vec::new();
    body.into_reader()
        .take(MAX_BODY as u64 + 1)
        .read_to_end(&mut content)
        .map_err(|error| explain(error.into()))?;
    if content.len() > MAX_BODY {
        return Err(too_large("the page"));
    }
    url.set_password(None).ok();
    Ok(Ok((Page { url: url.into(), status, media_type, content, is_rendered: false }, charset)))
}

fn explain(error: ureq::Error) -> Error {
    let insecure = |why: &rustls::Error| {
        Error::new(Code::Tls, format!("there is no secure connection: {why}")).with_hint("check the name and the port; SSL_CERT_FILE on the target can name other authorities to trust")
    };
    match &error {
        ureq::Error::Rustls(why) => insecure(why),
        ureq::Error::Io(error) | ureq::Error::Decompress(_, error) => match error.get_ref() {
            Some(cause) if let Some(why) = cause.downcast_ref() => insecure(why),
            Some(cause) if let Some(cause) = cause.downcast_ref::<protocol::Error>() => {
                protocol::Error { path: None, ..cause.clone() }.into()
            }
            _ => Error::new(Code::Network, format!("the answer breaks off: {error}"))
                .with_hint("the server's log may say why"),
        },
        ureq::Error::ConnectProxyFailed(why) => {
            Error::new(Code::Network, format!("the target's proxy has refused: {why}"))
                .with_hint("check its https_proxy and no_proxy")
        }
        _ => Error::new(Code::Http, format!("the exchange has failed: {error}"))
            .with_hint("check the scheme and the port"),
    }
}
