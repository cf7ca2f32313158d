//! The rows for `ctl mcp`, and a client that adds as little as it can to their times.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use longreach::{Command, Query, SearchOptions};
use longreach_lab::Lab;
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::call;
use crate::commands::edit;
use crate::row::{ROW, Row};

pub const ROWS: &[Row] = &[
    Row {
        name: "MCP: read a small file",
        runs: 51,
        prepare: "put bench <$LINUX/kernel/async.c",
        library: call!(|b| b.client.read(&b.place("$H:bench")).await?),
        tool: ("read", r#"{"places": ["bench"]}"#),
        peers: &[("ssh cat", "$SSH $H cat bench")],
        ..ROW
    },
    Row {
        name: "MCP: edit a small file",
        runs: 51,
        reset: "put bench <$LINUX/Makefile",
        library: call!(|b| edit(b, "PATCHLEVEL = 1", "PATCHLEVEL = 2").await?),
        tool: ("edit", r#"{"place": "bench", "old": "PATCHLEVEL = 1", "new": "PATCHLEVEL = 2"}"#),
        peers: &[("ssh sed -i", r#"$SSH $H "sed -i 's/PATCHLEVEL = 1/PATCHLEVEL = 2/' bench""#)],
        verify: "grep '^PATCHLEVEL = 2' $HOME1/bench",
        ..ROW
    },
    Row {
        name: "MCP: search kernel",
        runs: 51,
        prepare: "ctl copy loopback:$LINUX/kernel loopback:bench",
        library: call!(|b| search(b).await?),
        tool: ("search", r#"{"query": "wake_up_new_task", "places": ["bench"]}"#),
        peers: &[("ssh rg", "$SSH $H rg -nS wake_up_new_task bench")],
        ..ROW
    },
    Row {
        name: "MCP: exec true",
        runs: 51,
        library: call!(|b| b.client.output(&b.place("$H:"), &Command::script("true")).await?),
        tool: ("exec", r#"{"command": "true"}"#),
        peers: &[("ssh true", "$SSH $H true")],
        ..ROW
    },
];

async fn search(bench: &Bench) -> longreach::Result<()> {
    let query = Query::Literal("wake_up_new_task".into());
    let mut search =
        bench.client.search(&query, &[bench.place("$H:bench")], &SearchOptions::default());
    while search.next().await?.is_some() {}
    Ok(())
}

pub struct Server {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Server {
    /// With the default rules, and connected.
    pub fn start(lab: &Lab, target: &str) -> Self {
        let mut command = lab.ctl_command(&["mcp", "--at", target]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut server = Self { answers: BufReader::new(process.stdout.take().unwrap()), process };
        server.call(("exec", r#"{"command": "true"}"#));
        server
    }

    pub fn call(&mut self, (name, arguments): (&str, &str)) {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": { "name": "bench", "version": "1" },
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let parameters = json!({ "name": name, "arguments": arguments.parse::<Value>().unwrap(), "_meta": meta });
        let request =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters });
        self.process.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        assert_eq!(answer.parse::<Value>().unwrap()["result"]["isError"], false, "{answer}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.wait().ok();
    }
}
