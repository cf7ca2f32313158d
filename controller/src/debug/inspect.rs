//! Looking at a program that has stopped. Values are as the adapter gives them.

use std::path::Path;

use serde_json::{Value, json};

use super::record::Halt;
use super::session::{Session, failed};
use super::{Debugger, Stop};
use crate::rules::Payload;
use crate::{Code, Location, ReadOptions, Result};

/// Lines of source on each side of a stop.
const CONTEXT: u64 = 3;

const MAX_FRAMES: usize = 200;

/// A call that is under way.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// The innermost is 0.
    pub number: usize,
    /// What the adapter calls its function.
    pub function: String,
    /// Its source file and line, if it has them.
    pub source: Option<(Location, u64)>,
}

/// The answer of [`Debugger::stack`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stack {
    /// Up to 200, the innermost first.
    pub frames: Vec<Frame>,
    /// Whether there are more.
    pub cut: bool,
    /// The ids and names of all the program's threads.
    pub threads: Vec<(i64, String)>,
}

/// A variable, a part of one, or the result of an expression.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Variable {
    /// Its name, or the expression.
    pub name: String,
    /// As the adapter prints it.
    pub value: String,
    /// Its type, if the adapter names one.
    pub kind: Option<String>,
    /// If it has parts, what [`Debugger::parts`] takes until the program goes on.
    pub reference: Option<u64>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Variable {
    fn new(name: String, value: &Value, facts: &Value) -> Self {
        let kind = Some(text(&facts["type"])).filter(|kind| !kind.is_empty());
        Self {
            name,
            value: text(value),
            kind,
            reference: facts["variablesReference"].as_u64().filter(|reference| *reference > 0),
        }
    }
}

impl Debugger {
    /// The calls of `thread`, or of the one that has stopped.
    pub async fn stack(&self, thread: Option<i64>) -> Result<Stack> {
        let session = &mut self.look().await?;
        let thread = thread.unwrap_or(session.thread().await?);
        let threads = session.send("threads", json!({})).await?;
        let mut frames: Vec<_> = frames(session, thread, MAX_FRAMES + 1)
            .await?
            .into_iter()
            .map(|(frame, _)| frame)
            .collect();
        let threads = session.answer(threads).await?;
        let threads = items(&threads["threads"])
            .iter()
            .map(|thread| (thread["id"].as_i64().unwrap_or_default(), text(&thread["name"])));
        let cut = frames.len() > MAX_FRAMES;
        frames.truncate(MAX_FRAMES);
        Ok(Stack { frames, cut, threads: threads.collect() })
    }

    /// The local variables of a frame, or of the one that the stop was shown in, then its other scopes as variables that have parts.
    pub async fn variables(&self, frame: Option<usize>) -> Result<Vec<Variable>> {
        let session = &mut self.look().await?;
        let frame = frame_id(session, frame).await?;
        let scopes = session.request("scopes", json!({ "frameId": frame })).await?;
        let mut scopes = items(&scopes["scopes"])
            .iter()
            .map(|scope| Variable::new(text(&scope["name"]), &Value::Null, scope));
        let mut variables = match scopes.next().and_then(|first| first.reference) {
            Some(locals) => parts(session, locals).await?,
            None => Vec::new(),
        };
        variables.extend(scopes);
        Ok(variables)
    }

    /// The fields or items of what has this [reference](Variable::reference).
    pub async fn parts(&self, reference: u64) -> Result<Vec<Variable>> {
        let session = &mut self.look().await?;
        session.halt()?;
        parts(session, reference).await
    }

    /// Evaluates an expression in a frame, or in the one that the stop was shown in. That can change anything that the program can.
    pub async fn evaluate(&self, expression: &str, frame: Option<usize>) -> Result<Variable> {
        self.steer(Payload::Text(expression.into()), async |session| {
            let frame = frame_id(session, frame).await?;
            let answer = session
                .request(
                    "evaluate",
                    json!({ "expression": expression, "frameId": frame, "context": "watch" }),
                )
                .await?;
            Ok(Variable::new(expression.into(), &answer["result"], &answer))
        })
        .await
    }

    pub(super) async fn describe(
        &self,
        session: &mut Session,
        Halt { reason, description, .. }: Halt,
    ) -> Result<Stop> {
        let thread = session.thread().await?;
        let frames = match frames(session, thread, 20).await {
            // It is a stop all the same, from which the program can go on.
            Err(refusal) if refusal.code() == Code::Debugger => Vec::new(),
            frames => frames?,
        };
        let mut stop = Stop {
            reason,
            description,
            thread,
            frame: frames.first().map(|(frame, _)| frame.clone()),
            source: Vec::new(),
        };
        // A signal or a pause often comes inside a library whose source is not there.
        for (frame, _) in frames {
            let Some((file, line)) = &frame.source else { continue };
            let first = line.saturating_sub(CONTEXT).max(1);
            let options = ReadOptions {
                offset: first.try_into().ok(),
                limit: Some(line - first + CONTEXT + 1),
                ..Default::default()
            };
            if let Ok((_, bytes)) = self.client.read_range(file.place(), options).await {
                let lines = bytes
                    .split_inclusive(|byte| *byte == b'\n')
                    .map(|line| line.trim_ascii_end().to_vec());
                (stop.source, stop.frame) = ((first..=u64::MAX).zip(lines).collect(), Some(frame));
                break;
            }
        }
        if let Some((halt, frame)) = session.progress.halt.as_mut().zip(stop.frame.as_ref()) {
            halt.frame = frame.number;
        }
        Ok(stop)
    }
}

/// With the adapter's id for each.
async fn frames(session: &mut Session, thread: i64, count: usize) -> Result<Vec<(Frame, Value)>> {
    let answer = session
        .request("stackTrace", json!({ "threadId": thread, "startFrame": 0, "levels": count }))
        .await?;
    let describe = |(number, frame): (usize, &Value)| {
        let path =
            frame["source"]["path"].as_str().map(Path::new).filter(|path| path.is_absolute());
        let source = path
            .map(|path| session.site.location.relate(path))
            .zip(frame["line"].as_u64().filter(|line| *line > 0));
        (Frame { number, function: text(&frame["name"]), source }, frame["id"].clone())
    };
    Ok(items(&answer["stackFrames"]).iter().take(count).enumerate().map(describe).collect())
}

async fn frame_id(session: &mut Session, number: Option<usize>) -> Result<Value> {
    let number = number.unwrap_or(session.halt()?.frame);
    let thread = session.thread().await?;
    let frame = frames(session, thread, number.min(i32::MAX as usize - 1) + 1)
        .await?
        .into_iter()
        .nth(number);
    frame.map(|(_, id)| id).ok_or_else(|| {
        failed(&format!("there is no frame {number}")).with_hint("`debug stack` numbers them")
    })
}

async fn parts(session: &mut Session, reference: u64) -> Result<Vec<Variable>> {
    let answer = session.request("variables", json!({ "variablesReference": reference })).await?;
    Ok(items(&answer["variables"])
        .iter()
        .map(|one| Variable::new(text(&one["name"]), &one["value"], one))
        .collect())
}
