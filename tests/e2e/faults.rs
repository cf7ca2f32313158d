//! Each kind of fault in each command, once. `tests/trial faults` runs many more.

use longreach_lab::faults::inject;

#[test]
fn copies_survive_every_fault() {
    assert_eq!(inject(1, 32, "copy").values().sum::<u64>(), 32);
}

#[test]
fn moves_survive_every_fault() {
    assert_eq!(inject(2, 28, "move").values().sum::<u64>(), 28);
}

#[test]
fn changes_and_deletions_survive_every_fault() {
    for (filter, count) in [
        ("write", 8),
        ("append", 4),
        ("edit", 4),
        ("patch", 12),
        ("replace", 4),
        ("stage", 8),
        ("delete", 8),
    ] {
        assert_eq!(inject(3, count, filter).values().sum::<u64>(), count);
    }
}
