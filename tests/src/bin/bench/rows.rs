//! What is timed. `$LINUX` is the corpus, which both ends can read; `$SSH` is a peer's ssh; `bench`
//! is scratch space, here and in the targets' homes `$HOME1` and `$HOME2`.

use longreach_lab::assert_same_tree;

use crate::{Bench, Row};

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
        name: "delete arch",
        runs: 5,
        reset: "ctl copy $H:$LINUX/arch $H:bench",
        ctl: "ctl delete --yes $H:bench",
        peers: &[("ssh rm -rf", "$SSH $H rm -rf bench")],
        verify: |bench, _| assert!(!bench.lab.remote.has("bench")),
        ..READ
    },
];

/// What went up goes on to the second target and back here, and must be the same everywhere.
fn across_and_back(bench: &Bench, _: &Row) {
    bench.run("ctl copy loopback:bench loopback2:bench; ctl copy loopback2:bench bench").ok();
    for home in [&bench.lab.remote.home, &bench.second.home, &bench.lab.work] {
        assert_same_tree(&bench.corpus, &home.join("bench"));
    }
}
