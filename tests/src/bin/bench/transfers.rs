//! The rows for copies, moves and deletes.

use longreach::{ChangeOptions, CopyOptions, MoveOptions, Result};

use crate::bench::Bench;
use crate::call;
use crate::row::{ALL_LINKS, ROW, Row};

const CLEAR: &str = "rm -rf $HOME1/bench* $HOME2/bench bench";

/// A copy of a tree to `bench` on the first target, where there is none yet.
macro_rules! upload {
    ($name:literal, $tree:literal, $links:expr) => {
        Row {
            name: concat!("copy ", $name, " up"),
            links: $links,
            runs: 3,
            reset: CLEAR,
            ctl: concat!("ctl copy ", $tree, " $H:bench"),
            library: call!(|b| copy(b, $tree, "$H:bench").await?),
            peers: &[
                ("rsync -az", concat!("rsync -az ", $tree, "/ $H:bench")),
                (
                    "tar | zstd | ssh",
                    concat!(
                        "tar -cC ",
                        $tree,
                        " . | zstd | $SSH $H 'mkdir bench; zstd -d | tar -xC bench'"
                    ),
                ),
                ("rsync -a", concat!("rsync -a ", $tree, "/ $H:bench")),
            ],
            verify: concat!("same_tree ", $tree, " $HOME1/bench"),
            ..ROW
        }
    };
}

const LINUX: Row = upload!("Linux", "$LINUX", &["loopback", "wan"]);

/// A copy of the local `bench` over one that is the same, or nearly.
const AGAIN: Row = Row {
    runs: 7,
    // What has changed in the last two seconds is hashed every time.
    prepare: "cp -a $LINUX/drivers/net bench; ctl copy bench loopback:bench; sleep 3",
    ctl: "ctl copy bench $H:bench",
    library: call!(|b| copy(b, "bench", "$H:bench").await?),
    peers: &[
        ("rsync -az", "rsync -az bench/ $H:bench"),
        ("rsync -ac", "rsync -ac bench/ $H:bench"),
    ],
    verify: "same_tree bench $HOME1/bench",
    ..ROW
};

/// A copy of the local file `bench`.
const FILE: Row = Row {
    runs: 3,
    ctl: "ctl copy bench $H:bench",
    library: call!(|b| copy(b, "bench", "$H:bench").await?),
    verify: "cmp bench $HOME1/bench",
    ..ROW
};

const DELETE: Row = Row {
    ctl: "ctl delete --yes $H:bench",
    library: call!(|b| b
        .client
        .delete(&[b.place("$H:bench")], ChangeOptions { yes: true, dry_run: false })
        .await?),
    peers: &[("ssh rm -rf", "$SSH $H rm -rf bench")],
    verify: "test ! -e $HOME1/bench",
    ..ROW
};

pub const ROWS: &[Row] = &[
    Row {
        name: "copy a small file up",
        runs: 21,
        prepare: "cp $LINUX/README bench",
        reset: "rm -f $HOME1/bench",
        peers: &[("cat | ssh", "$SSH $H 'cat >bench' <bench"), ("scp", "$SCP bench $H:bench")],
        ..FILE
    },
    Row {
        name: "copy a small file down",
        runs: 21,
        prepare: "put bench <$LINUX/README",
        reset: "rm -f bench",
        ctl: "ctl copy $H:bench bench",
        library: call!(|b| copy(b, "$H:bench", "bench").await?),
        peers: &[("ssh cat", "$SSH $H cat bench >bench")],
        ..FILE
    },
    Row { runs: 5, ..upload!("drivers/net", "$LINUX/drivers/net", ALL_LINKS) },
    Row {
        name: "copy drivers/net down",
        links: ALL_LINKS,
        runs: 3,
        reset: CLEAR,
        ctl: "ctl copy $H:$LINUX/drivers/net bench",
        library: call!(|b| copy(b, "$H:$LINUX/drivers/net", "bench").await?),
        peers: &[("rsync -az", "rsync -az $H:$LINUX/drivers/net/ bench")],
        verify: "same_tree $LINUX/drivers/net bench",
        ..ROW
    },
    upload!("node_modules", "$CORPUS/node/node_modules", &["loopback", "wan"]),
    upload!("tiny files", "$LINUX/Documentation/devicetree", &["loopback", "wan"]),
    upload!("pictures", "$CORPUS/pictures/usr/share/backgrounds", &["loopback", "wan"]),
    Row { peers: &[LINUX.peers[0], LINUX.peers[1]], ..LINUX },
    Row { name: "copy drivers/net again, unchanged", ..AGAIN },
    Row {
        name: "copy drivers/net again, ten files changed",
        reset: "find bench -name '*.c' | sort | awk 'NR % 200 == 0' | head -n 10 | xargs sed -i '20i /* changed */'",
        ..AGAIN
    },
    Row {
        name: "copy 256 MiB with 20 insertions",
        runs: 5,
        prepare: "head -c 256M /dev/urandom >bench.old; split -n 21 --filter 'cat; echo inserted' bench.old | head -c -9 >bench",
        reset: "rm -f $HOME1/bench; put bench <bench.old",
        peers: &[("rsync -a", "rsync -a bench $H:bench")],
        counts_bytes: true,
        ..FILE
    },
    Row {
        name: "copy 256 MiB of random bytes",
        links: &["loopback", "gigabit"],
        prepare: "head -c 256M /dev/urandom >bench",
        reset: "rm -f $HOME1/bench",
        peers: &[("cat | ssh", "cat bench | $SSH $H 'cat >bench'")],
        ..FILE
    },
    Row {
        name: "copy 48 MiB of random bytes",
        links: &["wan"],
        prepare: "head -c 48M /dev/urandom >bench",
        reset: "rm -f $HOME1/bench",
        peers: &[("cat | ssh", "cat bench | $SSH $H 'cat >bench'")],
        ..FILE
    },
    Row {
        name: "copy drivers/net across",
        links: &["loopback"],
        runs: 3,
        reset: CLEAR,
        ctl: "ctl copy $H2:$LINUX/drivers/net $H:bench",
        library: call!(|b| copy(b, "$H2:$LINUX/drivers/net", "$H:bench").await?),
        peers: &[
            ("scp -3 -r", "$SCP -3 -r $H2:$LINUX/drivers/net $H:bench"),
            (
                "ssh tar | ssh tar, with zstd",
                "$SSH $H2 \"tar -cC $LINUX/drivers/net . | zstd\" | $SSH $H 'mkdir bench; zstd -d | tar -xC bench'",
            ),
        ],
        verify: "same_tree $LINUX/drivers/net $HOME1/bench",
        ..ROW
    },
    Row {
        name: "copy fs/ext4 across",
        links: &["gigabit", "wan"],
        runs: 3,
        reset: CLEAR,
        ctl: "ctl copy $H2:$LINUX/fs/ext4 $H:bench",
        library: call!(|b| copy(b, "$H2:$LINUX/fs/ext4", "$H:bench").await?),
        peers: &[("scp -3 -r", "$SCP -3 -r $H2:$LINUX/fs/ext4 $H:bench")],
        verify: "same_tree $LINUX/fs/ext4 $HOME1/bench",
        ..ROW
    },
    Row {
        name: "copy drivers/net within a target",
        links: &["wan"],
        runs: 5,
        reset: CLEAR,
        ctl: "ctl copy $H:$LINUX/drivers/net $H:bench",
        library: call!(|b| copy(b, "$H:$LINUX/drivers/net", "$H:bench").await?),
        peers: &[("ssh cp -a", "$SSH $H cp -a $LINUX/drivers/net bench")],
        verify: "same_tree $LINUX/drivers/net $HOME1/bench",
        counts_bytes: true,
        ..ROW
    },
    Row {
        name: "move a file within a target",
        reset: "rm -f $HOME1/bench2; put bench <$LINUX/README",
        ctl: "ctl move $H:bench $H:bench2",
        library: call!(|b| b
            .client
            .move_to(&[b.place("$H:bench")], &b.place("$H:bench2"), &MoveOptions::default())
            .await?),
        peers: &[("ssh mv", "$SSH $H mv bench bench2")],
        verify: "cmp $LINUX/README $HOME1/bench2",
        ..ROW
    },
    Row { name: "delete a file", reset: "put bench <$LINUX/README", ..DELETE },
    Row {
        name: "delete arch",
        runs: 3,
        reset: "ctl copy loopback:$LINUX/arch loopback:bench",
        ..DELETE
    },
];

async fn copy(bench: &Bench, from: &str, to: &str) -> Result<()> {
    bench
        .client
        .copy(&[bench.place(from)], &bench.place(to), &CopyOptions::default())
        .await
        .map(drop)
}
