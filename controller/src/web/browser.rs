//! The target's Chromium, driven over its DevTools pipe.

use std::time::Duration;

use longreach_protocol as protocol;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::picture::MAX_PICTURE;
use super::{MAX_BODY, Page, ScreenshotOptions, too_large};
use crate::site::Site;
use crate::{Child, Code, Command, Ending, Error, Event, Result};

/// How long a page that has loaded may keep the network busy before it is taken as it is.
const SETTLING: Duration = Duration::from_secs(5);

/// How long Chromium gets to close by itself.
const CLOSING: Duration = Duration::from_secs(3);

/// Room for the largest picture in base64, or the largest document with its escapes.
const MAX_MESSAGE: usize = 3 * MAX_PICTURE;

const MAX_COMPLAINTS: usize = 16 << 10;

const DOCUMENT: &str = "({
    url: location.href, media_type: document.contentType,
    status: performance.getEntriesByType('navigation')[0]?.responseStatus,
    html: document.documentElement?.outerHTML.slice(0, LIMIT).toWellFormed(),
})";

/// Dropping it ends all its processes, and removes its profile.
pub(super) struct Browser {
    child: Child,
    unread: Vec<u8>,
    /// The end of its stderr.
    complaints: Vec<u8>,
    calls: u64,
    session: Value,
    /// The page's own, which is also its main frame's.
    page: Value,
    /// Of the page's latest document.
    loaded: Option<Instant>,
    is_idle: bool,
}

/// Loads `url` in a new browser, and does `work` on it.
pub(super) async fn with_page<T>(
    site: &Site,
    url: &Url,
    view: &ScreenshotOptions,
    work: impl AsyncFnOnce(&mut Browser) -> Result<T>,
) -> Result<T> {
    let command =
        Command::new("sh").args(["-c", include_str!("browser.sh"), "sh"]).at_root().open_input();
    let child = Child::start(site.for_probe(), &command).await?;
    let (unread, complaints, calls, session, page, loaded, is_idle) = Default::default();
    let mut browser = Browser { child, unread, complaints, calls, session, page, loaded, is_idle };
    let result = async {
        browser.load(url, view).await?;
        work(&mut browser).await
    };
    let result = result.await;
    // It closes at the end of its input.
    timeout(CLOSING, browser.child.wait()).await.ok();
    result
}

impl Browser {
    async fn load(&mut self, url: &Url, view: &ScreenshotOptions) -> Result<()> {
        self.send("Browser.setDownloadBehavior", json!({ "behavior": "deny" })).await;
        self.page =
            self.call("Target.createTarget", json!({ "url": "about:blank" })).await?["targetId"]
                .take();
        self.session = self
            .call("Target.attachToTarget", json!({ "targetId": self.page, "flatten": true }))
            .await?["sessionId"]
            .take();
        let (width, height) = view.viewport;
        self.send(
            "Emulation.setDeviceMetricsOverride",
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false }),
        )
        .await;
        self.send("Page.enable", json!({})).await;
        self.call("Page.setLifecycleEventsEnabled", json!({ "enabled": true })).await?;
        (self.loaded, self.is_idle) = (None, false);
        let navigation = self.call("Page.navigate", json!({ "url": url.as_str() })).await?;
        if let Some(why) = navigation["errorText"].as_str() {
            return Err(explain(why));
        }
        while !(self.is_idle && self.loaded.is_some()) {
            match self.loaded {
                None => _ = self.receive().await?,
                Some(loaded) => match timeout_at(loaded + SETTLING, self.receive()).await {
                    Ok(message) => _ = message?,
                    Err(_) => break,
                },
            }
        }
        Ok(())
    }

    /// The page as it is now, with its HTML as the content.
    pub(super) async fn document(&mut self) -> Result<Page> {
        let expression = DOCUMENT.replace("LIMIT", &(MAX_BODY + 1).to_string());
        let answer = self
            .call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }))
            .await?;
        let document = &answer["result"]["value"];
        let [url, media_type, html] = ["url", "media_type", "html"]
            .map(|name| document[name].as_str().unwrap_or_default().to_owned());
        if html.len() > MAX_BODY {
            return Err(too_large("the page"));
        } else if !url.starts_with("http") {
            return Err(explain("it has gone on to one that cannot be shown"));
        }
        let status = document["status"]
            .as_u64()
            .and_then(|status| status.try_into().ok())
            .unwrap_or_default();
        Ok(Page { url, status, media_type, content: html.into(), is_rendered: true })
    }

    pub(super) async fn call(&mut self, method: &str, parameters: Value) -> Result<Value> {
        let id = self.send(method, parameters).await;
        loop {
            let mut message = self.receive().await?;
            match message["error"]["message"].as_str() {
                _ if message["id"] != id => {}
                Some(why) => return Err(failed(&format!("Chromium has refused {method}: {why}"))),
                None => return Ok(message["result"].take()),
            }
        }
    }

    /// If it has ended, [`Self::receive`] says why.
    async fn send(&mut self, method: &str, parameters: Value) -> u64 {
        self.calls += 1;
        let mut message = json!({ "id": self.calls, "method": method, "params": parameters });
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        if let Some(input) = &mut self.child.input {
            input.write(format!("{message}\0").as_bytes()).await.ok();
        }
        self.calls
    }

    /// The next message, once any event in it has been seen to.
    async fn receive(&mut self) -> Result<Value> {
        let message = self.next_message().await?;
        let event = &message["params"];
        match (
            message["method"].as_str().unwrap_or_default(),
            event["name"].as_str().filter(|_| event["frameId"] == self.page),
        ) {
            ("Page.lifecycleEvent", Some("init")) => (self.loaded, self.is_idle) = (None, false),
            ("Page.lifecycleEvent", Some("DOMContentLoaded")) => self.loaded = Some(Instant::now()),
            ("Page.lifecycleEvent", Some("networkIdle")) => self.is_idle = true,
            // It would hold up the page for good.
            ("Page.javascriptDialogOpening", _) => {
                _ = self.send("Page.handleJavaScriptDialog", json!({ "accept": false })).await
            }
            ("Inspector.targetCrashed", _) => return Err(failed("the page has crashed")),
            _ => {}
        }
        Ok(message)
    }

    async fn next_message(&mut self) -> Result<Value> {
        let mut searched = 0;
        loop {
            if let Some(length) =
                memchr::memchr(0, &self.unread[searched..]).map(|offset| searched + offset)
            {
                let message = serde_json::from_slice(&self.unread[..length]);
                self.unread.drain(..=length);
                return message
                    .ok()
                    .filter(Value::is_object)
                    .ok_or_else(|| protocol::Error::protocol("no DevTools message").into());
            }
            searched = self.unread.len();
            if searched > MAX_MESSAGE {
                return Err(Error::new(Code::TooLarge, "the page or its picture is too large")
                    .with_hint("take a smaller region or scale"));
            }
            match self.child.next().await? {
                Some(Event::Stdout(bytes)) => self.unread.extend(bytes),
                Some(Event::Stderr(bytes)) => {
                    self.complaints.extend(bytes);
                    self.complaints.drain(..self.complaints.len().saturating_sub(MAX_COMPLAINTS));
                }
                Some(Event::Note(note)) => return Err(note),
                None => return Err(self.ending().await),
            }
        }
    }

    async fn ending(&mut self) -> Error {
        let is_missing =
            matches!(self.child.wait().await, Ok(Ending::Exited(exit)) if exit.status == 127);
        let complaints = String::from_utf8_lossy(&self.complaints);
        let lines = || complaints.lines().filter(|line| !line.trim().is_empty());
        match lines()
            .find(|line| line.contains("FATAL") || line.contains("sandbox"))
            .or(lines().next_back())
        {
            None if is_missing => Error::new(Code::CommandNotFound, "the target has no Chromium")
                .with_hint("install it there, as chromium or google-chrome on the PATH"),
            Some(line) if line.contains("sandbox") => {
                failed(&format!("Chromium cannot set up its sandbox: {line:.300}")).with_hint(
                    "allow user namespaces on the target, or install its chromium-sandbox package",
                )
            }
            line => {
                failed(&format!("Chromium has ended: {:.300}", line.unwrap_or("it gave no reason")))
            }
        }
    }
}

pub(super) fn failed(why: &str) -> Error {
    Error::new(Code::Browser, why).with_hint("a plain fetch needs no browser")
}

fn explain(why: &str) -> Error {
    let (code, hint) = match why {
        _ if why.contains("CERT") || why.contains("SSL") => {
            (Code::Tls, "Chromium trusts its own authorities, and those in the target's ~/.pki")
        }
        "net::ERR_ABORTED" => {
            (Code::WrongKind, "it is a download or has no content; fetch it without the browser")
        }
        _ if why.contains("HTTP_RESPONSE_CODE") => (Code::Http, "a plain fetch names the status"),
        _ => (Code::Network, "check the URL, as seen from the target"),
    };
    Error::new(code, format!("Chromium cannot load the page: {why}")).with_hint(hint)
}
