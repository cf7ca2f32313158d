//! Screenshots.

use std::time::Duration;

use base64::Engine;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::browser::{self, Browser, failed};
use super::{Page, TIME_LIMIT, parse_url};
use crate::{Client, Code, Error, Place, Result};

const MAX_PIXELS: f64 = 16e6;
pub(super) const MAX_PICTURE: usize = 20 << 20;
const MAX_FRAMES: u16 = 30;

/// A part of a page, in CSS pixels from its top left corner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// Its left edge.
    pub x: u32,
    /// Its top edge.
    pub y: u32,
    /// How wide it is.
    pub width: u32,
    /// How high it is.
    pub height: u32,
}

/// What [`Client::screenshots`] takes.
#[derive(Clone, Copy, Debug)]
pub struct ScreenshotOptions {
    /// The window's width and height. The default is 1280 by 720.
    pub viewport: (u32, u32),
    /// What to take in place of the window. It may lie beyond that.
    pub region: Option<Region>,
    /// Pixels of the picture for each of the page. The default is 1.
    pub scale: f64,
    /// How many to take. The default is 1.
    pub frames: u16,
    /// From the start of one to that of the next. The default is a second.
    pub interval: Duration,
}

impl Default for ScreenshotOptions {
    fn default() -> Self {
        Self {
            viewport: (1280, 720),
            region: None,
            scale: 1.0,
            frames: 1,
            interval: Duration::from_secs(1),
        }
    }
}

impl ScreenshotOptions {
    fn region(&self) -> Region {
        self.region.unwrap_or(Region {
            x: 0,
            y: 0,
            width: self.viewport.0,
            height: self.viewport.1,
        })
    }

    /// How long the sequence lasts.
    fn check(&self) -> Result<Duration> {
        let (Region { width, height, .. }, window) = (self.region(), self.viewport);
        let sizes = [
            (f64::from(width) * self.scale, f64::from(height) * self.scale),
            (window.0.into(), window.1.into()),
        ];
        let span = self.interval.saturating_mul(self.frames.saturating_sub(1).into());
        let too_large =
            |why: String| Err(Error::new(Code::TooLarge, why).with_hint("ask for less at a time"));
        if self.frames == 0 || !sizes.iter().all(|(width, height)| *width >= 1.0 && *height >= 1.0)
        {
            Err(Error::invalid("there would be no picture, or no pixel in it"))
        } else if sizes.iter().any(|(width, height)| width * height > MAX_PIXELS) {
            too_large(format!(
                "a picture or a window has at most {} million pixels",
                MAX_PIXELS / 1e6
            ))
        } else if self.frames > MAX_FRAMES || span > TIME_LIMIT {
            too_large(format!(
                "a sequence has at most {MAX_FRAMES} pictures, within {} s",
                TIME_LIMIT.as_secs()
            ))
        } else {
            Ok(span)
        }
    }
}

impl Client {
    /// Loads `url` in the Chromium of the machine of `place`, and takes PNG pictures of it. The
    /// page that comes with them has its HTML as its content.
    pub async fn screenshots(
        &self,
        place: &Place,
        url: &str,
        options: &ScreenshotOptions,
    ) -> Result<(Page, Vec<Vec<u8>>)> {
        let (url, span) = (parse_url(url)?, options.check()?);
        self.visit(place, &url, TIME_LIMIT + span, async |site| {
            browser::with_page(site, &url, options, async |browser| {
                let (page, start, mut pictures) =
                    (browser.document().await?, Instant::now(), Vec::new());
                for frame in 0..options.frames {
                    sleep_until(start + options.interval * frame.into()).await;
                    pictures.push(capture(browser, options).await?);
                }
                Ok((page, pictures))
            })
            .await
        })
        .await
    }
}

async fn capture(browser: &mut Browser, options: &ScreenshotOptions) -> Result<Vec<u8>> {
    let Region { x, y, width, height } = options.region();
    let mut corner = [json!(x), json!(y)];
    if options.region.is_none() {
        // The window may have scrolled, as to a URL's fragment.
        let window = &browser.call("Page.getLayoutMetrics", json!({})).await?["cssVisualViewport"];
        corner = ["pageX", "pageY"].map(|name| window[name].clone());
    }
    let [x, y] = corner;
    let clip = json!({ "x": x, "y": y, "width": width, "height": height, "scale": options.scale });
    let answer = browser
        .call(
            "Page.captureScreenshot",
            json!({ "clip": clip, "captureBeyondViewport": options.region.is_some() }),
        )
        .await?;
    let picture = base64::engine::general_purpose::STANDARD
        .decode(answer["data"].as_str().unwrap_or_default());
    match picture.ok().filter(|picture| picture.starts_with(b"\x89PNG")) {
        Some(picture) if picture.len() <= MAX_PICTURE => Ok(picture),
        Some(_) => Err(Error::new(
            Code::TooLarge,
            format!("the picture has over {} MiB", MAX_PICTURE >> 20),
        )
        .with_hint("take a smaller region or scale")),
        None => Err(failed("Chromium has made no picture")),
    }
}
