//! `shell`, `exec --tty` and `job attach`, inside tmux.

use longreach_lab::{Lab, ServerOptions, Shape, Tmux, is_alive, signal, wait_until};
use nix::sys::signal::Signal;

use crate::{STUBBORN, pids};

fn lab() -> Lab {
    let lab = Lab::with(&ServerOptions { shell: Some("/bin/bash"), ..Default::default() });
    lab.remote.sh(
        "echo \"PS1='remote> '\" >.profile; mkdir project; seq -f 'line %g.' 500 >project/lines",
    );
    lab
}

#[test]
fn a_shell_has_raw_keys_our_size_and_its_own_ctrl_c() {
    let lab = lab();
    let tmux = Tmux::start(&lab, 90, 20);
    let before = tmux.modes();
    tmux.enter("ctl shell box:project; echo status $?").shows("remote>");
    tmux.enter("echo $0 ${PWD##*/} $(stty size) ${TERM%%-*}").shows("-bash project 20 90 ");
    tmux.enter("echo $((6 * 7)); sleep 600")
        .shows("42")
        .press("C-c")
        .shows("^C")
        .enter("echo got $?")
        .shows("got 130");

    tmux.enter("less lines").shows("line 19.");
    assert!(!tmux.screen().contains("line 20.") && tmux.modes() != before);
    tmux.run(&["resize-window", "-x", "70", "-y", "31"]);
    tmux.shows("line 30.")
        .press("Down")
        .shows("line 31.")
        .press("G")
        .shows("line 500.")
        .press("q")
        .shows("remote>");
    tmux.enter("stty size; exit 7").shows("31 70").shows("status 7");
    assert_eq!(tmux.modes(), before);
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    let lab = lab();
    let link = lab.link("far", &lab.remote, Shape::GIGABIT);
    let tmux = Tmux::start(&lab, 100, 24);
    let before = tmux.modes();
    let of_ctl = |number| {
        let lab = &lab;
        move || signal(lab.sh("cat ctl.pid").trim().parse().unwrap(), number)
    };
    let blows: [(&dyn Fn(), i32); 6] = [
        (&of_ctl(Signal::SIGTERM), 143),
        (&of_ctl(Signal::SIGHUP), 129),
        (&of_ctl(Signal::SIGINT), 130),
        (&|| link.cut(), 125),
        (&|| drop(lab.ctl("disconnect far").ok()), 125),
        (&|| pids(&lab, 1).into_iter().for_each(|pid| signal(pid, Signal::SIGKILL)), 137),
    ];
    for (round, (blow, status)) in blows.into_iter().enumerate() {
        lab.remote.sh("rm -f pids");
        tmux.enter(&format!(
            "clear; sh -c 'echo $$ >ctl.pid; exec ctl shell far'; echo round {round} status $?"
        ));
        wait_until("the new shell prompts", || tmux.screen().starts_with("remote>"));
        tmux.enter("echo $$ >pids; tput civis; exec less --mouse project/lines").shows("line 23.");
        assert_ne!(tmux.modes(), before);
        let pid = pids(&lab, 1)[0];
        blow();
        tmux.shows(&format!("round {round} status {status}"));
        assert_eq!(tmux.modes(), before, "round {round}");
        wait_until("it has been hung up", || !is_alive(pid));
    }
}

#[test]
fn a_lost_shell_leaves_what_was_detached_from_it_and_ctrl_c_on_a_command_does_not() {
    let lab = lab();
    let tmux = Tmux::start(&lab, 100, 24);
    tmux.enter("ctl shell box; echo status $?").shows("remote>");
    tmux.enter("echo $$ >pids; setsid -f sh -c 'echo $$ >>pids; exec sleep 600' >/dev/null 2>&1");
    let [shell, detached] = pids(&lab, 2)[..] else { panic!("two were started") };
    lab.ctl("disconnect").ok();
    tmux.shows("status 125");
    wait_until("the shell has been hung up", || !is_alive(shell));
    assert!(is_alive(detached));
    signal(detached, Signal::SIGKILL);

    lab.remote.sh("rm pids");
    std::fs::write(lab.remote.path("stubborn"), STUBBORN).unwrap();
    tmux.enter("ctl exec box --tty --grace 0.1 -- sh stubborn; echo status $?");
    let tree = pids(&lab, 3);
    tmux.press("C-c").shows("status 130");
    assert!(!tree.into_iter().any(is_alive));
}

#[test]
fn attaching_shows_the_screen_as_it_is_and_detaching_leaves_the_job() {
    let lab = lab();
    lab.sh("ctl job start box:project --tty --name pager -- less lines; ctl job send box:pager 100g; ctl job wait box:pager --until 'line 122'");
    let tmux = Tmux::start(&lab, 100, 30);
    let before = tmux.modes();
    tmux.enter("ctl job attach box:pager; echo status $?").shows("line 100.").shows("line 128.");
    tmux.press("Down")
        .shows("line 129.")
        .press("C-]")
        .shows("detached from job:ssh://box/pager")
        .shows("status 0");
    assert_eq!(tmux.modes(), before);
    assert!(lab.sh("ctl job logs box:pager --screen").starts_with("line 101.\n"));

    tmux.enter("clear; ctl job attach box:pager; echo ended $?")
        .shows("line 129.")
        .press("q")
        .shows("ended 0");
    tmux.shows("exited with status 0");
    assert_eq!(tmux.modes(), before);

    lab.ctl("job start box --name plain -c 'while read word; do echo \"<$word>\"; done'").ok();
    tmux.enter("clear; ctl job attach box:plain; echo left $?")
        .shows("Ctrl-C detaches")
        .enter("hello")
        .shows("<hello>");
    tmux.press("C-c").shows("left 0");
    tmux.enter("clear; ctl job attach box:plain; echo ended $?")
        .shows("Ctrl-C detaches")
        .press("C-d")
        .shows("ended 0");
}
