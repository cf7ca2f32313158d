//! Times `ctl` and the library beside their peers, in one run, and prints a Markdown table of ratios.

mod bench;
mod commands;
mod mcp;
mod projects;
mod row;
mod searches;
mod transfers;

use bench::{Bench, Cost};
use row::Row;

fn main() {
    // Each argument is a list of words that a row's name and link must all hold.
    let filters: Vec<_> = std::env::args().skip(1).collect();
    let is_wanted = |row: &Row, link: &str| {
        let holds = |word| format!("{} {link}", row.name).contains(word);
        filters.is_empty() || filters.iter().any(|words| words.split(' ').all(holds))
    };
    let mut bench = Bench::start();
    println!("| Work | Link | Peer | Its time | `ctl` | Ratio | Library | Ratio |");
    println!("|---|---|---|--:|--:|--:|--:|--:|");
    for row in [commands::ROWS, projects::ROWS, searches::ROWS, mcp::ROWS, transfers::ROWS]
        .into_iter()
        .flatten()
    {
        for link in row.links.iter().filter(|link| is_wanted(row, link)) {
            let (ours, peers) = bench.measure(row, link);
            for ((peer, _), theirs) in row.peers.iter().zip(peers) {
                let cells = ours.map(|ours| {
                    ours.map_or("|".into(), |ours| {
                        format!(
                            "{} | {:.2}",
                            describe(row, ours),
                            theirs.time.div_duration_f64(ours.time)
                        )
                    })
                });
                let (peer, theirs) = (peer.replace('|', "\\|"), describe(row, theirs));
                println!("| {} | {link} | `{peer}` | {theirs} | {} |", row.name, cells.join(" | "));
            }
        }
    }
}

fn describe(row: &Row, Cost { time, bytes }: Cost) -> String {
    let time = time.as_secs_f64() * 1000.0;
    let decimals = usize::from(time < 100.0) + usize::from(time < 1.0);
    let bytes = if row.counts_bytes && bytes > 0 {
        format!(", {} kB", bytes / 1000)
    } else {
        String::new()
    };
    format!("{time:.decimals$} ms{bytes}")
}
