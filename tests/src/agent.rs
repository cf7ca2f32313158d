//! `ctl mcp`, behind the official Python client.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::Lab;

/// What kind of client it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Current,
    /// It speaks the last protocol that has a handshake.
    Legacy,
    /// It cannot ask the user.
    Formless,
}

pub struct Agent {
    /// With `tools` and the protocol's `version`.
    pub greeting: Value,
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

/// A call that has ended.
pub struct Answer {
    pub text: String,
    /// With `result` and `progress`.
    pub call: Value,
    /// What the user was asked.
    pub questions: Vec<String>,
}

impl Agent {
    pub fn start(lab: &Lab, dialect: Dialect, arguments: &str) -> Self {
        let python = std::env::var_os("LONGREACH_PYTHON").expect("tests/run sets it");
        let mut command = lab.command(python);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/mcp_client.py"));
        command.arg(if dialect == Dialect::Legacy { "legacy" } else { "auto" });
        command.arg(if dialect == Dialect::Formless { "no-forms" } else { "forms" });
        command.arg("mcp").args(arguments.split_whitespace());
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut agent = Self { greeting: Value::Null, process, lines };
        agent.greeting = agent.listen();
        agent
    }

    fn listen(&mut self) -> Value {
        serde_json::from_str(&self.lines.next().expect("the client has failed").unwrap()).unwrap()
    }

    fn say(&mut self, message: Value) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    /// Makes all `calls` at once. `user` fills in any form.
    pub fn exchange(
        &mut self,
        calls: Vec<Value>,
        mut user: impl FnMut(&str) -> Value,
    ) -> Vec<Answer> {
        self.say(calls.into());
        let mut questions = Vec::new();
        loop {
            let message = self.listen();
            if let Some(calls) = message["calls"].as_array() {
                let text = |call: &Value| {
                    call["result"]["content"][0]["text"].as_str().unwrap_or_default().into()
                };
                let answer = |call: &Value| Answer {
                    text: text(call),
                    call: call.clone(),
                    questions: questions.clone(),
                };
                return calls.iter().map(answer).collect();
            }
            let question = message["question"]["message"].as_str().unwrap();
            self.say(user(question));
            questions.push(question.to_owned());
        }
    }

    /// A call about which the user must not be asked.
    pub fn call(&mut self, name: &str, arguments: Value) -> Answer {
        let call = json!({ "name": name, "arguments": arguments });
        self.exchange(vec![call], |question| panic!("asked: {question}")).remove(0)
    }

    /// A call about which the user must be asked once, and then enters `value`.
    #[track_caller]
    pub fn ask(&mut self, name: &str, arguments: Value, value: impl Into<Value>) -> Answer {
        let call = json!({ "name": name, "arguments": arguments });
        let form = json!({ "action": "accept", "content": { "approve": value.into() } });
        let answer = self.exchange(vec![call], |_| form.clone()).remove(0);
        assert_eq!(answer.questions.len(), 1, "{}", answer.call);
        answer
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // This closes its input first.
        self.process.wait().ok();
    }
}

impl Answer {
    pub fn fact(&self, name: &str) -> &Value {
        &self.call["result"]["structuredContent"][name]
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.call["result"]["isError"], false, "{:.3000}", self.call.to_string());
        assert_eq!(self.fact("text"), &self.text);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "no {text:?} in {:.3000}", self.text);
        self
    }

    #[track_caller]
    pub fn asked(self, text: &str) -> Self {
        assert!(self.questions.concat().contains(text), "no {text:?} in {:?}", self.questions);
        self
    }

    /// Checks that it failed with `code`, changed nothing, said so, and gave a hint.
    #[track_caller]
    pub fn refuses(self, code: &str) -> Self {
        assert_eq!(
            self.fact("error"),
            &json!({ "code": code, "effect": "not-applied" }),
            "{:.3000}",
            self.call.to_string()
        );
        assert_eq!(self.call["result"]["isError"], true);
        self.says("hint: ")
    }
}
