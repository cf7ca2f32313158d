//! The checks that take too long for every change: many faults, sustained load, and large inputs.

mod scale;

use std::time::Duration;

use longreach_lab::{faults, load};

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let number = |index: usize, default| {
        arguments.get(index).map_or(default, |text| text.parse().expect("a number"))
    };
    match arguments.first().map(String::as_str) {
        Some("faults") => {
            println!("| Fault | Reported effect | Runs |\n|---|---|--:|");
            for ((fault, effect), runs) in faults::inject(
                number(2, 1),
                number(1, 1056),
                arguments.get(3).map_or("", |filter| filter),
            ) {
                println!("| {fault:?} | {effect} | {runs} |");
            }
        }
        Some("load") => println!("{}", load::sustain(Duration::from_secs(number(1, 600)))),
        Some("scale") => scale::measure(number(1, 1_000_000), number(2, 10_000_000_000)),
        _ => panic!(
            "usage: faults [COUNT [SEED [COMMAND]]] | load [SECONDS] | scale [FILES [BYTES]]"
        ),
    }
}
