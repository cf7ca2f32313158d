//! Load, little memory, and the stated limits.

use std::time::Duration;

use longreach_lab::{Lab, ServerOptions, load};

#[test]
fn sixty_four_callers_share_one_connection_and_leave_no_descriptors() {
    let outcome = load::sustain(Duration::from_secs(5));
    assert!(outcome.logins == 1 && outcome.calls > 5 * 64, "{outcome}");
    let descriptors: Vec<_> = outcome.usage.iter().map(|[(_, helper), _]| *helper).collect();
    assert!(descriptors.iter().all(|count| *count < 20), "{outcome}");
}

#[test]
fn the_helper_works_within_256_mb_of_address_space() {
    let lab = Lab::with(&ServerOptions { prepare: "ulimit -v 250000", ..Default::default() });
    lab.sh("mkdir tree; cd tree; truncate -s 300M large; echo end >>large; seq 3500000 >text; head -c 20000000 /dev/urandom >random
        for n in $(seq 2000); do echo $n >$n; done; git init -q; git add 1* text; git commit -qm start; cd ..
        ctl copy tree box:tree; ctl search 3499999 box:tree; ctl edit box:tree/text --old 3141592 --new pi; ctl undo box:tree/text last
        ctl read box:tree/large | cmp - tree/large; ctl changes box:tree; ctl exec box -- true
        ctl copy tree box:again --exclude .git; ctl move --yes box:again back");
    lab.sh("diff -r -x .git tree back");
}

#[test]
fn past_a_limit_comes_a_refusal_and_up_to_it_an_answer() {
    let lab = Lab::default();
    lab.remote.sh("echo a >f");
    let text = |length| format!("\"$(printf %0{length}d 0)\"");
    for form in ["", "-F ", "-e "] {
        lab.ctl(&format!("search {form}{} box:f", text(65_536))).exits(1);
        lab.ctl(&format!("search {form}{} box:f", text(65_537)))
            .refuses("too-large")
            .says("64 KiB");
    }
    let nested = |depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
    lab.ctl(&format!("search 'bool:{}' box:f", nested(100))).ok();
    lab.ctl(&format!("search 'bool:{}' box:f", nested(101))).refuses("too-large").says("100 deep");
    lab.ctl(&format!("search -e '{}' box:f", nested(30_000)))
        .refuses("invalid-input")
        .says("nested");
    lab.ctl("search -e '(a{999}){999}{999}' box:f").refuses("invalid-input").says("limit");
    let braces = format!("{}a{}", "{".repeat(30_000), "}".repeat(30_000));
    for arguments in [
        format!("search 'files:{braces}' box:"),
        format!("search a -g '{braces}' box:"),
        format!("copy 'box:{braces}*' ."),
        format!("copy box:f . --exclude '{braces}'"),
    ] {
        lab.ctl(&arguments).exits(2);
    }
    assert_eq!(lab.remote.logins(), 1);

    let deep = "python3 -c 'import os\nfor _ in range(8193): os.mkdir(\"d\"); os.chdir(\"d\")'";
    lab.remote.sh(&format!("mkdir deep; cd deep; PATH=/usr/bin {deep}"));
    lab.ctl("copy box:deep .").refuses("too-large").says("8192 levels");
    lab.ctl("delete --yes box:deep/d").ok();
}
