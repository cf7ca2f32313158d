//! Files as a model reads them.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use tokio::task::JoinSet;

use super::{Context, Failure};
use crate::approval::Size;
use crate::cli::mcp::{BUDGET, MAX_IMAGE, OUTPUT, Transcript};
use crate::cli::output::{escape, plural};
use crate::{Client, Code, Error, Location, Place, ReadOptions, Result, Unit, Version};

const MAX_FILES: usize = 20;

/// What each file needs beside its lines.
const RESERVE: usize = 500;

/// How many of its last lines are shown of a file that is cut.
const TAIL: u64 = 20;

/// The most characters that one byte is shown as.
const MAX_SPELLING: usize = 6;

/// The start of what was asked for.
struct Piece {
    bytes: Vec<u8>,
    /// If not, more follows.
    is_all: bool,
    options: ReadOptions,
    /// The whole file's.
    lines: Option<u64>,
    source: Option<(Location, Version)>,
}

fn image_type(bytes: &[u8], options: ReadOptions) -> Option<&'static str> {
    let found = infer::get(bytes).filter(|_| is_whole_file(options))?.mime_type();
    // Text can start as a GIF does.
    let is_image = ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&found)
        && bytes.contains(&0);
    is_image.then_some(found)
}

fn is_whole_file(options: ReadOptions) -> bool {
    options.unit == Unit::Lines
        && options.offset.is_none_or(|line| line == 1)
        && options.limit.is_none()
}

async fn fetch(client: &Client, place: &Place, options: ReadOptions) -> Result<Piece> {
    let (mut reader, mut bytes) =
        (client.open(place, ReadOptions { version: true, ..options }).await?, Vec::new());
    let is_all = loop {
        let Some(chunk) = reader.chunk().await? else { break true };
        bytes.extend(chunk);
        if bytes.len() > BUDGET
            && (bytes.len() > MAX_IMAGE || image_type(&bytes, options).is_none())
        {
            break false;
        }
    };
    let source = reader.version().map(|version| (reader.location().clone(), version));
    Ok(Piece { bytes, is_all, options, lines: reader.lines(), source })
}

/// As [`fetch`], from an earlier answer.
fn recall(text: &str, options: ReadOptions) -> Piece {
    let units: Vec<_> = match options.unit {
        Unit::Lines => text.as_bytes().split_inclusive(|byte| *byte == b'\n').collect(),
        Unit::Bytes => text.as_bytes().chunks(1).collect(),
    };
    let skipped = match options.offset.unwrap_or(0) {
        back @ ..0 => units.len().saturating_sub(back.unsigned_abs() as usize),
        offset => (offset as usize).saturating_sub(usize::from(options.unit == Unit::Lines)),
    };
    let wanted =
        units.iter().skip(skipped).take(options.limit.map_or(usize::MAX, |limit| limit as usize));
    let bytes = wanted.flat_map(|unit| unit.iter().copied()).collect();
    Piece { bytes, is_all: true, options, lines: Some(text.lines().count() as u64), source: None }
}

/// All are fetched at once. One that fails does not hold back the others.
pub(super) async fn show(
    files: Vec<(Place, ReadOptions)>,
    Context { client, output, .. }: &mut Context,
) -> Result<(), Failure> {
    let Some(transcript) = output.transcript() else { return Ok(()) };
    if files.len() > MAX_FILES {
        let error = Error::new(Code::TooLarge, format!("a call reads at most {MAX_FILES} files"));
        return Err(error.with_hint("read the rest in another").into());
    }
    let (mut fetches, mut pieces) = (JoinSet::new(), Vec::new());
    for (index, (place, options)) in files.iter().cloned().enumerate() {
        let (client, id) = (client.clone(), place.to_string());
        match id.starts_with(OUTPUT) {
            true => pieces.push((
                index,
                transcript.memory.borrow().output(&id).map(|text| recall(&text, options)),
            )),
            false => {
                drop(fetches.spawn(async move { (index, fetch(&client, &place, options).await) }))
            }
        }
    }
    pieces.extend(fetches.join_all().await);
    pieces.sort_by_key(|(index, _)| *index);
    let shares =
        share(pieces.iter().map(|(_, piece)| piece.as_ref().map_or(0, Piece::appetite)).collect());

    let (mut failures, mut views) = (Vec::new(), JoinSet::new());
    for ((index, piece), budget) in pieces.into_iter().zip(shares) {
        let (client, place) = (client.clone(), files[index].0.clone());
        match piece {
            Ok(piece) => drop(
                views.spawn(async move { (index, View::new(&client, place, piece, budget).await) }),
            ),
            Err(error) => failures.push(error),
        }
    }
    let mut views = views.join_all().await;
    views.sort_by_key(|(index, _)| *index);
    let last_failure = failures.pop_if(|_| views.is_empty());
    let mut image_room = MAX_IMAGE;
    views.into_iter().for_each(|(_, view)| view.add_to(transcript, &mut image_room));
    failures.iter().try_for_each(|failure| output.note(failure))?;
    last_failure.map_or(Ok(()), |error| Err(error.into()))
}

/// Small files get all that they need, and large ones equal parts of the rest.
fn share(mut appetites: Vec<usize>) -> Vec<usize> {
    let (count, mut order): (_, Vec<_>) = (appetites.len(), (0..appetites.len()).collect());
    order.sort_by_key(|index| appetites[*index]);
    let mut left = BUDGET - RESERVE * count;
    for (served, index) in order.into_iter().enumerate() {
        appetites[index] = appetites[index].min(left / (count - served));
        left -= appetites[index];
    }
    appetites
}

impl Piece {
    fn appetite(&self) -> usize {
        match self.options.unit {
            Unit::Bytes => self.bytes.len() * MAX_SPELLING,
            Unit::Lines if self.is_binary() => 0,
            Unit::Lines => Some(self.excerpt(BUDGET))
                .filter(|all| all.rest.is_none())
                .map_or(BUDGET, |all| all.text.len()),
        }
    }

    fn is_binary(&self) -> bool {
        self.bytes.contains(&0)
    }

    /// Where the end of a large file is asked for, only numbers that count from there are known.
    fn first_number(&self) -> i64 {
        match (self.options.offset.unwrap_or(1), self.lines) {
            (back @ ..0, Some(lines)) => (lines as i64).saturating_add(back).max(0) + 1,
            (offset, _) => offset,
        }
    }

    fn excerpt(&self, budget: usize) -> Excerpt {
        let first = self.first_number();
        let mut excerpt =
            Excerpt { text: String::new(), shown: first..first, is_exact: true, rest: None };
        if self.options.unit == Unit::Bytes {
            let start = self.options.offset.unwrap_or(0);
            let fits = |length: &usize| escape(&self.bytes[..*length], "\n\t").len() <= budget;
            let lengths = [usize::MAX, budget, budget / 2, budget / MAX_SPELLING];
            let taken = lengths
                .into_iter()
                .map(|length| length.min(self.bytes.len()))
                .find(fits)
                .unwrap_or(0);
            excerpt.text = escape(&self.bytes[..taken], "\n\t").into();
            excerpt.rest = (taken < self.bytes.len() || !self.is_all)
                .then(|| start.saturating_add(taken as i64));
            excerpt.is_exact = false;
            return excerpt;
        }
        for line in self.bytes.split_inclusive(|byte| *byte == b'\n') {
            let bare = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
            let text = str::from_utf8(bare).map_or_else(|_| escape(bare, "\t"), Cow::Borrowed);
            let (number, length) = (excerpt.shown.end, excerpt.text.len());
            writeln!(excerpt.text, "{number}\t{text}").expect("writing to a string");
            if excerpt.text.len() > budget {
                let kept =
                    if length > 0 { length } else { excerpt.text.floor_char_boundary(budget) };
                excerpt.text.truncate(kept);
                if length == 0 {
                    excerpt.text += " [… the rest of this line is cut; raw reads by bytes …]\n";
                }
                excerpt.rest = Some(number.saturating_add(i64::from(length == 0)));
                break;
            }
            excerpt.is_exact &= matches!(text, Cow::Borrowed(_));
            excerpt.shown.end = number.saturating_add(1);
        }
        excerpt
    }
}

struct Excerpt {
    text: String,
    /// The lines that it has in full.
    shown: Range<i64>,
    /// Whether the file could be written again from it.
    is_exact: bool,
    /// The offset at which what was asked for goes on.
    rest: Option<i64>,
}

struct View {
    place: Place,
    head: (Piece, Excerpt),
    tail: Option<(Piece, Excerpt)>,
}

impl View {
    async fn new(client: &Client, place: Place, piece: Piece, budget: usize) -> Self {
        let (mut head, mut tail) = (piece.excerpt(budget), None);
        if head.rest.is_some()
            && is_whole_file(piece.options)
            && piece.source.is_some()
            && !piece.is_binary()
        {
            head = piece.excerpt(budget / 8 * 7);
            let left = piece.lines.map_or(TAIL, |lines| {
                lines.saturating_add(1).saturating_sub(head.rest.unwrap_or(0) as u64)
            });
            let options = ReadOptions { offset: Some(-(left.min(TAIL) as i64)), ..piece.options };
            // The head is worth having without it.
            let end = if left > 0 { fetch(client, &place, options).await.ok() } else { None };
            tail = end
                .map(|end| (end.excerpt(budget / 8), end))
                .filter(|(text, _)| text.rest.is_none())
                .map(|(text, end)| (end, text));
        }
        Self { place, head: (piece, head), tail }
    }

    fn add_to(self, transcript: &mut Transcript, image_room: &mut usize) {
        let (piece, head) = &self.head;
        let name = piece
            .source
            .as_ref()
            .map_or_else(|| self.place.to_string(), |(file, _)| file.to_string());
        let image = image_type(&piece.bytes, piece.options);
        let fits = piece.is_all && piece.bytes.len() <= *image_room;
        let about = match image {
            Some(_) if !fits => format!(
                "an image, not shown: an answer has room for {} of them",
                Size(MAX_IMAGE as u64)
            ),
            Some(kind) => format!("an image, {kind}"),
            None if piece.options.unit == Unit::Bytes => "bytes".into(),
            None if piece.is_binary() => "binary, so only raw shows it".into(),
            None => {
                let remarks = [
                    Some(
                        piece
                            .lines
                            .map_or("over 32 MiB".into(), |lines| plural(lines, "line", "lines")),
                    ),
                    memchr::memmem::find(&piece.bytes, b"\r\n").map(|_| "CRLF".into()),
                    (piece.bytes.is_empty() && piece.lines != Some(0))
                        .then(|| "none is in that range".into()),
                    (!head.is_exact).then(|| r"not UTF-8, so some bytes are shown as \xNN".into()),
                ];
                remarks.into_iter().flatten().collect::<Vec<_>>().join(", ")
            }
        };
        transcript.line(&format!("==> {name} ({about})"));
        if let Some(kind) = image.filter(|_| fits) {
            *image_room -= piece.bytes.len();
            transcript.image(&piece.bytes, kind);
        }
        if piece.is_binary() && piece.options.unit == Unit::Lines {
            return;
        }
        transcript.push(head.text.as_bytes());
        let resumes = self.tail.as_ref().map(|(_, tail)| tail.shown.start);
        let is_past_end = |rest: &i64| {
            piece.options.unit == Unit::Lines
                && piece.lines.is_some_and(|lines| *rest > lines as i64)
        };
        if let Some(rest) = head.rest.filter(|rest| Some(*rest) != resumes && !is_past_end(rest)) {
            transcript.line(&format!("[… cut; read it with offset {rest} for more …]"));
        }
        self.tail.iter().for_each(|(_, tail)| transcript.push(tail.text.as_bytes()));
        for (piece, excerpt) in
            [&self.head].into_iter().chain(&self.tail).filter(|(_, excerpt)| excerpt.is_exact)
        {
            if let Some(((file, version), lines)) = piece.source.as_ref().zip(piece.lines) {
                let Range { start, end } = excerpt.shown;
                transcript.memory.borrow_mut().saw(file, *version, lines, start as u64..end as u64);
            }
        }
    }
}
