use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anstyle::Style;
use serde_json::{Value, json};

use super::run_options::parse_seconds;
use super::{Context, Failure, Outcome, Status, machine};
use crate::cli::mcp::MAX_IMAGE;
use crate::cli::output::{Output, escape, set_text};
use crate::{Code, Effect, Error, Page, Place, Reading, Region, ScreenshotOptions, WriteOptions};

/// Get a web page as the target sees it
///
/// That is with its DNS, its proxy settings, its certificates and its localhost. HTML and PDF come
/// as text. A page that has no text without JavaScript is rendered by the target's Chromium.
#[derive(clap::Args)]
#[command(
    override_usage = "ctl fetch [OPTIONS] [TARGET] <URL>",
    after_help = "Examples:
  ctl fetch vps localhost:8080/health
  ctl fetch vps https://intranet.example/report.pdf --raw >report.pdf
  ctl fetch vps localhost:3000 --screenshot page.png --region 0,0,800x600 --scale 2"
)]
pub(in crate::cli) struct Fetch {
    /// The target [default: that of --at], then the URL
    #[arg(value_name = "TARGET|URL", required = true, num_args = 1..=2)]
    words: Vec<OsString>,

    /// Give the body as it was sent
    #[arg(long, conflicts_with = "render")]
    raw: bool,

    /// Run its scripts first, in the target's Chromium
    #[arg(long)]
    render: bool,

    /// Save a PNG of it in this local file; a sequence gets numbers before the extension
    #[arg(long = "screenshot", value_name = "FILE", conflicts_with = "raw")]
    file: Option<PathBuf>,

    /// Show a picture of it
    #[arg(long, hide = true, conflicts_with = "raw")]
    inline: bool,

    /// Take only this part of the page
    #[arg(long, value_name = "X,Y,WIDTHxHEIGHT", value_parser = parse_region)]
    region: Option<Region>,

    /// The window's size [default: 1280x720]
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = parse_size)]
    viewport: Option<(u32, u32)>,

    /// Pixels of the picture for each of the page
    #[arg(long, value_name = "FACTOR")]
    scale: Option<f64>,

    /// Take this many pictures
    #[arg(long, value_name = "N")]
    frames: Option<u16>,

    /// Seconds between them [default: 1]
    #[arg(long, value_name = "SECONDS", requires = "frames", value_parser = parse_seconds)]
    interval: Option<Duration>,
}

fn parse_size(text: &str) -> Result<(u32, u32), &'static str> {
    let size = text
        .split_once('x')
        .and_then(|(width, height)| width.parse().ok().zip(height.parse().ok()));
    size.ok_or("write it as 800x600")
}

fn parse_region(text: &str) -> Result<Region, &'static str> {
    let region = || {
        let [x, y, size] = text.split(',').collect::<Vec<_>>()[..] else { return None };
        let (width, height) = parse_size(size).ok()?;
        Some(Region { x: x.parse().ok()?, y: y.parse().ok()?, width, height })
    };
    region().ok_or("write it as 0,0,800x600")
}

impl Fetch {
    pub(super) async fn run(mut self, context: &mut Context) -> Outcome {
        let url = self
            .words
            .pop()
            .and_then(|url| url.into_string().ok())
            .ok_or_else(|| Error::invalid("the URL is not UTF-8"))?;
        let place = machine(self.words.first(), &context.client).map_err(|error| {
            if self.words.is_empty() {
                error.with_hint("write `ctl fetch TARGET URL`, with `.` for this machine")
            } else {
                error
            }
        })?;
        let wants_picture = self.file.is_some() || (self.inline && context.output.is_for_model());
        if !wants_picture
            && (self.inline
                || self.region.is_some()
                || self.viewport.is_some()
                || self.scale.is_some()
                || self.frames.is_some())
        {
            return Err(Error::invalid(
                "only a screenshot has a region, a viewport, a scale or frames",
            )
            .with_hint("add --screenshot FILE")
            .into());
        }
        let page = if wants_picture {
            self.take_pictures(&place, &url, context).await?
        } else {
            let reading = if self.raw {
                Reading::Raw
            } else if self.render {
                Reading::Rendered
            } else {
                Reading::Text
            };
            let page = context.client.fetch(&place, &url, reading).await?;
            print(&page, self.raw, &mut context.output).map(|()| page)?
        };
        let effect = if self.file.is_some() { Effect::Applied } else { Effect::NotApplied };
        Ok(page.check().map(|()| Status::Done).map_err(|error| error.with_effect(effect))?)
    }

    async fn take_pictures(
        &self,
        place: &Place,
        url: &str,
        Context { client, output, .. }: &mut Context,
    ) -> Result<Page, Failure> {
        let default = ScreenshotOptions::default();
        let options = ScreenshotOptions {
            viewport: self.viewport.unwrap_or(default.viewport),
            region: self.region,
            scale: self.scale.unwrap_or(default.scale),
            frames: self.frames.unwrap_or(default.frames),
            interval: self.interval.unwrap_or(default.interval),
        };
        let (page, pictures) = client.screenshots(place, url, &options).await?;
        output.facts(&describe(&page));
        if let Some(file) = &self.file {
            for (index, picture) in pictures.iter().enumerate() {
                let file =
                    if self.frames.is_some() { numbered(file, index + 1) } else { file.clone() };
                let written =
                    client.write(&Place::local(&file), picture, WriteOptions::default()).await;
                let mut value = describe(&page);
                value["place"] =
                    json!(output.place(
                        &written.map_err(|error| error.among(index, pictures.len()))?.location
                    ));
                output.result(value, format!("saved {}", file.display()))?;
            }
        } else if pictures.iter().map(Vec::len).sum::<usize>() > MAX_IMAGE {
            return Err(Error::new(Code::TooLarge, "an answer has no room for these pictures")
                .with_hint("take a smaller region or scale")
                .into());
        } else if let Some(transcript) = output.transcript() {
            transcript.line(&format!("==> {} (status {})", page.url, page.status));
            pictures.iter().for_each(|picture| transcript.image(picture, "image/png"));
        }
        Ok(page)
    }
}

fn numbered(file: &Path, number: usize) -> PathBuf {
    let mut name = file.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number:02}"));
    name.extend(file.extension().into_iter().flat_map(|extension| [".".as_ref(), extension]));
    file.with_file_name(name)
}

fn describe(page: &Page) -> Value {
    json!({ "url": page.url, "status": page.status, "media_type": page.media_type, "rendered": page.is_rendered })
}

fn print(page: &Page, is_raw: bool, output: &mut Output) -> Result<(), Failure> {
    let mut value = describe(page);
    if output.is_json() {
        set_text(&mut value, "text", &page.content);
        return output.json(&value);
    }
    output.facts(&value);
    match output.is_for_model() {
        true => output.bytes(escape(&page.content, "\r\n\t").as_bytes()),
        false if is_raw || !output.is_for_reader() => output.bytes(&page.content),
        false => String::from_utf8_lossy(&page.content).lines().try_for_each(|line| {
            output.text(Style::new(), line.as_bytes()).and_then(|()| output.bytes(b"\n"))
        }),
    }
}
