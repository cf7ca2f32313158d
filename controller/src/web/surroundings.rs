//! The target's proxy settings and trusted certificates.

use ureq::Proxy;
use ureq::tls::{PemItem, RootCerts, parse_pem};
use url::Url;

use crate::site::Site;
use crate::{Child, Code, Command, Error, Result};

/// Prints the variables as curl reads them, and then the first bundle of certificates that there is.
const PROBE: &str = r#"
all=${all_proxy:-$ALL_PROXY}
printf '%s\0' "${http_proxy:-${HTTP_PROXY:-$all}}" "${https_proxy:-${HTTPS_PROXY:-$all}}" "${no_proxy:-$NO_PROXY}"
for file in "$CURL_CA_BUNDLE" "$SSL_CERT_FILE" /etc/ssl/certs/ca-certificates.crt \
    /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem; do
    [ -f "$file" ] && exec cat "$file"
done"#;

pub(super) struct Surroundings {
    http_proxy: String,
    https_proxy: String,
    no_proxy: String,
    certificates: String,
}

impl Surroundings {
    pub(super) async fn of(site: &Site) -> Result<Self> {
        let probe = Command::new("sh").args(["-c", PROBE]).at_root();
        let output = Child::start(site.for_probe(), &probe).await?.wait_with_output().await?;
        // Without its login environment, the target would go around its proxy.
        output.notes.into_iter().next().map_or(Ok(()), Err)?;
        let mut parts = output.stdout.splitn(4, |byte| *byte == 0);
        let [http_proxy, https_proxy, no_proxy, certificates] = std::array::from_fn(|_| {
            String::from_utf8_lossy(parts.next().unwrap_or_default()).into()
        });
        Ok(Self { http_proxy, https_proxy, no_proxy, certificates })
    }

    pub(super) fn proxy_for(&self, url: &Url) -> Result<Option<Proxy>> {
        let setting = if url.scheme() == "https" { &self.https_proxy } else { &self.http_proxy };
        if setting.is_empty() || super::is_loopback(url) {
            return Ok(None);
        }
        // The setting may hold a password, so no message repeats it.
        let unusable = |why| {
            Error::new(Code::Network, format!("the target's {}_proxy {why}", url.scheme()))
                .with_hint("set it to http://HOST:PORT, or name the host in no_proxy")
        };
        let named = Proxy::new(setting).map_err(|_| unusable("is no URL"))?;
        let mut proxy = Proxy::builder(named.protocol()).host(named.host()).port(named.port());
        if let Some(name) = named.username() {
            proxy = proxy.username(name);
        }
        if let Some(password) = named.password() {
            proxy = proxy.password(password);
        }
        for name in self
            .no_proxy
            .split([',', ' '])
            .map(|name| name.trim_start_matches("*.").trim_start_matches('.'))
            .filter(|name| !name.is_empty())
        {
            proxy = proxy.no_proxy(name).no_proxy(&format!(".{name}"));
        }
        let proxy = proxy.build().map_err(|_| unusable("is no URL"))?;
        match proxy.protocol() {
            _ if url.as_str().parse().is_ok_and(|uri| proxy.is_no_proxy(&uri)) => Ok(None),
            ureq::ProxyProtocol::Http | ureq::ProxyProtocol::Https => Ok(Some(proxy)),
            _ => Err(unusable("is a SOCKS proxy, which only rendering can use")),
        }
    }

    pub(super) fn roots(&self) -> Result<RootCerts> {
        let certificate =
            |item| if let Ok(PemItem::Certificate(one)) = item { Some(one) } else { None };
        let roots: Vec<_> =
            parse_pem(self.certificates.as_bytes()).filter_map(certificate).collect();
        match roots.is_empty() {
            true => {
                Err(Error::new(Code::Tls, "the target has no certificates to verify a server with")
                    .with_hint("install its ca-certificates package, or set SSL_CERT_FILE there"))
            }
            false => Ok(roots.into()),
        }
    }
}
