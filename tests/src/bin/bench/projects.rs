//! The rows for structural search, outlines and pages.

use longreach::{Query, Reading, SearchOptions};

use crate::bench::Bench;
use crate::call;
use crate::row::{ROW, Row};

const STRUCTURE: Row = Row { runs: 5, verify: "same_lines", ..ROW };

pub const ROWS: &[Row] = &[
    Row {
        name: "ast: net, a rare call",
        ctl: "ctl search --no-index 'ast:tcp_rcv_established($A, $B);' $H:$LINUX/net",
        library: call!(|b| search(b, "tcp_rcv_established($A, $B);", "$H:$LINUX/net").await?),
        peers: &[(
            "ssh ast-grep",
            r#"$SSH $H "ast-grep run -l c -p 'tcp_rcv_established(\$A, \$B);' $LINUX/net""#,
        )],
        ..STRUCTURE
    },
    Row {
        name: "ast: fs, a call with a rare argument",
        runs: 3,
        ctl: "ctl search --no-index 'ast:$P = kmalloc(PATH_MAX, $F)' $H:$LINUX/fs",
        library: call!(|b| search(b, "$P = kmalloc(PATH_MAX, $F)", "$H:$LINUX/fs").await?),
        peers: &[(
            "ssh ast-grep",
            r#"$SSH $H "ast-grep run -l c -p '\$P = kmalloc(PATH_MAX, \$F)' $LINUX/fs""#,
        )],
        ..STRUCTURE
    },
    Row {
        name: "ast: kernel, no name in the pattern",
        runs: 3,
        ctl: "ctl search --no-index 'ast:return $A ? $B : $C;' $H:$LINUX/kernel",
        library: call!(|b| search(b, "return $A ? $B : $C;", "$H:$LINUX/kernel").await?),
        peers: &[(
            "ssh ast-grep",
            r#"$SSH $H "ast-grep run -l c -p 'return \$A ? \$B : \$C;' $LINUX/kernel""#,
        )],
        ..STRUCTURE
    },
    Row {
        name: "outline a small file",
        ctl: "ctl outline $H:$LINUX/kernel/async.c",
        library: call!(|b| b.client.outline(&b.place("$H:$LINUX/kernel/async.c"), None).await?),
        peers: &[("ssh ast-grep", "$SSH $H ast-grep outline $LINUX/kernel/async.c")],
        ..ROW
    },
    Row {
        name: "MCP: outline a small file",
        prepare: "put bench.c <$LINUX/kernel/async.c",
        tool: ("outline", r#"{"place": "bench.c"}"#),
        library: call!(|b| b.client.outline(&b.place("$H:bench.c"), None).await?),
        peers: &[("ssh ast-grep", "$SSH $H ast-grep outline bench.c")],
        ..ROW
    },
    Row {
        name: "fetch a small page as text",
        ctl: "ctl fetch $H $WEB/small",
        library: call!(|b| b
            .client
            .fetch(&b.place("$H:"), &b.expand("$WEB/small"), Reading::Text)
            .await?),
        peers: &[("ssh curl", "$SSH $H curl -sf $WEB/small")],
        ..ROW
    },
    Row {
        name: "MCP: fetch a small page as text",
        tool: ("fetch", r#"{"url": "$WEB/small"}"#),
        library: call!(|b| b
            .client
            .fetch(&b.place("$H:"), &b.expand("$WEB/small"), Reading::Text)
            .await?),
        peers: &[("ssh curl", "$SSH $H curl -sf $WEB/small")],
        ..ROW
    },
    Row {
        name: "fetch 9 MB of JavaScript",
        runs: 7,
        ctl: "ctl fetch $H $WEB/large --raw",
        library: call!(|b| b
            .client
            .fetch(&b.place("$H:"), &b.expand("$WEB/large"), Reading::Raw)
            .await?),
        peers: &[("ssh curl", "$SSH $H curl -sf $WEB/large")],
        ..ROW
    },
];

async fn search(bench: &Bench, pattern: &str, place: &str) -> longreach::Result<()> {
    let query = Query::Structure { pattern: pattern.into(), language: None, selector: None };
    let mut search = bench.client.search(
        &query,
        &[bench.place(place)],
        &SearchOptions { no_index: true, ..Default::default() },
    );
    while search.next().await?.is_some() {}
    assert!(search.summary().results > 0);
    Ok(())
}
