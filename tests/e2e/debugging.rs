//! `debug`, with the real debugpy and lldb.

use longreach_lab::{Dialect, Lab, python_tool, wait_until};
use serde_json::json;

use crate::agent_in_app;

const PYTHON: &str = r#"import os, subprocess, sys, time
def double(number):
    result = number * 2
    return result
rows = {"path": os.getcwd(), "greeting": os.environ.get("GREETING")}
print("arguments", sys.argv[1:], flush=True)
for index in range(5):
    total = double(index)
if sys.argv[1:] == ["fail"]:
    raise ValueError("no good")
if sys.argv[1:] == ["stay"]:
    subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 600"], start_new_session=True)
    while True: time.sleep(0.01)
sys.exit(3)
"#;

const C: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
struct point { int x, y; };
int add(struct point point) {
    return point.x + point.y;
}
int main(int count, char **words) {
    struct point point = { 3, 4 };
    printf("%s %d\n", getenv("GREETING"), add(point));
    if (count > 1 && *words[1] == 'c') abort();
    if (count > 1) { if (!fork()) setsid(); for (;;) sleep(1); }
    return 5;
}
"#;

/// Does what the protocol allows and neither real adapter does. As `late`, it cannot start its program.
const ADAPTER: &str = r#"import json, sys
def send(**message):
    text = json.dumps(dict(message, seq=0))
    print(f"Content-Length: {len(text)}\r\n\r\n{text}", end="", flush=True)
def answer(success=True, **body):
    send(type="response", request_seq=request["seq"], command=command, success=success, body=body)
def event(name, **body):
    send(type="event", event=name, body=body)
while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    request = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    command = request["command"]
    if command == "initialize":
        answer(supportsConfigurationDoneRequest=request["arguments"]["adapterID"] == "late")
    elif command == "configurationDone":
        answer(False, error={"id": 1, "format": "no {what} in {it}", "variables": {"what": "code"}})
    else:
        answer()
    if command == "launch":
        event("initialized")
    if command == "setExceptionBreakpoints":
        event("stopped", reason="entry", threadId=1)
        event("continued", threadId=2, allThreadsContinued=False)
"#;

fn python_lab() -> Lab {
    let lab = Lab::default();
    lab.write("work/main.py", PYTHON);
    lab.sh(&format!(
        "ctl copy main.py box:app/; ctl copy '{}'/python*/site-packages/debugpy box:modules/",
        python_tool("lib").display()
    ));
    lab.remote.sh("echo 'export PYTHONPATH=~/modules' >.profile");
    lab
}

#[track_caller]
fn assert_nothing_is_left(lab: &Lab) {
    assert_eq!(
        (lab.remote.strays(), lab.sh("ctl job list box; ls ~/.local/state/longreach/debug")),
        (vec![], String::new())
    );
}

#[test]
fn a_python_session_lasts_across_commands_and_connections() {
    let lab = python_lab();
    let debug = |arguments: &str| lab.ctl(&format!("debug {arguments}"));
    let launched =
        debug("launch box:app -e GREETING=hi --break 'main.py:8 if index == 2' -- main.py 'a $b'")
            .ok();
    launched
        .says("breakpoint at box:app/main.py:8\n")
        .says("stopped in <module> at box:app/main.py:8 (breakpoint)")
        .says("     7  for index in range(5):\n>    8      total = double(index)\n");
    debug("launch box:app -- main.py").refuses("already-exists").says("debug stop");
    lab.ctl("disconnect").ok();

    debug("step box --into").ok().says("stopped in double at box:app/main.py:3 (step)");
    assert_eq!(
        debug("stack box").ok().stdout,
        "0   double at box:app/main.py:3\n1   <module> at box:app/main.py:8\n"
    );
    debug("step box").ok().says(">    4");
    debug("variables box").ok().says("number: int = 2\nresult: int = 4\n");
    let rows = debug("evaluate box --frame 1 --json -- rows").ok().last_json();
    let parts = debug(&format!("variables box --reference {}", rows["reference"])).ok();
    parts.says(&format!("'{}/app'", lab.remote.home.display())).says("'hi'");
    debug("evaluate box -- missing").refuses("debugger").says("NameError");
    debug("variables box --frame 9").refuses("debugger").says("no frame 9");
    debug("step box --out").ok().says("in <module>");

    // The name now stands for another machine, which has no session and takes none away.
    let elsewhere = lab.server("elsewhere", &Default::default());
    lab.write(
        "other_config",
        format!(
            "Host box\nPort {}\nHostKeyAlias elsewhere\nInclude {}",
            elsewhere.port,
            lab.ssh_config.display()
        ),
    );
    debug("wait box --ssh-config ~/other_config").refuses("not-found");

    debug("break box:app/main.py:3").ok().says("main.py:3").says("main.py:8");
    debug("break box:app/mian.py:3").refuses("not-found");
    let stop = debug("continue box --json").ok().last_json();
    assert_eq!(
        (&stop["line"], &stop["place"]),
        (&json!(3), &json!(format!("ssh://box{}/app/main.py", lab.remote.home.display())))
    );
    debug("break box:app/main.py:3 --remove").ok();
    debug("continue box").ok().says("SystemExit: 3");
    debug("continue box").ok().says("ended with status 3");
    debug("stack box").refuses("not-found");
    assert_nothing_is_left(&lab);

    debug("launch box:app -- python3 -m main fail")
        .ok()
        .says("arguments ['fail']")
        .says("main.py:10")
        .says("no good");
    debug("stop box").ok();
    assert_nothing_is_left(&lab);
}

#[test]
fn an_agent_pauses_and_stops_a_program_that_runs_on() {
    let lab = python_lab();
    let mut agent = agent_in_app(&lab, Dialect::Current, "");
    let mut debug = |arguments| agent.call("debug", arguments);
    debug(json!({ "action": "launch", "command": ["main.py", "stay"], "breakpoints": ["main.py:11"] })).ok().says("at main.py:11");
    debug(json!({ "action": "evaluate", "expression": "-total" })).ok().says("-total: int = -8");
    assert_eq!(
        debug(json!({ "action": "continue", "timeout": 0.1 })).ok().fact("state"),
        "running"
    );
    debug(json!({ "action": "variables" })).refuses("busy");
    wait_until("its child has started", || lab.remote.strays().concat().contains("sleep 600"));
    debug(json!({ "action": "pause" })).ok().says("(pause)");
    debug(json!({ "action": "stop" })).ok();
    assert_nothing_is_left(&lab);
    debug(json!({ "action": "launch", "command": ["../modules/debugpy/__main__.py"] }))
        .refuses("protected");
}

#[test]
fn a_native_program_is_debugged_with_lldb() {
    let lab = Lab::default();
    lab.write("work/sum.c", C);
    lab.sh("ctl copy sum.c box:app/; ctl exec box:app -- cc -g -o sum sum.c");
    let debug = |arguments: &str| lab.ctl(&format!("debug {arguments}"));
    debug("launch box:app -b sum.c:6 -e GREETING=hi -- sum")
        .ok()
        .says("stopped in add at box:app/sum.c:6")
        .says(">    6      return point.x");
    debug("stack box").ok().says("1   main at box:app/sum.c:10");
    let point = debug("variables box --json").ok().json().remove(0);
    debug(&format!("variables box --reference {}", point["reference"]))
        .ok()
        .says("x: int = 3\ny: int = 4\n");
    debug("evaluate box -- 'point.x * 10'").ok().says("= 30");
    debug("step box --out").ok().says("in main");
    debug("continue box").ok().says("hi 7").says("ended with status 5");
    assert_nothing_is_left(&lab);

    debug("launch box:app --name one -- ./sum crash")
        .ok()
        .says("in main at box:app/sum.c:11")
        .says("SIGABRT");
    debug("evaluate box --name one -- count").ok().says("= 2");
    debug("launch box:app --name two --timeout 0.5 -- ./sum stay").ok().says("running");
    wait_until("it has forked", || lab.remote.strays().concat().matches("sum stay").count() == 2);
    debug("pause box --name two").ok().says("sum.c:12");
    lab.sh("ctl debug stop box --name one; ctl debug stop box --name two");
    assert_nothing_is_left(&lab);

    debug("launch box:app -- sum.c").refuses("debugger");
    debug("launch box:app -- none").refuses("not-found");
    assert_nothing_is_left(&lab);
}

#[test]
fn adapters_are_rows_and_a_missing_one_is_named() {
    let lab = Lab::default();
    lab.remote.sh(": >main.py; : >main.zz");
    lab.ctl("debug launch box -- main.py")
        .refuses("command-not-found")
        .says("no debug adapter debugpy");
    lab.ctl("debug launch box --adapter other -- main.py")
        .refuses("invalid-input")
        .says("debugpy, lldb");
    let row = "\u{feff}[[adapter]]\r\nname = 'own'\r\nextensions = ['zz']\r\nprograms = 'echo'\r\narguments = ['out of order']\r\nlaunch = {}";
    lab.write(".config/longreach/adapters.toml", row);
    lab.ctl("debug launch box -- main.zz").refuses("debugger").says("has ended: out of order");
    assert_nothing_is_left(&lab);
    lab.write(".config/longreach/config.toml", "[targets.box]\nread_only = true");
    lab.ctl("debug launch box -- main.zz").refuses("protected");
}

#[test]
fn other_adapters_are_spoken_to_as_the_protocol_says() {
    let lab = Lab::default();
    lab.write("work/adapter.py", ADAPTER);
    lab.ctl("copy adapter.py box:").ok();
    let row = |name| {
        format!(
            "[[adapter]]\nname = '{name}'\nprograms = 'python3'\narguments = ['adapter.py']\nlaunch = {{}}\n"
        )
    };
    lab.write(".config/longreach/adapters.toml", ["late", "plain"].map(row).concat());

    lab.ctl("debug launch box --adapter late -- adapter.py")
        .refuses("debugger")
        .says("no code in {it}");
    lab.ctl("debug launch box --adapter plain -b 'adapter.py:1 if x' -- adapter.py")
        .refuses("unsupported");
    assert_nothing_is_left(&lab);
    // It takes no `configurationDone`, and one of its threads goes on by itself.
    lab.ctl("debug launch box --adapter plain -- adapter.py").ok().says("(entry)");
    lab.ctl("debug break 'box:adapter.py:1 if x'").refuses("unsupported").says("no conditional");
    lab.ctl("debug break box:adapter.py:1").ok();
    lab.ctl("debug wait box").ok().says("(entry)");
    let debugger = lab.client().build().debugger(&"box:".parse().unwrap(), "debug").unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let report = runtime.block_on(debugger.wait(std::time::Duration::MAX)).unwrap();
    std::assert_matches!(report.state, longreach::DebugState::Stopped(stop) if stop.thread == 1);
    drop(runtime);
    lab.ctl("debug stop box").ok();
    assert_nothing_is_left(&lab);
}
