//! The rows for searches of text and of names.

use longreach::{Case, Query, Result, SearchOptions};

use crate::bench::Bench;
use crate::call;
use crate::row::{ROW, Row};

const FIRST: Row = Row { runs: 7, verify: "same_lines", ..ROW };
const AGAIN: Row = Row { runs: 21, warms: true, ..FIRST };

const EDITED: Row = Row { reset: "touch $LINUX/drivers/net/loopback.c", ..AGAIN };
const RULES_CHANGED: Row = Row { reset: "sleep 1; touch $LINUX/.gitignore", runs: 7, ..AGAIN };
const TEMPORARY: Row =
    Row { reset: "sleep 1; touch $LINUX/temporary; rm $LINUX/temporary", runs: 7, ..AGAIN };

/// A row for `ctl search $ours` beside `rg $theirs`, and for the library's `$query`.
macro_rules! search {
    ($base:ident, $name:literal, $ours:literal, $theirs:literal, $query:literal, $case:ident) => {
        Row {
            name: $name,
            ctl: concat!("ctl search ", $ours, " $H:$LINUX"),
            library: call!(|b| search(b, $query, Case::$case, !$base.warms).await?),
            peers: &[("ssh rg", concat!("$SSH $H \"rg ", $theirs, " $LINUX\""))],
            ..$base
        }
    };
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    search!(FIRST, "search Linux, rare literal", "--no-index -s tcp_rcv_established", "-nF tcp_rcv_established", "tcp_rcv_established", Sensitive),
    search!(FIRST, "search Linux, common literal", "--no-index EXPORT_SYMBOL", "-nF EXPORT_SYMBOL", "EXPORT_SYMBOL", Sensitive),
    search!(FIRST, "search Linux, all names", "--no-index files:", "--files", "files:", Sensitive),
    search!(AGAIN, "search Linux again, rare literal", "-s tcp_rcv_established", "-nF tcp_rcv_established", "tcp_rcv_established", Sensitive),
    search!(AGAIN, "search Linux again, rare literal, -i", "-i wake_up_new_task", "-niF wake_up_new_task", "wake_up_new_task", Insensitive),
    search!(AGAIN, "search Linux again, rare regex", r"-s -e 'ext4_(get|put)_\w+_loc\('", r"-n 'ext4_(get|put)_\w+_loc\('", r"regex:ext4_(get|put)_\w+_loc\(", Sensitive),
    search!(AGAIN, "search Linux again, rare regex, -i", r"-i -e 'kvm_(vcpu|arch)_\w+_dirty'", r"-ni 'kvm_(vcpu|arch)_\w+_dirty'", r"regex:kvm_(vcpu|arch)_\w+_dirty", Insensitive),
    search!(AGAIN, "search Linux again, rare regex without \\w", r"-s -e 'tcp_v[46]_.*_synack\('", r"-n 'tcp_v[46]_.*_synack\('", r"regex:tcp_v[46]_.*_synack\(", Sensitive),
    search!(AGAIN, "search Linux again, regex of common words, -i", r"-i -e 'spin_\w+_irqsave\(&\w+->tx'", r"-ni 'spin_\w+_irqsave\(&\w+->tx'", r"regex:spin_\w+_irqsave\(&\w+->tx", Insensitive),
    search!(AGAIN, "search Linux again, dma_alloc_coherent", "-s dma_alloc_coherent", "-nF dma_alloc_coherent", "dma_alloc_coherent", Sensitive),
    search!(AGAIN, "search Linux again, dma_alloc_coherent, -i", "-i dma_alloc_coherent", "-niF dma_alloc_coherent", "dma_alloc_coherent", Insensitive),
    search!(AGAIN, "search Linux again, EXPORT_SYMBOL", "EXPORT_SYMBOL", "-nF EXPORT_SYMBOL", "EXPORT_SYMBOL", Sensitive),
    search!(AGAIN, "search Linux again, EXPORT_SYMBOL, -i", "-i EXPORT_SYMBOL", "-niF EXPORT_SYMBOL", "EXPORT_SYMBOL", Insensitive),
    search!(AGAIN, "search Linux again, no usable literal", r"-s -e 'zq[0-9a-f]'", r"-n 'zq[0-9a-f]'", r"regex:zq[0-9a-f]", Sensitive),
    search!(AGAIN, "search Linux again, names by glob", "'files:*.rs'", "--files -g '*.rs'", "files:*.rs", Sensitive),
    Row { library: None, ..search!(AGAIN, "search Linux again, names by -g", "files: -g '*.rs'", "--files -g '*.rs'", "files:", Sensitive) },
    search!(AGAIN, "search Linux again, names by a word", "-s 'files:*sched*'", "--files -g '*sched*'", "files:*sched*", Sensitive),
    search!(AGAIN, "search Linux again, names by a list", "'files:*.{sed,awk,rs}'", "--files -g '*.{sed,awk,rs}'", "files:*.{sed,awk,rs}", Sensitive),
    search!(AGAIN, "search Linux again, names in a directory", "'files:**/xfs/*.h'", "--files -g '**/xfs/*.h'", "files:**/xfs/*.h", Sensitive),
    search!(AGAIN, "search Linux again, names of all headers", "'files:*.h'", "--files -g '*.h'", "files:*.h", Sensitive),
    search!(EDITED, "search Linux again, rare literal, after a file's change", "-s kvm_mmu_load", "-nF kvm_mmu_load", "kvm_mmu_load", Sensitive),
    search!(TEMPORARY, "search Linux again, rare literal, after a temporary file", "-s kvm_mmu_load", "-nF kvm_mmu_load", "kvm_mmu_load", Sensitive),
    search!(RULES_CHANGED, "search Linux again, rare literal, after a change of .gitignore", "-s kvm_mmu_load", "-nF kvm_mmu_load", "kvm_mmu_load", Sensitive),
    search!(RULES_CHANGED, "search Linux again, names by glob, after a change of .gitignore", "'files:*.rs'", "--files -g '*.rs'", "files:*.rs", Sensitive),
];

async fn search(bench: &Bench, query: &str, case: Case, no_index: bool) -> Result<()> {
    let (query, options): (Query, _) =
        (longreach::parse_query(query)?, SearchOptions { case, no_index, ..Default::default() });
    let mut search = bench.client.search(&query, &[bench.place("$H:$LINUX")], &options);
    while search.next().await?.is_some() {}
    assert!(search.summary().results > 0);
    Ok(())
}
