use std::process::Stdio;

use longreach_lab::{Lab, Run, ServerOptions, Shape, is_alive, signal, wait_until};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{OTHER_MACHINE, STUBBORN, parent_of, pids};

const JOBS: &str = ".local/state/longreach/jobs";

fn status(lab: &Lab, name: &str) -> Value {
    lab.ctl(&format!("job status box:{name} --json")).ok().last_json()
}

#[test]
fn a_job_outlives_everything_and_another_machine_picks_it_up() {
    let lab = Lab::default();
    let helper = lab.helper_pid("box");
    let id = lab.sh(
        "ctl job start box -e WHO=you -c 'echo hello $WHO; read word; echo \"$word\" >&2; exit 5'",
    );
    assert!(id.starts_with("job:ssh://box/"), "{id}");
    let (id, name) = (id.trim(), id.trim().rsplit('/').next().unwrap());
    signal(helper, Signal::SIGKILL);
    lab.ctl("disconnect").ok();

    let elsewhere =
        "export HOME=$PWD/other XDG_RUNTIME_DIR=$PWD/other LONGREACH_NO_HOLDER=1; mkdir -p other";
    let there = |arguments: &str| lab.run(&format!("{elsewhere}; ctl {arguments}"));
    let listed = there("job list box --json").ok().last_json();
    let pid = listed["pid"].as_u64().unwrap();
    assert_eq!([&listed["id"], &listed["state"]], [id, "running"]);
    assert_eq!(
        listed["identity"],
        lab.ctl(&format!("read process:box:{pid} --json")).last_json()["identity"]
    );

    there(&format!("job wait {id} --timeout 0.1")).exits(124).says("is still running");
    there(&format!("job remove {id}")).refuses("busy");
    there("disconnect box --purge").refuses("busy");
    there(&format!("job send {id} goodbye --enter")).ok();
    there(&format!("job wait {id}")).exits(5).says("exited with status 5");
    assert_eq!(there(&format!("--at box job logs {name}")).ok().stdout, "hello you\ngoodbye\n");
    there(&format!("job send {id} late")).refuses("input-closed");
    lab.ctl(&format!("job start box --name {name} -- touch twice")).refuses("already-exists");

    there(&format!("job remove {id}")).ok();
    lab.ctl(&format!("job status {id}")).refuses("not-found");
    lab.ctl(&format!("job wait {id}")).exits(125).says("[not-found]");
    lab.ctl("job start box --name none -- no-such-program").refuses("command-not-found");
    assert_eq!(lab.remote.sh(&format!("ls -A {JOBS}; ls")), "");

    lab.sh("ctl job wait $(ctl job start box -- true); ctl disconnect box --purge");
    assert_eq!(lab.remote.sh("find .local/state -mindepth 1"), "");
}

#[test]
fn logs_are_read_by_tail_and_by_cursor_without_a_gap_or_a_repeat() {
    let lab = Lab::default();
    lab.ctl("job start box --name j -c 'for n in $(seq 60); do seq -f \"$n é %g\" 300; sleep 0.01; done'").ok();
    let (mut gathered, mut cursor) = (String::new(), 0);
    loop {
        let lines = lab.ctl(&format!("job logs box:j --json --cursor {cursor}")).ok().json();
        let last = lines.last().unwrap();
        gathered.extend(lines.iter().filter_map(|line| line["text"].as_str()));
        cursor = last["cursor"].as_u64().unwrap();
        if last["state"] == "exited" {
            break;
        }
    }
    let whole = lab.sh("for n in $(seq 60); do seq -f \"$n é %g\" 300; done");
    assert!(gathered == whole && lab.sh("ctl job logs box:j --follow") == whole);
    assert_eq!(
        lab.ctl("job logs box:j --tail 2").ok().says(&format!("cursor: {cursor};")).stdout,
        "60 é 299\n60 é 300\n"
    );
    lab.ctl(&format!("job logs box:j --cursor {}", cursor + 1)).refuses("stale");
    lab.ctl("job logs box:j --screen").refuses("wrong-kind");
}

#[test]
fn a_log_is_bounded_and_says_what_was_dropped_for_its_limit_or_a_full_disk() {
    let prepare = "mkdir -p .local/state; mount -t tmpfs -o size=2m,uid=60123 none .local/state";
    let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
    let whole = lab.sh("seq 1000000");
    for (name, options, most) in [("limited", "--log-limit 1", 1 << 20), ("full", "", 2 << 20)] {
        lab.run(&format!(
            "ctl job wait $(ctl job start box --name {name} {options} -c 'seq 1000000; exit 3')"
        ))
        .exits(3);
        let (mut cursor, mut kept) = (0, 0);
        for line in lab.ctl(&format!("job logs box:{name} --json")).ok().json() {
            let text = line["text"].as_str().unwrap_or_default();
            assert!(whole[cursor..].starts_with(text), "{name}");
            kept += text.len();
            cursor += text.len() + line["dropped"].as_u64().unwrap_or(0) as usize;
        }
        assert!(cursor == whole.len() && (900_000..=most).contains(&kept), "{name}: {kept}");
        lab.ctl(&format!("job logs box:{name} >/dev/null")).ok().says("MiB of output were dropped");
    }
    assert_eq!(lab.sh("ctl job logs box:limited --tail 1"), "1000000\n");
    lab.ctl("job wait box:limited --until ^77$").exits(3).says("had been dropped");
    // With no room at all there, the next job is kept in the temporary directory.
    assert_eq!(lab.sh("ctl job logs -f $(ctl job start box -- echo fits)"), "fits\n");
}

#[test]
fn a_wait_returns_at_a_line_and_goes_on_from_there() {
    let lab = Lab::default();
    let script =
        r#"printf "\033[32mready\033[m 1\nready 2\nName: "; read name; echo "hello $name""#;
    lab.ctl(&format!("job start box --tty --name j -c '{script}'")).ok();
    let first = lab.ctl(r"job wait box:j --until '^ready \d$' --json").ok().last_json();
    assert_eq!([&first["matched"], &first["state"]], ["ready 1", "running"]);
    assert_eq!(
        lab.sh(&format!("ctl job wait box:j --until ready --cursor {}", first["cursor"])),
        "ready 2\n"
    );
    lab.ctl("job wait box:j --until 'Name: $'").ok();
    lab.ctl("job wait box:j --until hello --timeout 0.1").exits(124).says("still running");
    lab.ctl("job wait box:j --until '('").exits(125).says("[invalid-input]");
    let cursor = &lab.ctl("job send box:j you --enter --json").ok().last_json()["cursor"];
    assert_eq!(
        lab.sh(&format!("ctl job wait box:j --until hello --cursor {cursor}")),
        "hello you\n"
    );
    lab.ctl("job wait box:j --until never").exits(1).says("no line has matched");
}

#[test]
fn a_lost_connection_is_never_the_jobs_failure() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::GIGABIT);
    lab.ctl("job start far --name j -c 'echo one; read word; echo two; read word; exit 9'").ok();
    let start = |script: &str| {
        lab.command("sh").args(["-c", script]).stderr(Stdio::piped()).spawn().unwrap()
    };
    let followers =
        [start("exec ctl job logs -f far:j >log"), start("exec ctl job wait far:j >/dev/null")];
    for expected in ["one\n", "one\ntwo\n"] {
        wait_until(expected, || {
            std::fs::read_to_string(lab.work.join("log")).is_ok_and(|log| log == expected)
        });
        link.cut();
        lab.ctl("job send box:j --enter").ok();
    }
    for (follower, status) in followers.into_iter().zip([0, 9]) {
        Run::new("a follower".into(), follower.wait_with_output().unwrap()).exits(status);
    }
    assert_eq!(lab.sh("cat log"), "one\ntwo\n");

    lab.sh("ctl job start far --name k -- sleep 600; ctl disconnect far");
    link.refuse(true);
    lab.ctl("job wait far:k").exits(125).says("[unreachable]").says("says nothing of the job");
    assert_eq!(status(&lab, "k")["state"], "running");
}

#[test]
fn input_keys_and_signals_arrive() {
    let lab = Lab::default();
    lab.sh("head -c 9000000 /dev/urandom >data; ctl job start box --name sink -c 'cat >copy'
        ctl job send box:sink <data; ctl job send box:sink -k x -k Enter -k C-d; ctl job wait box:sink
        echo x >>data; ctl read box:copy | cmp - data");
    lab.sh("ctl job wait $(ctl job start box --no-stdin -- cat); ctl job wait $(ctl job start box --no-stdin --tty -- cat)");
    for (options, how, status) in [
        ("", "--key C-c", 130),
        ("--tty", "--key C-c", 130),
        ("--tty", "--eof", 0),
        ("", "--signal usr1", 138),
    ] {
        lab.run(&format!(
            "job=$(ctl job start box {options} -- cat); ctl job send $job {how}; ctl job wait $job"
        ))
        .exits(status);
    }
    lab.sh("job=$(ctl job start box -- cat); echo piped | ctl job send $job --eof; ctl job wait $job --until piped");
    lab.ctl("job send box:sink --key Hyper").exits(2).says("a key is");
}

#[test]
fn a_job_on_a_terminal_has_a_rendered_screen() {
    let lab = Lab::default();
    lab.remote.sh("seq -f 'line %g.' 99 >lines");
    // `less` asks for the application form of the cursor keys.
    lab.sh("ctl job start box --tty --size 40x4 --name pager -- less -Ps: lines; ctl job wait box:pager --until 'line 3'
        ctl job send box:pager --key Down --key Down; ctl job wait box:pager --until 'line 5'");
    wait_until("it has drawn", || {
        lab.sh("ctl job logs box:pager --screen") == "line 3.\nline 4.\nline 5.\n:\n"
    });

    let title =
        r#"printf "\033]0;"; head -c 60000000 /dev/zero | tr "\0" x; printf "\adone"; sleep 600"#;
    lab.sh(&format!("ctl job wait $(ctl job start box --tty --log-limit 1 --name title -c '{title}') --until done"));
    let keeper = parent_of(status(&lab, "title")["pid"].as_u64().unwrap()).unwrap().0;
    assert!(longreach_lab::peak_memory(keeper) < 32 << 20);

    // It asks where the caret is, and no terminal is attached to say.
    let script = r#"stty raw -echo; printf "gone\033[2J\033[2;3H\033[6n"; printf "%s" "$(head -c 6 | tr -d "\033")""#;
    lab.sh(&format!("ctl job wait $(ctl job start box --tty --name asks -c '{script}')"));
    let screen = &lab.ctl("job logs box:asks --screen --json").ok().json()[0];
    assert_eq!(
        (&screen["text"], &screen["caret"]),
        (&json!("\n  [2;3R\n"), &json!({ "row": 1, "column": 7 }))
    );
}

#[test]
fn stop_ends_the_whole_tree_and_what_an_ended_job_left() {
    let lab = Lab::default();
    Run::of(&mut lab.ctl_command(&["job", "start", "box", "--name", "j", "-c", STUBBORN])).ok();
    let tree = pids(&lab, 3);
    let keeper = parent_of(status(&lab, "j")["pid"].as_u64().unwrap()).unwrap().0;
    let stopped = lab.ctl("job stop box:j --grace 0.1 --json").ok().last_json();
    assert_eq!([&stopped["state"], &stopped["signal"]], ["stopped", "SIGTERM"]);
    assert!(!tree.into_iter().any(is_alive));
    wait_until("its keeper has gone", || !is_alive(keeper));

    lab.remote.sh("rm pids");
    lab.sh("ctl job wait $(ctl job start box --name daemon -c 'setsid sleep 600 & echo $! >pids')");
    assert_eq!(status(&lab, "daemon")["leftovers"], true);
    lab.ctl("job remove box:daemon").refuses("busy");
    assert_eq!(lab.ctl("job stop box:daemon --json").ok().last_json()["state"], "exited");
    assert!(!is_alive(pids(&lab, 1)[0]));

    lab.remote.sh("rm pids");
    lab.ctl("job start box --timeout 1 -c 'sleep 600 & echo $! >pids'").ok();
    let leftover = pids(&lab, 1)[0];
    wait_until("the timeout has ended it too", || !is_alive(leftover));

    lab.ctl("job start box --name last -- sleep 600").ok();
    lab.ctl("job stop box:none box:last")
        .exits(4)
        .says("no job named none")
        .says("box/last was stopped");

    // An interactive shell ignores TERM.
    lab.sh("ctl job start box --tty --name shell -e PS1=ready -- bash --norc; ctl job wait box:shell --until ready");
    lab.ctl("job stop box:shell --grace 600").ok().says("SIGHUP");
}

#[test]
fn after_a_reboot_a_job_is_lost_and_a_reused_pid_is_never_signalled() {
    let lab = Lab::with(&ServerOptions { prepare: OTHER_MACHINE, ..Default::default() });
    let start = |name: &str| {
        lab.sh(&format!("ctl job start box --name {name} -c 'echo so far; exec sleep 600'; ctl job wait box:{name} --until so"));
        status(&lab, name)["pid"].as_u64().unwrap()
    };
    let lose_keeper = |name: &str, pid| {
        signal(parent_of(pid).unwrap().0, Signal::SIGKILL);
        wait_until("it is orphaned", || status(&lab, name)["state"] == "orphaned");
    };
    let (orphan, first) = (start("orphan"), start("reused"));
    lose_keeper("orphan", orphan);
    lab.ctl("job stop box:orphan").ok().says("is lost");
    assert!(!is_alive(orphan));

    lose_keeper("reused", first);
    signal(first, Signal::SIGKILL);
    let successor = start("survivor");
    lab.remote
        .sh(&format!("sed -i 's/\"pid\":{first}/\"pid\":{successor}/' {JOBS}/reused/job.json"));
    lab.ctl("job stop box:reused").ok().says("is lost");
    assert!(is_alive(successor));

    // Now its PID and its start ticks are both those of a live process, of another boot.
    std::fs::write(lab.remote.home.with_file_name("boot_id"), "another-boot\n").unwrap();
    assert_eq!(status(&lab, "survivor")["state"], "lost");
    lab.ctl("job wait box:survivor").exits(125).says("[lost]");
    assert_eq!(lab.sh("ctl job logs box:survivor --follow"), "so far\n");
    lab.sh("ctl job stop box:survivor; ctl job remove box:survivor box:reused");
    assert!(is_alive(successor));
    signal(successor, Signal::SIGKILL);
}

/// Jobs outlive the release that started them, so these texts must stay readable as they are.
#[test]
fn format_one_is_read_and_a_job_of_another_machine_is_left_alone() {
    let lab = Lab::default();
    let record = r#"{"format":1,"program":{"arguments":[[108,115],[45,108]]},"directory":[47],"has_terminal":true,
        "grace":{"secs":5,"nanos":0},"started":{"seconds":1,"nanoseconds":0},"host":"node7","pid":1,"identity":"boot:9","keeper":"k"}"#;
    let ending = r#"{"exit":{"status":143,"signal":"SIGTERM","cause":"timed-out","survivors":0},"time":{"seconds":2,"nanoseconds":0},"output_bytes":8}"#;
    let screen = r#"{"size":{"rows":1,"columns":9},"rows":["kept"],"caret":[0,4],"paint":"kept","cursor":8}"#;
    lab.remote.sh(&format!(
        "umask 077; mkdir -p {JOBS}; cd {JOBS}; mkdir old shared later broken; echo '{record}' | tee old/job.json >shared/job.json
        cd old; echo '{ending}' >ending.json; echo '{screen}' >screen.json; echo kept >log-3
        echo '{{\"format\":2}}' >../later/job.json; : >../broken/job.json"
    ));
    let old = status(&lab, "old");
    assert_eq!(
        [&old["command"], &old["state"], &old["ended"]],
        ["ls -l", "timed-out", "1970-01-01T00:00:02Z"]
    );
    assert_eq!(
        lab.ctl("job logs box:old").ok().says("3 B of output").stdout,
        lab.sh("ctl job logs box:old --screen")
    );

    assert_eq!(status(&lab, "shared")["state"], "elsewhere");
    lab.ctl("job remove box:shared").refuses("lost").says("another machine");
    lab.ctl("job status box:shared").ok().says("host       node7");
    let mut agent = longreach_lab::Agent::start(&lab, longreach_lab::Dialect::Current, "--at box");
    for action in ["status", "wait", "stop", "remove"] {
        let answer = agent.call("job", serde_json::json!({ "action": action, "job": "shared" }));
        assert!(!answer.says("another machine").call.to_string().contains("node7"), "{action}");
    }
    lab.ctl("job list box").ok().says("box/old").says("a later release").says("the job broken");
    lab.ctl("job remove --force box:shared box:broken").ok();
}
