//! Random edits and hunk operations. `ctl`'s library works on one repository and `git` on its twin.

use longreach::{Client, Hunk, HunkKind, HunkState, Place};
use longreach_lab::Lab;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

#[derive(Clone, Debug)]
enum Step {
    /// Puts lines in the place of so many others.
    Edit(Index, usize, Vec<u8>),
    ToggleLastNewline,
    GitAdd,
    Stage(Index),
    Unstage(Index),
    Undo(Index),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => (any::<Index>(), 0..3usize, proptest::collection::vec(0..6u8, 0..3)).prop_map(|(at, removed, added)| Step::Edit(at, removed, added)),
        1 => Just(Step::ToggleLastNewline),
        1 => Just(Step::GitAdd),
        4 => any::<Index>().prop_map(Step::Stage),
        2 => any::<Index>().prop_map(Step::Unstage),
        2 => any::<Index>().prop_map(Step::Undo),
    ]
}

/// Mostly distinct lines, among the braces and blanks that let a change slide.
fn line(kind: u8, serial: usize) -> String {
    match kind {
        0 => "}\n".into(),
        1 => "\n".into(),
        _ => format!("{}line {serial}\n", "  ".repeat(kind.into())),
    }
}

struct Twins<'a> {
    lab: &'a Lab,
    client: &'a Client,
    file: Place,
}

impl Twins<'_> {
    async fn hunks(&self) -> Vec<Hunk> {
        let hunks = self.client.changes(&self.file).await.unwrap().hunks;
        assert!(hunks.iter().all(|hunk| hunk.kind == HunkKind::Lines));
        hunks
    }

    fn git_apply(&self, flags: &str, diff: &[u8]) {
        if !diff.is_empty() {
            std::fs::write(
                self.lab.remote.home.join("patch"),
                [b"--- a/f\n+++ b/f\n", diff].concat(),
            )
            .unwrap();
            self.lab.remote.sh(&format!("cd theirs; git apply {flags} ../patch"));
        }
    }

    fn edit(&self, change: impl FnOnce(&mut Vec<String>)) {
        let text = std::fs::read_to_string(self.lab.remote.home.join("ours/f")).unwrap();
        let mut lines = text.split_inclusive('\n').map(Into::into).collect();
        change(&mut lines);
        for twin in ["ours/f", "theirs/f"] {
            std::fs::write(self.lab.remote.home.join(twin), lines.concat()).unwrap();
        }
    }

    async fn take(&self, step: Step, serial: usize) {
        let before = self.hunks().await;
        let chosen = match step {
            Step::Edit(at, removed, added) => {
                return self.edit(|lines| {
                    let at = at.index(lines.len());
                    let added = added
                        .iter()
                        .enumerate()
                        .map(|(offset, kind)| line(*kind, 1000 + 10 * serial + offset));
                    lines.splice(at..lines.len().min(at + removed), added);
                });
            }
            Step::ToggleLastNewline => {
                return self.edit(|lines| {
                    let last = lines.last_mut().unwrap();
                    *last = last.strip_suffix('\n').map_or(format!("{last}\n"), Into::into);
                });
            }
            Step::GitAdd => {
                return drop(self.lab.remote.sh("git -C ours add f; git -C theirs add f"));
            }
            _ if before.is_empty() => return,
            Step::Stage(choice) | Step::Unstage(choice) | Step::Undo(choice) => choice.get(&before),
        };
        let (staged, unstaged): (&[u8], &[u8]) = match (chosen.state, &chosen.halves) {
            (HunkState::Partial, Some([staged, unstaged])) => (&staged.text, &unstaged.text),
            (HunkState::Staged, _) => (&chosen.diff.text, b""),
            _ => (b"", &chosen.diff.text),
        };
        let anchor = [chosen.anchor];
        if let Step::Stage(_) = step {
            self.git_apply("--cached", unstaged);
            self.client.stage(&self.file, &anchor).await.unwrap();
        } else if let Step::Unstage(_) = step {
            self.git_apply("--cached --reverse", staged);
            self.client.unstage(&self.file, &anchor).await.unwrap();
        } else {
            self.git_apply("--cached --reverse", staged);
            self.git_apply("--reverse", &chosen.diff.text);
            // The worktree changes, after which Git itself may line up ambiguous text differently.
            return drop(self.client.undo_hunks(&self.file, &anchor, false).await.unwrap());
        }
        // Every other hunk keeps its anchor and its state.
        let after: Vec<_> =
            self.hunks().await.iter().map(|hunk| (hunk.anchor, hunk.state)).collect();
        for hunk in before.iter().filter(|hunk| hunk.anchor != chosen.anchor) {
            assert!(
                after.contains(&(hunk.anchor, hunk.state)),
                "{step:?} lost {}",
                hunk.diff.text.escape_ascii()
            );
        }
    }

    async fn check(&self) {
        let state = |twin| {
            self.lab
                .remote
                .sh(&format!("cd {twin}; git status --porcelain=v2; git ls-files -s; cat f"))
        };
        assert_eq!(state("ours"), state("theirs"));

        let hunks = self.hunks().await;
        let diffs = self.lab.remote.sh("cd ours; git diff HEAD | sed '1,4d; s/^\\(@@ [^@]* @@\\).*/\\1/'; git diff --name-only; git diff --cached --name-only | tr f c");
        let mut ours: String =
            hunks.iter().map(|hunk| String::from_utf8_lossy(&hunk.diff.text)).collect();
        ours += if hunks.iter().all(|hunk| hunk.state == HunkState::Staged) { "" } else { "f\n" };
        ours += if hunks.iter().all(|hunk| hunk.state == HunkState::Unstaged) { "" } else { "c\n" };
        assert_eq!(ours, diffs);
    }
}

#[test]
fn any_sequence_ends_as_it_would_with_git() {
    let lab = Lab::default();
    let (client, runtime) = (
        lab.client().build(),
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
    );
    let twins = Twins { lab: &lab, client: &client, file: "box:ours/f".parse().unwrap() };
    let cases = std::env::var("PROPTEST_CASES").map_or(12, |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let inputs = (proptest::collection::vec(0..6u8, 70), proptest::collection::vec(step(), 30));
    let outcome = TestRunner::new(config).run(&inputs, |(kinds, steps)| {
        let text: String = kinds.iter().enumerate().map(|(serial, kind)| line(*kind, serial)).collect();
        lab.remote.sh(&format!("rm -rf ours theirs; git init -q ours; cd ours; printf '{text}' >f; git add f; git commit -qm x; cp -a . ../theirs"));
        runtime.block_on(async {
            for (serial, step) in steps.into_iter().enumerate() {
                twins.take(step, serial).await;
                twins.check().await;
            }
        });
        lab.remote.sh("git -C ours fsck --no-dangling --no-progress");
        Ok(())
    });
    outcome.unwrap();
}
