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
        if setting.is_empty() || super::is_loopback(url) || is_exempt(url, &self.no_proxy) {
            return Ok(None);
        }
        // The setting may hold a password, so no message repeats it.
        let unusable = |why| {
            Error::new(Code::Network, format!("the target's {}_proxy {why}", url.scheme()))
                .with_hint("set it to http://HOST:PORT, or name the host in no_proxy")
        };
        let proxy = Proxy::new(setting).map_err(|_| unusable("is no URL"))?;
        match proxy.protocol() {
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

/// As curl reads `no_proxy`: a name stands for those below it too, and an address may be a range.
fn is_exempt(url: &Url, no_proxy: &str) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    no_proxy.to_lowercase().split([',', ' ']).filter(|entry| !entry.is_empty()).any(|entry| {
        let name = entry.trim_start_matches(['*', '.', '[']).trim_end_matches(']');
        match host.parse::<std::net::IpAddr>() {
            _ if entry == "*" || name == host => true,
            Ok(address) => {
                entry.parse::<ipnet::IpNet>().is_ok_and(|range| range.contains(&address))
            }
            Err(_) => host.strip_suffix(name).is_some_and(|start| start.ends_with('.')),
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_proxy_takes_names_and_ranges() {
        let is_exempt = |host| {
            super::is_exempt(
                &format!("http://{host}").parse().unwrap(),
                "A.test, .b.test,10.0.0.0/8,fd00::1",
            )
        };
        assert!(
            ["a.test", "x.a.test:80", "b.test", "10.1.2.3", "[fd00::1]"].into_iter().all(is_exempt)
        );
        assert!(!["xa.test", "test", "11.1.2.3"].into_iter().any(is_exempt));
    }
}
