//! Pages as a target sees them, and its ports.

mod browser;
mod forward;
mod html;
mod http;
mod pdf;
mod picture;
mod surroundings;
mod transport;

use std::time::Duration;

pub use forward::Forward;
pub use picture::{Region, ScreenshotOptions};
use tokio_util::sync::CancellationToken;
use url::{Host, Url};

use crate::rules::{Act, Operation, Payload};
use crate::site::Site;
use crate::{Client, Code, Effect, Error, Place, Result, Unit};

/// For a page, from the request to its text.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Unpacked.
const MAX_BODY: usize = 16 << 20;

/// What [`Client::fetch`] makes of a page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reading {
    /// Its text. HTML that has none without JavaScript is rendered.
    #[default]
    Text,
    /// Its text, once the target's Chromium has run its scripts.
    Rendered,
    /// Its bytes.
    Raw,
}

/// The answer of [`Client::fetch`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// Where any redirects have led.
    pub url: String,
    /// The HTTP status.
    pub status: u16,
    /// Such as `text/html`. Empty if the server names none.
    pub media_type: String,
    /// UTF-8, unless [`Reading::Raw`] was asked for.
    pub content: Vec<u8>,
    /// Whether it comes from Chromium.
    pub is_rendered: bool,
}

impl Page {
    /// Fails as [`Code::Http`] if the status is that of an error.
    pub fn check(&self) -> Result<()> {
        let Some(status) =
            ureq::http::StatusCode::from_u16(self.status).ok().filter(|_| self.status >= 400)
        else {
            return Ok(());
        };
        Err(Error::new(Code::Http, format!("the server has answered {status}"))
            .with_hint("check the URL; any text of the answer may say more"))
    }
}

impl Client {
    /// Gets `url` as the machine of `place` sees it: with its DNS, its proxy settings, its
    /// certificates and its localhost. An error status is no failure, until [`Page::check`].
    ///
    /// ```no_run
    /// # use longreach::{Client, Reading};
    /// # async fn example() -> longreach::Result<()> {
    /// let page = Client::new().fetch(&"vps:".parse()?, "localhost:8080/health", Reading::Text).await?;
    /// page.check()?;
    /// # Ok(()) }
    /// ```
    pub async fn fetch(&self, place: &Place, url: &str, reading: Reading) -> Result<Page> {
        let url = parse_url(url)?;
        self.visit(place, &url, TIME_LIMIT, async |site| {
            if reading == Reading::Rendered {
                return render(site, &url).await;
            }
            let (page, charset) = http::get(site, &url).await?;
            if reading == Reading::Raw {
                return Ok(page);
            }
            match read(page, charset).await? {
                (page, true) if page.status < 400 => {
                    render(site, &url).await.map_err(|error| match error.code() {
                        Code::CommandNotFound => error.with_hint(
                            "the page has no text without JavaScript; raw gives its HTML",
                        ),
                        _ => error,
                    })
                }
                (page, _) => Ok(page),
            }
        })
        .await
    }

    pub(crate) async fn content_of_page(
        &self,
        machine: &Place,
        url: &str,
        unit: Unit,
    ) -> Result<Vec<u8>> {
        let page = self
            .fetch(machine, url, if unit == Unit::Bytes { Reading::Raw } else { Reading::Text })
            .await?;
        page.check().map(|()| page.content)
    }

    /// Does `work` under the rules, and for no longer than `limit`.
    async fn visit<T>(
        &self,
        place: &Place,
        url: &Url,
        limit: Duration,
        work: impl AsyncFnOnce(&Site) -> Result<T>,
    ) -> Result<T> {
        let act = Act::new(Operation::Fetch, [self.locate(place).await?])
            .with(Payload::Text(url.to_string()));
        let limited = |site: Site| async move {
            let too_slow = |_| {
                Err(Error::new(
                    Code::TimedOut,
                    format!("the page has taken over {} s", limit.as_secs()),
                )
                .with_hint("a job can wait for longer, with a tool such as curl"))
            };
            let result = self
                .unless_interrupted(async {
                    tokio::time::timeout(limit, work(&site)).await.unwrap_or_else(too_slow)
                })
                .await;
            result.map_err(|error| error.with_effect(Effect::NotApplied))
        };
        self.govern(act, limited).await
    }
}

/// Without a scheme it is HTTP, as for curl.
fn parse_url(text: &str) -> Result<Url> {
    let has_scheme = text.split(['?', '#']).next().is_some_and(|start| start.contains(":/"));
    checked(Url::parse(&format!("{}{text}", if has_scheme { "" } else { "http://" })))
}

fn checked(parsed: Result<Url, url::ParseError>) -> Result<Url> {
    let invalid = |why: String| {
        Error::invalid(format!("the URL cannot be used: {why}"))
            .with_hint("write http://HOST/PATH or https://HOST/PATH")
    };
    match parsed {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(url) => Err(invalid(format!("its scheme is {}", url.scheme()))),
        Err(error) => Err(invalid(error.to_string())),
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    }
}

fn too_large(what: &str) -> Error {
    Error::new(Code::TooLarge, format!("{what} has over {} MiB", MAX_BODY >> 20))
        .with_hint("download it on the target, with a tool such as curl")
}

/// Runs `work` on a thread. It is told when nobody waits for it any more.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> Result<T> + Send + 'static,
) -> Result<T> {
    let abandoned = CancellationToken::new();
    let _guard = abandoned.clone().drop_guard();
    let result = tokio::task::spawn_blocking(move || work(&abandoned)).await;
    result.unwrap_or_else(|panic| Err(Error::new(Code::Internal, panic.to_string())))
}

async fn render(site: &Site, url: &Url) -> Result<Page> {
    let page = browser::with_page(site, url, &ScreenshotOptions::default(), async |browser| {
        browser.document().await
    })
    .await?;
    Ok(read(page, Some(encoding_rs::UTF_8)).await?.0)
}

/// The page with its text as its content, and whether it would take scripts to give it any.
async fn read(page: Page, charset: Option<&'static encoding_rs::Encoding>) -> Result<(Page, bool)> {
    blocking(move |abandoned| {
        let (text, needs_scripts) = match &*page.media_type {
            kind if page.is_rendered || matches!(kind, "text/html" | "application/xhtml+xml") => {
                html::text(&page.content, charset, &page.url, abandoned)?
            }
            _ if page.content.starts_with(b"%PDF-") => {
                (pdf::text(&page.content, abandoned)?, false)
            }
            kind => match charset.unwrap_or(encoding_rs::UTF_8).decode(&page.content).0 {
                text if !text.contains('\0') => (text.into_owned(), false),
                _ => {
                    page.check()?;
                    return Err(Error::new(
                        Code::WrongKind,
                        format!("the page is no text, but {kind:?}"),
                    )
                    .with_hint("raw gives its bytes"));
                }
            },
        };
        Ok((Page { content: text.into(), ..page }, needs_scripts))
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_people_type_them() {
        for (text, url) in [
            ("localhost:8080", "http://localhost:8080/"),
            ("a.test/x y?next=http://b", "http://a.test/x%20y?next=http://b"),
            ("HTTPS://[::1]/é", "https://[::1]/%C3%A9"),
        ] {
            assert_eq!(parse_url(text).unwrap().as_str(), url);
        }
        for text in [
            "",
            "file:///etc/passwd",
            "file:/etc/passwd",
            "chrome://version",
            "javascript:alert(1)",
            "http://a b",
        ] {
            assert_eq!(parse_url(text).unwrap_err().code(), Code::InvalidInput, "{text}");
        }
    }
}
