use std::io::{Read, Write};
use std::process::Stdio;
use std::time::Duration;

use longreach::{Code, Command, Ending, Event};
use longreach_lab::{Lab, Run, ServerOptions, Shape, is_alive, signal, wait_until};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::{STUBBORN, parent_of, pids};

/// Runs a script, and returns once `ctl` knows that it has started.
fn started(lab: &Lab, options: &str, script: &str) -> std::process::Child {
    let mut command = lab.ctl_command(&["exec", "-c", &format!("printf .; {script}")]);
    command.args(options.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child
}

#[test]
fn arguments_variables_and_the_directory_arrive_exactly() {
    let lab = Lab::default();
    lab.remote.sh("mkdir 'a $b'; printf 'echo no shebang \"$1\"' >plain; chmod +x plain");
    let odd = r#"'' 'a b' '$(touch pwned)' '*' -n "it's" "$(printf 'x\ny\351')""#;
    let printed = lab.ctl(&format!("exec box -- printf '[%s]' {odd}")).ok();
    assert_eq!(printed.bytes, b"[][a b][$(touch pwned)][*][-n][it's][x\ny\xe9]");

    let directory = format!("{}/a $b\n", lab.remote.home.display());
    for place in ["'box:a $b'", "--at box 'a $b'", "--at 'box:a $b'"] {
        assert_eq!(lab.ctl(&format!("exec {place} -- printenv PWD")).ok().stdout, directory);
        assert_eq!(lab.ctl(&format!("exec {place} -c 'pwd -P'")).ok().stdout, directory);
    }
    assert_eq!(
        lab.sh("MINE=here ctl exec box -e 'A=1=$x' -e MINE -- printenv A MINE"),
        "1=$x\nhere\n"
    );
    assert_eq!(lab.sh("ctl exec box -- ./plain x"), "no shebang x\n");
    // Each command starts fresh.
    assert_eq!(
        lab.sh("ctl exec box -c 'export A=1; cd /'; ctl exec box -c 'echo \"[$A]\"; ls -d plain'"),
        "[]\nplain\n"
    );
    assert_eq!(lab.sh("ctl exec . -- pwd"), format!("{}\n", lab.work.display()));
}

#[test]
fn the_status_is_the_commands_own_and_a_failure_of_ours_is_told_apart() {
    let lab = Lab::default();
    for (script, status) in
        [("exit 0", 0), ("exit 255", 255), ("exit 127", 127), ("kill -9 $$", 137)]
    {
        assert_eq!(lab.ctl(&format!("exec box -c '{script}'")).exits(status).stderr, "");
    }
    let killed = lab.ctl("exec box --json -c 'kill -SEGV $$'").exits(139).last_json();
    assert_eq!(
        [&killed["state"], &killed["status"], &killed["signal"]],
        [&json!("exited"), &json!(139), &json!("SIGSEGV")]
    );

    // A directory here of that name must not turn a mistyped target into a local command.
    lab.sh("mkdir bax");
    for (arguments, status, code) in [
        ("box -- no-such-program", 127, "command-not-found"),
        ("box -- ./no-such-program", 127, "command-not-found"),
        ("box -- /etc/passwd", 126, "cannot-run"),
        ("box:missing -- true", 125, "not-found"),
        ("ssh://bax/ -- true", 125, "unknown-target"),
        ("-- true", 125, "invalid-input"),
        ("box", 125, "invalid-input"),
        ("box --timeout soon -- true", 125, "invalid-input"),
        ("box -e =x -- true", 125, "invalid-input"),
        ("box --wait 1 --name ../x -- true", 125, "invalid-input"),
    ] {
        let error = lab.ctl(&format!("--json exec {arguments}")).exits(status).last_json();
        assert_eq!(
            [&error["error"]["code"], &error["error"]["effect"]],
            [code, "not-applied"],
            "{arguments}"
        );
    }
    lab.add_host("bax", &lab.remote, 1, "");
    lab.ctl("exec bax -- touch here").exits(125).says("[unreachable]");
    assert!(!lab.work.join("bax/here").exists());
}

#[test]
fn the_streams_stay_apart_and_carry_any_bytes() {
    let lab = Lab::default();
    let both = lab.ctl("exec box -c 'echo out; echo err >&2'").ok();
    assert_eq!((&*both.stdout, &*both.stderr), ("out\n", "err\n"));
    assert_eq!(
        lab.sh("ctl exec box --merge -c 'for n in 1 3 5; do echo $n; echo $((n + 1)) >&2; done'"),
        "1\n2\n3\n4\n5\n6\n"
    );
    lab.sh("(head -c 9000000 /dev/urandom; seq 900000) >in; ctl exec box -c 'tee /dev/stderr' <in >out 2>err; cmp in out; cmp in err");

    // Each line is awaited before the next is sent, so nothing can be held back.
    lab.sh("mkfifo up down; ctl exec box -- cat <up >down & exec 3>up 4<down
        for word in a b c; do echo $word >&3; read echoed <&4; test $echoed = $word; done; exec 3>&-; wait $!");

    let lines = lab.ctl(r#"exec box --json -c 'printf "\303"; sleep 0.2; printf "\251"; sleep 0.2; printf "\377" >&2'"#).ok().json();
    assert_eq!(
        lines[..2],
        [
            json!({ "stream": "stdout", "text": "é" }),
            json!({ "stream": "stderr", "text_base64": "/w==" })
        ]
    );
    assert!(lines[2]["pid"].is_u64() && lines[2]["identity"].is_string());
}

#[test]
fn without_input_a_command_reads_the_end_of_file() {
    let lab = Lab::default();
    let probe = "-c 'cat; test ! -p /dev/stdin && echo ended'";
    for run in [
        lab.ctl(&format!("exec box {probe}")),
        lab.run(&format!("echo unread | ctl exec box -n {probe}")),
        lab.ctl(&format!("exec box --tty {probe}")),
        lab.terminal(&format!("exec box {probe}")).finish(),
    ] {
        assert_eq!(run.ok().stdout.trim(), "ended");
    }
    lab.ctl("exec box --tty -c 'cat; cat; bash --norc'").ok();
    lab.run("printf 'no newline' | ctl exec box --tty -- wc -c").ok().says("10\r\n");
    // Input that cannot be read must not pass for input that has ended.
    lab.ctl("exec box -c 'cat && touch whole' <.").exits(125).says("cannot read the input");
    assert!(!lab.remote.has("whole"));
}

#[test]
fn the_login_environment_is_captured_once_whatever_the_shell() {
    let sh = "echo noise; echo read >>~/count; PATH=$HOME/bin:$PATH; export ODD='a\nb'; cd /";
    let csh = "echo noise; echo read >>~/count; setenv PATH ${HOME}/bin:${PATH}; setenv ODD 'a\\\nb'; cd /";
    for (shell, file, profile) in [
        ("/bin/sh", ".profile", sh),
        ("/bin/bash", ".bash_profile", sh),
        ("/usr/bin/tcsh", ".login", csh),
    ] {
        let lab = Lab::with(&ServerOptions { shell: Some(shell), ..Default::default() });
        std::fs::write(lab.remote.path(file), format!("{profile}\n")).unwrap();
        lab.remote.sh("mkdir bin; printf '#!/bin/sh\\nprintenv ODD' >bin/tool; chmod +x bin/tool; echo 'echo rc' >.bashrc");
        for command in ["-- tool", "-c tool", "-- tool"] {
            let run = lab.ctl(&format!("exec box {command}")).ok();
            assert_eq!((&*run.stdout, &*run.stderr), ("a\nb\n", ""), "{shell}");
        }
        assert_eq!(lab.remote.sh("cat count"), "read\n", "{shell}");
    }

    let lab = Lab::default();
    lab.remote.sh("echo 'exit 3' >.profile");
    lab.ctl("exec box -- echo anyway").ok().says("anyway").says("without the login environment");
}

#[test]
fn a_command_inherits_nothing_of_the_helpers() {
    let lab = Lab::with(&ServerOptions { prepare: "ulimit -Sn 1000", ..Default::default() });
    // The start of a mask has signals that C libraries keep for themselves.
    let script = r#"-c 'ulimit -n; ls /proc/$$/fd; sed -En "s/^(Sig(Blk|Ign):).{10}/\1/p; /^THP/p" /proc/self/status'"#;
    let thp = lab.sh("sed -n /^THP/p /proc/self/status");
    for command in [
        format!("ctl exec box {script}"),
        format!("ulimit -Sn 1000; nohup ctl exec . {script} 7</dev/null"),
    ] {
        assert_eq!(
            lab.sh(&command),
            format!("1000\n0\n1\n2\n{thp}SigBlk:0000000\nSigIgn:0000000\n"),
            "{command}"
        );
    }
}

#[test]
fn a_command_costs_one_round_trip() {
    let lab = Lab::default();
    let link = lab.link(
        "far",
        &lab.remote,
        Shape { round_trip: Duration::from_millis(400), megabits: 100 },
    );
    lab.sh("ctl exec far -- true; ctl job start far --name j -- sleep 60");
    for script in [
        "ctl exec far -- true",
        "echo in | ctl exec far -- grep in",
        "ctl job logs far:j",
        "ctl job send far:j text",
        "ctl job remove -f far:j",
    ] {
        assert_eq!(link.round_trips(|| drop(lab.sh(script))), 1, "{script}");
    }
}

#[test]
fn a_grandchild_that_keeps_the_pipe_neither_holds_it_up_nor_is_ended() {
    let lab = Lab::default();
    lab.remote.sh("mkfifo go");
    for options in ["", "--tty"] {
        lab.ctl(&format!(
            "exec box {options} -c 'trap \"\" HUP; (cat go; echo late && echo $$ >pids) & echo ok'"
        ))
        .ok()
        .says("ok");
        lab.remote.sh("rm -f pids; : >go");
        pids(&lab, 1);
    }
    lab.remote.sh("rm pids");
    lab.ctl("exec box -c 'yes & echo $! >pids; seq 100000 >&2' >/dev/null")
        .ok()
        .says("\n99999\n100000\n");
    signal(pids(&lab, 1)[0], Signal::SIGKILL);
}

#[test]
fn every_way_of_giving_up_ends_the_whole_tree_and_no_other() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::GIGABIT);
    let bystander =
        lab.ctl("job start far --json -- sleep 600").ok().last_json()["pid"].as_u64().unwrap();
    let of_ctl = |number| move |ctl: u64, _: u64| signal(ctl, number);
    type Blow<'a> = &'a dyn Fn(u64, u64);
    let blows: [(&str, &str, Blow, i32); 9] = [
        ("timeout", "--timeout 3", &|_, _| {}, 124),
        ("Ctrl-C", "", &of_ctl(Signal::SIGINT), 130),
        ("TERM", "", &of_ctl(Signal::SIGTERM), 143),
        ("hang-up", "", &of_ctl(Signal::SIGHUP), 129),
        ("killed ctl", "", &of_ctl(Signal::SIGKILL), -1),
        ("killed ctl, terminal", "--tty", &of_ctl(Signal::SIGKILL), -1),
        ("killed ctl, no holder", "--no-holder", &of_ctl(Signal::SIGKILL), -1),
        ("cut link", "", &|_, _| link.cut(), 125),
        ("killed helper", "", &|_, helper| signal(helper, Signal::SIGKILL), 125),
    ];
    for (name, options, blow, status) in blows {
        lab.remote.sh("rm -f pids");
        let helper = lab.helper_pid("far");
        let child = started(&lab, &format!("far --grace 0.2 {options}"), STUBBORN);
        let tree = pids(&lab, 3);
        blow(child.id().into(), helper);
        let run = Run::new(name.into(), child.wait_with_output().unwrap()).exits(status);
        match status {
            125 => drop(run.says("[connection-lost]").says("effect: unknown")),
            -1 => {}
            _ => assert!(!tree.iter().copied().any(is_alive), "{name}"),
        }
        wait_until(name, || !tree.iter().copied().any(is_alive));
    }
    assert!(is_alive(bystander));
}

#[test]
fn a_signal_reaches_the_command_past_input_that_it_does_not_read() {
    let lab = Lab::default();
    let script = "trap 'echo usr1 >>seen' USR1; trap 'echo int >>seen' INT; echo $$ >pids; while :; do sleep 0.05; done";
    // Once USR1 has got through, `ctl` knows of the start, and Ctrl-C does not simply cancel it.
    let mut command = lab.ctl_command(&["exec", "box", "--grace", "600", "-c", script]);
    let mut child = command
        .stdin(std::fs::File::open("/dev/zero").unwrap())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let pid = pids(&lab, 1)[0];
    for (number, seen) in [(Signal::SIGUSR1, "usr1\n"), (Signal::SIGINT, "usr1\nint\n")] {
        signal(child.id().into(), number);
        wait_until(seen, || {
            std::fs::read_to_string(lab.remote.path("seen")).is_ok_and(|text| text == seen)
        });
    }
    // It has its grace to clean up, until a second Ctrl-C.
    assert!(is_alive(pid));
    signal(child.id().into(), Signal::SIGINT);
    assert_eq!(child.wait().unwrap().code(), Some(137));
}

#[test]
fn a_killed_keeper_is_reported_and_leaves_no_command() {
    let lab = Lab::default();
    let child = started(&lab, "box", "echo $$ >pids; exec sleep 600");
    let pid = pids(&lab, 1)[0];
    signal(parent_of(pid).unwrap().0, Signal::SIGKILL);
    Run::new("exec".into(), child.wait_with_output().unwrap()).exits(125).says("[lost]");
    assert!(!is_alive(pid));
    lab.ctl("exec box -- true").ok();
}

#[test]
fn endless_output_waits_for_its_reader_and_ends_without_one() {
    let lab = Lab::default();
    let helper = lab.helper_pid("box");
    let mut command =
        lab.ctl_command(&["exec", "box", "-c", "echo $$ >pids; exec cat /dev/urandom"]);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let pid = pids(&lab, 1)[0];
    let bytes_written = || -> u64 {
        lab.sh(&format!("awk '/^wchar/ {{ print $2 }}' /proc/{pid}/io")).trim().parse().unwrap()
    };
    child.stdout.as_mut().unwrap().read_exact(&mut vec![0; 200 << 20]).unwrap();
    let mut written = 0;
    wait_until("it is held up", || {
        lab.ctl("exec box -- sleep 0.1").ok();
        std::mem::replace(&mut written, bytes_written()) == written
    });
    assert!(written < 216 << 20, "{written}");
    for process in [helper, child.id().into()] {
        assert!(longreach_lab::peak_memory(process) < 64 << 20);
    }
    child.stdout = None;
    assert_eq!(child.wait().unwrap().code(), Some(141));
    wait_until("it has ended", || !is_alive(pid));
}

#[test]
fn a_command_that_outlasts_its_wait_becomes_a_job_with_all_its_output() {
    let lab = Lab::default();
    lab.ctl("exec box --wait 60 -c 'exit 3'").exits(3);
    assert_eq!(lab.ctl("job list box").ok().stdout, "");

    lab.remote.sh("mkfifo go");
    let lines = lab
        .ctl("exec box --wait 1 --json -c 'echo before; cat go; echo after >&2; exit 4'")
        .exits(124)
        .json();
    assert_eq!(
        (&lines[0]["text"], &lines[1]["state"], &lines[1]["cursor"]),
        (&json!("before\n"), &json!("running"), &json!(7))
    );
    let id = lines[1]["id"].as_str().unwrap();
    lab.ctl("disconnect").ok();
    lab.remote.sh(": >go");
    lab.ctl(&format!("job wait {id}")).exits(4);
    assert_eq!(
        lab.sh(&format!("ctl job logs {id} --cursor 7; ctl job logs {id}")),
        "after\nbefore\nafter\n"
    );

    // Input that keeps coming is waited for, and its timeout still holds.
    let slow = "(echo one; sleep 0.2; echo two) | ctl exec box --wait 0 --timeout 3 --name fed -c 'cat >input; sleep 600'";
    lab.run(slow).exits(124).says("job:ssh://box/fed is still running");
    assert_eq!(lab.ctl("job wait box:fed --json").exits(143).last_json()["state"], "timed-out");
    assert_eq!(lab.remote.sh("cat input"), "one\ntwo\n");

    lab.ctl("exec box --wait 0 --name fed -- touch twice").exits(125).says("[already-exists]");
    // Input that has stalled is not, and the job sees no end of it.
    let stalled = lab.run("yes | ctl exec box --wait 0 --json -- sleep 600").exits(124).last_json();
    assert_eq!((&stalled["takes_input"], &stalled["input_bytes"]), (&json!(true), &json!(65536)));
    lab.run("yes | ctl exec box --wait 0 -c 'sleep 0.2; exit 3'").exits(3);

    lab.remote.sh("chmod 0 .local/state \"$TMPDIR\"");
    lab.ctl("exec box --wait 0 -c 'sleep 0.5; echo done'")
        .ok()
        .says("cannot become a job")
        .says("done");
}

#[test]
fn a_caller_that_goes_while_its_command_becomes_a_job_leaves_a_whole_job() {
    let lab = Lab::default();
    lab.remote.sh("mkfifo go");
    let mut command = lab.ctl_command(&["exec", "box", "--wait", "0", "--name", "late", "-c"]);
    // Input that keeps coming holds the hand-over back until the keeper has been stopped.
    command.arg(
        "head -c 1 >/dev/null; kill -STOP $PPID; echo $PPID >pids; cat go; seq 100000; exit 4",
    );
    let mut caller = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    wait_until("the keeper is stopped", || {
        caller.stdin.as_mut().unwrap().write_all(b".").unwrap();
        lab.remote.has("pids")
    });
    drop(caller.stdin.take());
    wait_until("the hand-over has begun", || {
        lab.remote.has(".local/state/longreach/jobs/late/job.json")
    });
    caller.kill().unwrap();
    caller.wait().unwrap();
    // This follows the cancellation on the one channel.
    lab.ctl("stat box:").ok();
    signal(pids(&lab, 1)[0], Signal::SIGCONT);
    lab.remote.sh(": >go");
    lab.ctl("job wait box:late").exits(4);
    assert!(lab.sh("ctl job logs box:late --cursor 0") == lab.sh("seq 100000"));
}

#[test]
fn without_proc_commands_and_jobs_still_run_and_end() {
    let lab =
        Lab::with(&ServerOptions { prepare: "mount -t tmpfs none /proc", ..Default::default() });
    lab.ctl(
        "exec box --timeout 1 --grace 0.1 -c 'trap \"\" TERM; sleep 600 & echo $! >pids; wait'",
    )
    .exits(124);
    assert!(!is_alive(pids(&lab, 1)[0]));
    lab.ctl("job start box --tty --name j -- sleep 600").ok();
    lab.ctl("job stop box:j").ok().says("was stopped");
}

#[tokio::test]
async fn the_library_runs_many_at_once_and_ends_what_is_dropped() {
    let lab = Lab::default();
    let (client, place) = (lab.client().build(), "box:".parse::<longreach::Place>().unwrap());
    let mut calls = tokio::task::JoinSet::new();
    for number in 0..64u8 {
        let (client, place) = (client.clone(), place.clone());
        calls.spawn(async move {
            let output = client
                .output(&place, &Command::script(format!("echo {number}; exit {number}")))
                .await
                .unwrap();
            std::assert_matches!(output.ending, Ending::Exited(exit) if exit.status == number);
            assert_eq!(output.stdout, format!("{number}\n").as_bytes());
        });
    }
    calls.join_all().await;

    let mut child = client.spawn(&place, &Command::new("cat").open_input()).await.unwrap();
    child.input.as_mut().unwrap().write(b"echoed").await.unwrap();
    assert!(
        matches!(child.next().await.unwrap(), Some(Event::Stdout(bytes)) if bytes == b"echoed")
    );
    let pid = child.handle().await.unwrap().pid();
    drop(child);
    while client.process(&place, pid, None).await.is_ok() {}

    for (command, code) in
        [(Command::new("yes"), Code::TooLarge), (Command::new("a\0b"), Code::InvalidInput)]
    {
        assert_eq!(client.output(&place, &command).await.unwrap_err().code(), code);
    }
}
