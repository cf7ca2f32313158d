//! What is timed. `$LINUX` is the corpus, which both ends can read; `$SSH` is a peer's ssh; `bench`
//! is scratch space, here and in the targets' homes `$HOME1` and `$HOME2`.

use longreach_lab::assert_same_tree;

use crate::{Bench, Row};

/// `repository TREE NAME` gives the first target a committed copy of a tree, with ten changed files.
pub const FUNCTIONS: &str = r#"
    repository() {
        [ -d "$HOME1/$2" ] || {
            ctl copy "loopback:$1" "loopback:$2"
            $SSH loopback "cd $2; rm -f .gitignore; git init -q; git add -f .; git -c gc.auto=0 -c user.name=Lab -c user.email=lab@example.invalid commit -qm start
                for file in Makefile \$(git ls-files '*.c' | head -n 9); do echo changed >>\$file; done; sleep 1"
        }
        $SSH loopback git -C "$2" reset -q
    }
"#;

const ALL_LINKS: &[&str] = &["loopback", "gigabit", "wan"];
const CLEAR: &str = "rm -rf $HOME1/bench $HOME2/bench bench";

/// A read that prints what its first peer prints.
const READ: Row = Row {
    name: "",
    links: &["loopback", "wan"],
    runs: 11,
    prepare: "",
    reset: "",
    ctl: "",
    peers: &[],
    verify: |bench, row| {
        let (ours, theirs) = (bench.run(row.ctl).ok(), bench.run(row.peers[0].1).ok());
        let without_target =
            |line: &&str| line.strip_prefix(&format!("{}:", bench.link)).unwrap_or(line).to_owned();
        let ours: Vec<_> = ours.sorted_lines().iter().map(without_target).collect();
        assert!(
            !ours.is_empty() && ours == theirs.sorted_lines(),
            "{}: the lines differ",
            row.name
        );
    },
};

/// A copy that leaves `drivers/net` as `bench` on the first target.
const UPLOAD: Row = Row {
    links: ALL_LINKS,
    runs: 5,
    reset: CLEAR,
    ctl: "ctl copy $LINUX/drivers/net $H:bench",
    verify: |bench, _| {
        assert_same_tree(&bench.corpus.join("drivers/net"), &bench.lab.remote.home.join("bench"))
    },
    ..READ
};

/// A command that prints the file `bench`.
const OUTPUT: Row = Row {
    links: &["loopback", "gigabit"],
    runs: 3,
    ctl: "ctl exec $H -- cat bench >/dev/null",
    peers: &[("ssh cat", "$SSH $H cat bench >/dev/null")],
    verify: |bench, _| drop(bench.run("ctl exec $H -- cat bench | cmp - $HOME1/bench").ok()),
    ..READ
};

pub const ROWS: &[Row] = &[
    Row {
        name: "read a small file",
        runs: 31,
        ctl: "ctl read $H:$LINUX/README",
        peers: &[("ssh cat", "$SSH $H cat $LINUX/README")],
        ..READ
    },
    Row {
        name: "search Linux, rare literal",
        ctl: "ctl search -s tcp_rcv_established $H:$LINUX",
        peers: &[("ssh rg", "$SSH $H rg -nF tcp_rcv_established $LINUX")],
        ..READ
    },
    Row {
        name: "search Linux, common literal",
        ctl: "ctl search EXPORT_SYMBOL $H:$LINUX",
        peers: &[("ssh rg", "$SSH $H rg -nF EXPORT_SYMBOL $LINUX")],
        ..READ
    },
    Row {
        name: "search Linux, regex",
        ctl: r"ctl search -i -e 'spin_\w+_irqsave\(&\w+->tx' $H:$LINUX",
        peers: &[("ssh rg", r#"$SSH $H "rg -ni 'spin_\w+_irqsave\(&\w+->tx' $LINUX""#)],
        ..READ
    },
    Row {
        name: "search Linux, all names",
        ctl: "ctl search files: $H:$LINUX",
        peers: &[("ssh rg --files", "$SSH $H rg --files $LINUX")],
        ..READ
    },
    Row {
        name: "copy drivers/net up",
        peers: &[
            ("rsync -az", "rsync -az $LINUX/drivers/net/ $H:bench"),
            (
                "tar | zstd | ssh",
                "tar -cC $LINUX/drivers/net . | zstd | $SSH $H 'mkdir bench; zstd -d | tar -xC bench'",
            ),
        ],
        ..UPLOAD
    },
    Row {
        name: "copy drivers/net up again, unchanged",
        prepare: "ctl copy $LINUX/drivers/net $H:bench",
        reset: "",
        peers: &[
            ("rsync -az", "rsync -az $LINUX/drivers/net/ $H:bench"),
            ("rsync -azc", "rsync -azc $LINUX/drivers/net/ $H:bench"),
        ],
        ..UPLOAD
    },
    Row {
        name: "copy drivers/net down",
        ctl: "ctl copy $H:$LINUX/drivers/net bench",
        peers: &[("rsync -az", "rsync -az $H:$LINUX/drivers/net/ bench")],
        verify: |bench, _| {
            assert_same_tree(&bench.corpus.join("drivers/net"), &bench.lab.work.join("bench"))
        },
        ..UPLOAD
    },
    Row {
        name: "copy Linux up",
        links: &["loopback", "wan"],
        runs: 3,
        ctl: "ctl copy $LINUX $H:bench",
        peers: &[("rsync -az", "rsync -az $LINUX/ $H:bench")],
        verify: across_and_back,
        ..UPLOAD
    },
    Row {
        name: "copy drivers/net across",
        ctl: "ctl copy $H2:$LINUX/drivers/net $H:bench",
        peers: &[(
            "ssh tar | ssh tar, with zstd",
            "$SSH $H2 \"tar -cC $LINUX/drivers/net . | zstd\" | $SSH $H 'mkdir bench; zstd -d | tar -xC bench'",
        )],
        ..UPLOAD
    },
    Row {
        name: "edit a small file",
        runs: 31,
        reset: "cp $LINUX/Makefile $HOME1/bench; chown --reference $HOME1 $HOME1/bench",
        ctl: "ctl edit $H:bench --old 'PATCHLEVEL = 1' --new 'PATCHLEVEL = 2'",
        peers: &[("ssh sed -i", r#"$SSH $H "sed -i 's/PATCHLEVEL = 1/PATCHLEVEL = 2/' bench""#)],
        verify: |bench, _| drop(bench.run("grep -q '^PATCHLEVEL = 2' $HOME1/bench").ok()),
        ..READ
    },
    Row {
        name: "edit a 30 MiB file",
        runs: 5,
        reset: "seq 4000000 >$HOME1/bench; chown --reference $HOME1 $HOME1/bench",
        ctl: "ctl edit $H:bench --old 3141592 --new pi",
        peers: &[("ssh sed -i", "$SSH $H sed -i s/3141592/pi/ bench")],
        verify: |bench, _| drop(bench.run("grep -qx pi $HOME1/bench").ok()),
        ..READ
    },
    Row {
        name: "git: changes of a small repository",
        runs: 31,
        prepare: "repository $LINUX/kernel small",
        ctl: "ctl changes $H:small",
        peers: &[("ssh git diff", "$SSH $H git -C small diff")],
        verify: same_added_lines,
        ..READ
    },
    Row {
        name: "git: stage in a small repository",
        runs: 31,
        prepare: "repository $LINUX/kernel small",
        reset: "$SSH loopback git -C small reset -q",
        ctl: "ctl stage $H:small/Makefile",
        peers: &[("ssh git add", "$SSH $H git -C small add Makefile")],
        verify: |bench, _| drop(bench.run("$SSH $H git -C small status -s").says("M  Makefile")),
        ..READ
    },
    Row {
        name: "git: changes of Linux",
        prepare: "repository $LINUX linux",
        ctl: "ctl changes $H:linux",
        peers: &[
            ("ssh git diff", "$SSH $H git -C linux diff"),
            ("ssh git status", "$SSH $H git -C linux status"),
        ],
        verify: same_added_lines,
        ..READ
    },
    Row {
        name: "git: stage in Linux",
        prepare: "repository $LINUX linux",
        reset: "$SSH loopback git -C linux reset -q",
        ctl: "ctl stage $H:linux/Makefile",
        peers: &[("ssh git add", "$SSH $H git -C linux add Makefile")],
        verify: |bench, _| drop(bench.run("$SSH $H git -C linux status -s").says("M  Makefile")),
        ..READ
    },
    Row {
        name: "delete arch",
        runs: 5,
        reset: "ctl copy $H:$LINUX/arch $H:bench",
        ctl: "ctl delete --yes $H:bench",
        peers: &[("ssh rm -rf", "$SSH $H rm -rf bench")],
        verify: |bench, _| assert!(!bench.lab.remote.has("bench")),
        ..READ
    },
    Row {
        name: "exec true",
        runs: 101,
        ctl: "ctl exec $H -- true",
        peers: &[("ssh true", "$SSH $H true")],
        verify: |bench, _| drop(bench.run("ctl exec $H -- false").exits(1)),
        ..READ
    },
    Row {
        name: "exec, 1 GB of source text as output",
        prepare: "find $LINUX -type f -exec cat {} + 2>/dev/null | head -c 1000000000 >$HOME1/bench",
        ..OUTPUT
    },
    Row {
        name: "exec, 1 GB of random bytes as output",
        prepare: "head -c 1000000000 /dev/urandom >$HOME1/bench",
        ..OUTPUT
    },
];

/// What went up goes on to the second target and back here, and must be the same everywhere.
fn across_and_back(bench: &Bench, _: &Row) {
    bench.run("ctl copy loopback:bench loopback2:bench; ctl copy loopback2:bench bench").ok();
    for home in [&bench.lab.remote.home, &bench.second.home, &bench.lab.work] {
        assert_same_tree(&bench.corpus, &home.join("bench"));
    }
}

fn same_added_lines(bench: &Bench, row: &Row) {
    let [ours, theirs] = [row.ctl, row.peers[0].1]
        .map(|script| bench.run(&format!("{script} | grep '^+[^+]'")).ok().stdout);
    assert_eq!(ours, theirs, "{}", row.name);
}
