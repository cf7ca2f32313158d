//! The rows for all but transfers.

use longreach::{Command, Edit, Patch, ReadOptions, Result};
use tokio::task::JoinSet;

use crate::bench::Bench;
use crate::call;
use crate::row::{ROW, Row};

/// A command that prints the file `bench`.
const OUTPUT: Row = Row {
    links: &["loopback", "gigabit"],
    runs: 3,
    ctl: "ctl exec $H -- cat bench >/dev/null",
    library: call!(|b| {
        let command = Command::new("cat").arg("bench");
        b.client.spawn(&b.place("$H:"), &command).await?.wait().await?
    }),
    peers: &[("ssh cat", "$SSH $H cat bench >/dev/null")],
    verify: "ctl exec loopback -- cat bench | cmp - $HOME1/bench",
    ..ROW
};

/// A job that has printed the file `bench`.
const JOB: Row = Row {
    prepare: "seq 1000 | put bench; ctl job remove $H:bench || true
        ctl job start --name bench $H -- cat bench; ctl job wait $H:bench",
    ..ROW
};

const CONNECT: Row = Row {
    runs: 9,
    ctl: "ctl connect $H",
    library: call!(|b| b.lab.client().build().connect(&b.place("$H:")).await?),
    peers: &[("ssh true, new login", "ssh -F $LONGREACH_SSH_CONFIG $H true")],
    ..ROW
};

const DIFF: &str = "--- a/bench\n+++ b/bench\n@@ -1,3 +1,3 @@\n 1\n-2\n+two\n 3\n";

pub const ROWS: &[Row] = &[
    Row {
        name: "read a small file",
        runs: 51,
        ctl: "ctl read $H:$LINUX/README",
        library: call!(|b| b.client.read(&b.place("$H:$LINUX/README")).await?),
        peers: &[("ssh cat", "$SSH $H cat $LINUX/README")],
        verify: "same_lines",
        ..ROW
    },
    Row {
        name: "read 1,000 files of 700 bytes at once",
        prepare: "mkdir $HOME1/bench; split -n 1000 -d -a 3 $LINUX/MAINTAINERS $HOME1/bench/",
        runs: 9,
        library: call!(|b| read_thousand(b).await?),
        peers: &[("one ssh cat", "$SSH $H 'cat bench/*'")],
        ..ROW
    },
    Row {
        name: "read a 24 MB header",
        runs: 3,
        prepare: "put bench <$LINUX/drivers/gpu/drm/amd/include/asic_reg/dcn/dcn_3_2_0_sh_mask.h",
        ctl: "ctl read $H:bench >/dev/null",
        library: call!(|b| {
            let mut reader = b.client.open(&b.place("$H:bench"), ReadOptions::default()).await?;
            while reader.chunk().await?.is_some() {}
        }),
        peers: &[("ssh cat", "$SSH $H cat bench >/dev/null")],
        verify: "ctl read $H:bench | cmp - $HOME1/bench",
        ..ROW
    },
    Row {
        name: "stat",
        runs: 51,
        ctl: "ctl stat $H:$LINUX/README",
        library: call!(|b| b.client.stat(&b.place("$H:$LINUX/README")).await?),
        peers: &[("ssh cat", "$SSH $H cat $LINUX/README")],
        ..ROW
    },
    Row {
        name: "list a directory",
        ctl: "ctl list $H:$LINUX",
        library: call!(|b| list(b, 1).await?),
        peers: &[("ssh ls", "$SSH $H ls -A $LINUX")],
        ..ROW
    },
    Row {
        name: "list Linux, with sizes and times",
        runs: 5,
        ctl: "ctl list -l --depth 99 $H:$LINUX",
        library: call!(|b| list(b, 99).await?),
        peers: &[("ssh find -ls", "$SSH $H find $LINUX -ls")],
        ..ROW
    },
    Row {
        name: "mkdir",
        reset: "rm -rf $HOME1/bench",
        ctl: "ctl mkdir $H:bench",
        library: call!(|b| b.client.create_dir_all(&b.place("$H:bench")).await?),
        peers: &[("ssh mkdir", "$SSH $H mkdir bench")],
        verify: "test -d $HOME1/bench",
        ..ROW
    },
    Row {
        name: "write a small file",
        reset: "echo old | put bench",
        ctl: "echo new | ctl write $H:bench",
        library: call!(|b| b
            .client
            .write(&b.place("$H:bench"), b"new\n", Default::default())
            .await?),
        peers: &[("ssh cat", "echo new | $SSH $H 'cat >bench'")],
        verify: "grep new $HOME1/bench",
        ..ROW
    },
    Row {
        name: "edit a small file",
        reset: "put bench <$LINUX/Makefile",
        ctl: "ctl edit $H:bench --old 'PATCHLEVEL = 1' --new 'PATCHLEVEL = 2'",
        library: call!(|b| edit(b, "PATCHLEVEL = 1", "PATCHLEVEL = 2").await?),
        peers: &[("ssh sed -i", r#"$SSH $H "sed -i 's/PATCHLEVEL = 1/PATCHLEVEL = 2/' bench""#)],
        verify: "grep '^PATCHLEVEL = 2' $HOME1/bench",
        ..ROW
    },
    Row {
        name: "edit a 30 MiB file",
        runs: 3,
        reset: "seq 4000000 | put bench",
        ctl: "ctl edit $H:bench --old 3141592 --new pi",
        library: call!(|b| edit(b, "3141592", "pi").await?),
        peers: &[("ssh sed -i", "$SSH $H sed -i s/3141592/pi/ bench")],
        verify: "grep -x pi $HOME1/bench",
        ..ROW
    },
    Row {
        name: "undo an edit",
        reset: "put bench <$LINUX/Makefile; put bench.old <$LINUX/Makefile
            ctl edit $H:bench --old 'PATCHLEVEL = 1' --new 'PATCHLEVEL = 2'",
        ctl: "ctl undo $H:bench last",
        library: call!(|b| b.client.undo_last(&b.place("$H:bench"), Default::default()).await?),
        peers: &[("ssh cp", "$SSH $H cp bench.old bench")],
        verify: "cmp $HOME1/bench $LINUX/Makefile",
        ..ROW
    },
    Row {
        name: "patch a small file",
        prepare: r"printf -- '--- a/bench\n+++ b/bench\n@@ -1,3 +1,3 @@\n 1\n-2\n+two\n 3\n' >bench",
        reset: "seq 1000 | put bench",
        ctl: "ctl patch $H: <bench",
        library: call!(|b| {
            b.client
                .patch(&b.place("$H:"), &Patch::parse(DIFF.as_bytes(), None)?, Default::default())
                .await?
        }),
        peers: &[("ssh git apply", "$SSH $H git apply <bench")],
        verify: "grep two $HOME1/bench",
        ..ROW
    },
    Row {
        name: "git: changes of a small repository",
        prepare: "repository $LINUX/kernel small",
        ctl: "ctl changes $H:small",
        library: call!(|b| b.client.changes(&b.place("$H:small")).await?),
        peers: &[("ssh git diff", "$SSH $H git -C small diff")],
        verify: "same_lines '^+[^+]'",
        ..ROW
    },
    Row {
        name: "git: stage in a small repository",
        prepare: "repository $LINUX/kernel small",
        reset: "$SSH loopback git -C small reset -q",
        ctl: "ctl stage $H:small/Makefile",
        library: call!(|b| b.client.stage(&b.place("$H:small/Makefile"), &[]).await?),
        peers: &[("ssh git add", "$SSH $H git -C small add Makefile")],
        verify: "$SSH $H git -C small status -s | grep 'M  Makefile'",
        ..ROW
    },
    Row {
        name: "git: unstage in a small repository",
        prepare: "repository $LINUX/kernel small",
        reset: "$SSH loopback git -C small add Makefile",
        ctl: "ctl unstage $H:small/Makefile",
        library: call!(|b| b.client.unstage(&b.place("$H:small/Makefile"), &[]).await?),
        peers: &[("ssh git reset", "$SSH $H git -C small reset -q Makefile")],
        verify: "$SSH $H git -C small status -s | grep ' M Makefile'",
        ..ROW
    },
    Row {
        name: "git: changes of Linux",
        runs: 7,
        prepare: "repository $LINUX linux",
        ctl: "ctl changes $H:linux",
        library: call!(|b| b.client.changes(&b.place("$H:linux")).await?),
        peers: &[
            ("ssh git diff", "$SSH $H git -C linux diff"),
            ("ssh git status", "$SSH $H git -C linux status"),
        ],
        verify: "same_lines '^+[^+]'",
        ..ROW
    },
    Row {
        name: "git: stage in Linux",
        runs: 7,
        prepare: "repository $LINUX linux",
        reset: "$SSH loopback git -C linux reset -q",
        ctl: "ctl stage $H:linux/Makefile",
        library: call!(|b| b.client.stage(&b.place("$H:linux/Makefile"), &[]).await?),
        peers: &[("ssh git add", "$SSH $H git -C linux add Makefile")],
        verify: "$SSH $H git -C linux status -s | grep 'M  Makefile'",
        ..ROW
    },
    Row {
        name: "exec true",
        runs: 51,
        ctl: "ctl exec $H -- true",
        library: call!(|b| b.client.output(&b.place("$H:"), &Command::new("true")).await?),
        peers: &[("ssh true", "$SSH $H true")],
        ..ROW
    },
    Row {
        name: "exec, 256 MB of source text as output",
        prepare: "find $LINUX -type f -exec cat {} + 2>/dev/null | head -c 256000000 | put bench",
        ..OUTPUT
    },
    Row {
        name: "exec, 256 MB of random bytes as output",
        prepare: "head -c 256000000 /dev/urandom | put bench",
        ..OUTPUT
    },
    Row {
        name: "start a job",
        ctl: "ctl job start $H -- true",
        library: call!(|b| b.client.start_job(&b.place("$H:"), &Command::new("true")).await?),
        peers: &[("ssh nohup", "$SSH $H 'nohup true >bench 2>&1 &'")],
        ..ROW
    },
    Row {
        name: "a job's status",
        ctl: "ctl job status $H:bench",
        library: call!(|b| b.client.job(&b.expand("$H:bench").parse()?).await?),
        peers: &[("ssh ps", "$SSH $H ps -p 1")],
        ..JOB
    },
    Row {
        name: "a job's log",
        ctl: "ctl job logs $H:bench",
        library: call!(|b| {
            let id = b.expand("$H:bench").parse()?;
            b.client.job_logs(&id, Default::default()).await?.finish().await?
        }),
        peers: &[("ssh cat", "$SSH $H cat bench")],
        verify: "same_lines",
        ..JOB
    },
    Row { name: "connect, helper cached", reset: "ctl disconnect $H", ..CONNECT },
    Row {
        name: "connect for the first time",
        runs: 5,
        reset: "ctl disconnect $H; rm -f $HOME1/.cache/longreach/helper-????????????????????????????????",
        ..CONNECT
    },
];

async fn read_thousand(bench: &Bench) -> Result<()> {
    let directory = bench.place("$H:bench");
    let read = |number| {
        let (client, file) = (bench.client.clone(), directory.join(format!("{number:03}")));
        async move { client.read(&file).await.map(drop) }
    };
    (0..1000).map(read).collect::<JoinSet<_>>().join_all().await.into_iter().collect()
}

async fn list(bench: &Bench, depth: u16) -> Result<()> {
    let mut listing = bench.client.list(&bench.place("$H:$LINUX"), depth).await?;
    while listing.next().await?.is_some() {}
    Ok(())
}

pub async fn edit(bench: &Bench, old: &str, new: &str) -> Result<()> {
    bench
        .client
        .edit(&bench.place("$H:bench"), &[Edit::new(old, new)], Default::default())
        .await
        .map(drop)
}
