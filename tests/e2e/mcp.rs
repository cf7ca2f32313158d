//! The tools, through the official Python client.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use longreach_lab::{Agent, Dialect, Lab, Shape, is_alive, wait_until};
use serde_json::{Value, json};

use crate::agent_in_app;

const PROJECT: &str = r#"
    mkdir src; seq 30 >notes
    printf 'total() { echo $(($1 - $2)); }\n' >src/sum.sh
    printf '. ./src/sum.sh\nprintf "\\033[1mchecking\\033[0m\\n"; [ "$(total 2 3)" = 5 ] || { echo wrong >&2; echo after; exit 1; }\n' >test.sh
    git init -q; git add .; git commit -qm start
"#;

fn whole_task(dialect: Dialect, version: &str) {
    let lab = Lab::default();
    let mut agent = agent_in_app(&lab, dialect, PROJECT);
    assert_eq!(agent.greeting["version"], version);

    agent.call("targets", json!({})).ok().says("box  ~/app");
    agent.call("doctor", json!({})).ok().says("on master");
    agent.call("list", json!({})).ok().says("notes\nsrc/\ntest.sh");
    let read = agent.call("read", json!({ "places": ["src/sum.sh", "missing", "test.sh"] })).ok();
    read.says("==> src/sum.sh (1 line)\n1\ttotal()")
        .says("==> test.sh (2 lines)")
        .says("note: missing: no such file");

    let failing = agent.call("exec", json!({ "command": "sh test.sh" })).ok();
    assert_eq!(
        (&*failing.text, failing.fact("status")),
        ("checking\nwrong\nafter\nexit status: 1", &json!(1))
    );
    agent
        .call("edit", json!({ "place": "src/sum.sh", "old": "$1 - $2", "new": "$1 + $2" }))
        .ok()
        .says("+total() { echo $(($1 + $2))");
    let found = agent
        .call("search", json!({ "query": "total" }))
        .ok()
        .says("2 lines in 2 files")
        .says("src/sum.sh\n1:total()");
    agent
        .call("edit", json!({ "place": found.fact("selection"), "new": "add" }))
        .ok()
        .says("changed test.sh");
    let diff = "--- a/notes\n+++ b/notes\n@@ -1,2 +1,2 @@\n-1\n+one\n 2\n@@ -29,2 +29,2 @@\n 29\n-30\n+thirty\n";
    agent.call("patch", json!({ "diff": diff })).ok().says("changed ./notes");
    agent
        .call("write", json!({ "place": "doc/new.md", "content": "-- new\n" }))
        .ok()
        .says("created doc/new.md");
    assert_eq!(agent.call("exec", json!({ "command": "sh test.sh" })).ok().fact("status"), 0);

    let changes = agent.call("changes", json!({ "place": "notes" })).ok().text;
    let anchors: Vec<_> =
        changes.split_whitespace().filter(|word| word.starts_with("CHANGE#")).collect();
    agent.call("stage", json!({ "place": "notes", "anchors": anchors })).ok();
    agent.call("unstage", json!({ "place": "notes", "anchors": [anchors[1]] })).ok();
    assert_eq!(lab.remote.sh("git -C app diff --cached | grep '^[+-][^+-]'"), "-1\n+one\n");
    agent.call("undo", json!({ "place": "notes", "what": [anchors[1]] })).ok();
    agent.call("move", json!({ "sources": ["doc/new.md"], "destination": "NEW" })).ok();
    assert_eq!(lab.remote.sh("cd app; tail -n 1 notes; cat NEW"), "30\n-- new\n");

    let slow = json!({ "command": "echo early; until [ -e go ]; do sleep 0.05; done; echo late; exit 7", "wait": 1 });
    let slow = agent.call("exec", slow).ok().says("early\nnote: it has become a job");
    let (id, cursor) = (slow.fact("id"), slow.fact("cursor"));
    agent.call("job", json!({ "action": "list" })).ok().says("running");
    lab.remote.sh("touch app/go");
    let rest = agent
        .call("job", json!({ "action": "logs", "job": id, "cursor": cursor, "follow": true }))
        .ok();
    assert!(rest.text.starts_with("late\ncursor: 11") && rest.fact("status") == 7, "{}", rest.text);
    agent.call("job", json!({ "action": "remove", "job": id })).ok();

    agent.call("job", json!({ "action": "start", "command": "sed -u s/a/b/", "name": "sed" })).ok();
    agent.call("job", json!({ "action": "send", "job": "sed", "text": "-a", "enter": true })).ok();
    let waited =
        agent.call("job", json!({ "action": "wait", "job": "sed", "until": "b" })).ok().says("-b");
    assert!(waited.fact("cursor").is_null());
    agent.call("job", json!({ "action": "stop", "job": "sed" })).ok().says("was stopped");

    agent.ask("delete", json!({ "places": ["src"] }), false).refuses("refused");
    agent
        .ask("delete", json!({ "places": ["src"] }), true)
        .ok()
        .asked("delete on box, in /")
        .asked("Git tracks it");
    assert!(!lab.remote.has("app/src"));
    agent.call("read", json!({ "places": ["../.ssh/authorized_keys"] })).refuses("protected");
}

#[test]
fn an_agent_does_a_whole_task() {
    whole_task(Dialect::Current, "2026-07-28");
}

#[test]
fn so_does_one_whose_client_has_a_handshake() {
    whole_task(Dialect::Legacy, "2025-11-25");
}

#[test]
fn the_tools_are_few_small_and_true_and_check_their_arguments() {
    let lab = Lab::default();
    let mut agent = agent_in_app(&lab, Dialect::Current, "mkdir ./-d; echo text >./--help");
    let mut tools = agent.greeting["tools"].as_array().unwrap().clone();
    let with = |hint: &str| {
        let chosen = tools.iter().filter(|tool| tool["annotations"][hint] == true);
        chosen.map(|tool| tool["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(with("readOnlyHint"), "targets read list search outline changes fetch doctor");
    assert_eq!(
        with("destructiveHint"),
        "write edit patch copy move delete stage unstage undo exec job debug"
    );
    tools
        .iter_mut()
        .for_each(|tool| drop(tool.as_object_mut().unwrap().remove("outputSchema").unwrap()));
    let size = json!(tools).to_string().len();
    assert!(tools.len() == 20 && size < 12_000, "{size}");

    for (tool, arguments, complaint) in [
        ("delete", json!({ "places": ["-d"], "yes": true }), "no argument \"yes\""),
        ("write", json!({ "place": "f" }), "content is missing"),
        ("write", json!({ "place": "f", "content": ["a"] }), "content must be of the type string"),
        ("edit", json!({ "place": "f", "new": "a" }), "old text is missing"),
        ("list", json!({ "depth": 0 }), "--depth"),
        ("job", json!({ "action": "attach" }), "action is one of"),
        ("job", json!({ "action": "list", "until": "x" }), "list takes no until"),
        ("job", json!({ "action": "send", "job": "x" }), "nothing to send"),
    ] {
        agent.call(tool, arguments).refuses("invalid-input").says(complaint);
    }
    agent
        .call("read", json!({ "places": ["--help"], "offset": null, "raw": false }))
        .ok()
        .says("1\ttext");
    agent
        .call("exec", json!({ "command": "pwd; cat", "place": "-d", "wait": "" }))
        .ok()
        .says("/app/-d\n");
    agent.call("list", json!({ "depth": 1.0 })).ok().says("--help");
    agent.call("write", json!({ "place": "empty", "content": "", "mode": "700" })).ok();
    assert_eq!(lab.remote.sh("stat -c '%a %s' app/empty"), "700 0\n");
}

#[test]
fn a_write_overwrites_only_what_has_been_shown() {
    let lab = Lab::default();
    let mut agent = agent_in_app(
        &lab,
        Dialect::Current,
        r"seq 3 >f; seq 12000 >long; printf 'caf\351\n' >latin; : >empty",
    );
    let write = |agent: &mut Agent, place| {
        agent.call("write", json!({ "place": place, "content": "new\n" }))
    };
    write(&mut agent, "f").refuses("stale").says("not read all of it");
    agent.call("read", json!({ "places": ["f"], "offset": 2 })).ok();
    write(&mut agent, "f").refuses("stale");
    agent.call("read", json!({ "places": ["f"], "limit": 1 })).ok();
    // Its own changes keep a file known.
    agent.call("edit", json!({ "place": "f", "old": "2", "new": "two" })).ok();
    write(&mut agent, "./f").ok();
    write(&mut agent, "f").ok().says("unchanged");
    lab.remote.sh("echo theirs >>app/f");
    write(&mut agent, "f").refuses("stale").says("changed since you read it");
    agent.call("edit", json!({ "place": "f", "old": "new", "new": "newer" })).ok();
    write(&mut agent, "f").refuses("stale");
    assert_eq!(lab.remote.sh("cat app/f; rm app/f"), "newer\ntheirs\n");
    write(&mut agent, "f").ok().says("created");

    agent.call("read", json!({ "places": ["latin", "empty"] })).ok().says(r"caf\xe9");
    write(&mut agent, "latin").refuses("stale");
    write(&mut agent, "empty").ok();

    let (mut arguments, mut pages) = (json!({ "places": ["long"] }), 0);
    while let Some((_, rest)) =
        agent.call("read", arguments.clone()).ok().text.split_once("with offset ")
    {
        if pages < 2 {
            write(&mut agent, "long").refuses("stale");
        }
        arguments["offset"] = json!(rest.split(' ').next().unwrap().parse::<u64>().unwrap());
        pages += 1;
    }
    assert_eq!(pages, 3);
    write(&mut agent, "long").ok();
}

#[test]
fn answers_are_bounded_and_say_how_to_get_the_rest() {
    let lab = Lab::default();
    let files = r"seq 100000 >long; seq 5000000 >huge; printf 'a\r\nb' >dos; head -c 3000 /dev/zero >zeros; echo GIFT=1 >gift
        { head -c 1000000 /dev/zero | tr '\0' x; echo needle; } >wide
        { printf '\211PNG\r\n\032\n'; head -c 300000 /dev/urandom; } >picture";
    let mut agent = agent_in_app(&lab, Dialect::Current, files);
    let mut bounded = |tool, arguments| {
        let answer = agent.call(tool, arguments).ok();
        assert!(answer.text.len() <= 40_000, "{}", answer.text.len());
        answer
    };
    let all =
        bounded("read", json!({ "places": ["long", "huge", "dos", "zeros", "wide", "picture"] }));
    let image = &all.call["result"]["content"][1];
    assert_eq!(
        (&image["mimeType"], image["data"].as_str().unwrap().len()),
        (&json!("image/png"), 400_012)
    );
    let all = all
        .says("(100000 lines)\n1\t1\n")
        .says("for more …]\n99981\t99981\n")
        .says("\n-1\t5000000\n");
    let all = all
        .says("(2 lines, CRLF)\n1\ta\n2\tb\n")
        .says("zeros (binary")
        .says("the rest of this line is cut");
    assert!(all.fact("rest").is_null());
    bounded("read", json!({ "places": ["long"], "offset": -2 }))
        .says("\n99999\t99999\n100000\t100000");
    bounded("read", json!({ "places": ["wide"], "raw": true, "offset": -8 })).says("\nxneedle");
    bounded("read", json!({ "places": ["zeros"], "raw": true })).says(r"\u{0}\u{0}");
    bounded("read", json!({ "places": ["picture"], "raw": true, "limit": 1, "offset": 0 }))
        .says(r"\x89");
    assert!(
        bounded("read", json!({ "places": ["wide"], "raw": true })).says("with offset").text.len()
            > 30_000
    );
    bounded("read", json!({ "places": ["gift"] })).says("1\tGIFT=1");
    assert!(bounded("search", json!({ "query": "needle" })).says("xxneedle").text.len() < 1000);

    let output =
        bounded("exec", json!({ "command": "seq 100000" })).says("\n100000\nexit status: 0");
    assert!(output.text.starts_with("1\n2\n"));
    let rest = json!({ "places": [output.fact("rest")], "offset": 50_000, "limit": 1 });
    assert!(bounded("read", rest).text.ends_with(")\n50000\t50000"));
    bounded("exec", json!({ "command": r"printf 'a\377b\0caf\351'" })).says("a\\xffb\\0caf\\xe9\n");
    bounded("read", json!({ "places": ["dos"], "offset": 9 })).says("none is in that range");
    bounded("exec", json!({ "command": "cat huge" })).says("\n5000000\n");
    bounded("search", json!({ "query": "1", "places": ["huge"] })).says("narrow the search");
}

#[test]
fn a_search_is_stable_and_its_selection_is_refused_where_stale() {
    let lab = Lab::default();
    let files = "for n in $(seq 10 49); do mkdir d$n; echo old >d$n/f; done; echo OLD >shout; { seq 100000; echo old; } >zlarge";
    let mut agent = agent_in_app(&lab, Dialect::Current, files);
    let first = agent.call("search", json!({ "query": "old", "limit": 2 })).ok();
    assert_eq!(
        first.text,
        "42 lines in 42 files\nd10/f\n1:old\n\nd11/f\n1:old\nnote: cut after 2 results; there are more"
    );
    let found = agent.call("search", json!({ "query": "old" })).ok();
    let files: Vec<_> = found.text.lines().filter(|line| line.ends_with("/f")).collect();
    assert!(files.len() == 40 && files.is_sorted());

    lab.remote.sh("cd app; echo more >>d20/f; echo old >later");
    let edit = agent
        .call("edit", json!({ "place": found.fact("selection"), "new": "$1" }))
        .says("note: d20/f: it has changed");
    assert_eq!(edit.fact("error"), &json!({ "code": "stale", "effect": "partial" }));
    assert_eq!(
        lab.remote.sh("cd app; grep -ril old . | sort; cat d10/f"),
        "./d20/f\n./later\n./shout\n$1\n"
    );
    let found = agent.call("search", json!({ "query": "old" })).ok();
    agent
        .call("edit", json!({ "place": found.fact("selection"), "new": "x" }))
        .ok()
        .says("left 1 match in another case");
    agent.call("edit", json!({ "place": "SEARCH#1", "new": "x" })).refuses("not-found");
    agent
        .call("search", json!({ "query": "mo.e" }))
        .ok()
        .says("no match")
        .says("suggestion: as a regex")
        .says("2:more");
}

#[test]
fn calls_run_at_once_report_progress_and_can_be_cancelled() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::WAN);
    lab.remote.sh("seq -f 'line %g.' 20 >f; head -c 15000000 /dev/urandom >bulk; seq 9 | tee a >b");
    let mut agent = Agent::start(&lab, Dialect::Current, "--at far");
    let call = |name: &str, arguments: Value| json!({ "name": name, "arguments": arguments });
    let nobody = |question: &str| panic!("asked: {question}");

    let edit = |n| {
        call(
            "edit",
            json!({ "place": "f", "old": format!("line {n}."), "new": format!("done {n}.") }),
        )
    };
    let mut calls =
        vec![call("exec", json!({ "command": "while grep -q line f; do sleep 0.05; done" }))];
    calls.extend((1..=20).map(edit));
    assert_eq!(
        agent.exchange(calls, nobody).into_iter().map(|answer| answer.ok()).collect::<Vec<_>>()[0]
            .fact("status"),
        0
    );
    assert_eq!(lab.remote.sh("cat f"), lab.remote.sh("seq -f 'done %g.' 20"));

    for (tool, arguments) in [
        ("read", json!({ "places": ["a", "b", "f"] })),
        ("search", json!({ "query": "done", "places": ["f"] })),
        ("edit", json!({ "place": "a", "old": "1", "new": "one" })),
        ("write", json!({ "place": "b", "content": "new" })),
        ("exec", json!({ "command": "true" })),
    ] {
        assert_eq!(
            link.round_trips(|| drop(agent.call(tool, arguments.clone()).ok())),
            1,
            "{tool}"
        );
    }

    let copied =
        agent.call("copy", json!({ "sources": ["bulk"], "destination": "local:bulk" })).ok();
    assert_eq!(copied.call["progress"].as_array().unwrap().last().unwrap()[1], 15_000_000.0);
    lab.remote.sh("mkfifo never");
    let mut endless = call("exec", json!({ "command": "echo $$ >pids; exec cat never" }));
    endless["cancel"] = json!(true);
    assert!(agent.exchange(vec![endless], nobody)[0].call["result"].is_null());
    let pid = crate::pids(&lab, 1)[0];
    wait_until("the command has ended", || !is_alive(pid));
    agent.call("list", json!({})).ok();
}

#[test]
fn a_client_may_leave_before_its_first_call() {
    let lab = Lab::default();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
    });
    let probe = json!({ "jsonrpc": "2.0", "id": 1, "method": "server/discover", "params": { "_meta": meta } });
    let run = lab.run(&format!("echo '{probe}' | ctl mcp --at box")).ok().says("supportedVersions");
    assert_eq!(run.stderr, "");
}

/// Without the official client, which hides these messages.
#[test]
fn a_call_that_waits_for_a_form_reports_progress_and_withdraws_it_when_cancelled() {
    let lab = Lab::default();
    lab.remote.sh(&format!("mkdir app; cd app; {PROJECT}"));
    let mut command = lab.ctl_command(&["mcp", "--at", "box:app"]);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut messages = BufReader::new(server.stdout.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut say = |mut message: Value| {
        message["jsonrpc"] = json!("2.0");
        writeln!(input, "{message}").unwrap();
    };
    let client = json!({ "name": "test", "version": "1" });
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} }, "clientInfo": client });
    say(json!({ "id": "hello", "method": "initialize", "params": hello }));
    assert_eq!(messages.next().unwrap()["id"], "hello");
    say(json!({ "method": "notifications/initialized" }));
    let call = json!({ "name": "delete", "arguments": { "places": ["src"] }, "_meta": { "progressToken": 7 } });
    say(json!({ "id": "call", "method": "tools/call", "params": call }));

    let is_no_progress = |message: &Value| message["method"] != "notifications/progress";
    let form = messages.find(is_no_progress).unwrap();
    assert_eq!(form["method"], "elicitation/create");
    assert_eq!(messages.next().unwrap()["params"]["progressToken"], 7);
    say(json!({ "method": "notifications/cancelled", "params": { "requestId": "call" } }));
    let withdrawal = messages.find(is_no_progress).unwrap();
    assert_eq!(withdrawal["method"], "notifications/cancelled");
    assert_eq!(withdrawal["params"]["requestId"], form["id"]);
    drop(input);
    assert!(server.wait().unwrap().success() && lab.remote.has("app/src"));
}
