//! Hunks, with `git` itself as the oracle.

use std::path::Path;

use longreach_lab::{Lab, ServerOptions};
use serde_json::Value;

/// All that Git says of a repository, and the worktree's own bytes.
pub const STATE: &str = "
    git status --porcelain=v2 --untracked-files=all; git ls-files -s -v; git diff --cached --raw; git fsck --no-dangling --no-progress 2>&1
    find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} \\; | sort
    find $(git rev-parse --git-dir) -name '*.lock' -o -name 'longreach*'";

fn hunks(lab: &Lab, place: &str) -> Vec<Value> {
    lab.ctl(&format!("changes --json {place}")).ok().json()
}

fn anchors(lab: &Lab, place: &str) -> Vec<String> {
    hunks(lab, place).iter().map(|hunk| hunk["anchor"].as_str().unwrap().to_owned()).collect()
}

fn summary(lab: &Lab, place: &str) -> String {
    let row = |hunk: Value| {
        format!(
            "{} {} {}",
            hunk["place"].as_str().unwrap().rsplit('/').next().unwrap(),
            hunk["kind"],
            hunk["state"]
        )
    };
    hunks(lab, place).into_iter().map(row).collect::<Vec<_>>().join(", ").replace('"', "")
}

/// Sets up the same repository twice. `ctl` works on one and `git` on the other, and after every
/// step the two must be alike. `f` must be a text file with two hunks.
#[track_caller]
fn behaves_as_git(lab: &Lab, name: &str, setup: &str) {
    lab.remote.sh(&format!(
        "rm -rf ours theirs; export GIT_AUTHOR_DATE='1 Jan 2020 0:00' GIT_COMMITTER_DATE='1 Jan 2020 0:00'
         commit() {{ git add -A; git commit -qm start; }}
         for twin in ours theirs; do (mkdir $twin; cd $twin; git init -q r; cd r; {setup}; git status >/dev/null); done"
    ));
    let step = |ours: &str, theirs: &str| {
        lab.ctl(&format!("--at box:ours/r {ours}")).ok();
        let expected = lab.remote.sh(&format!("cd theirs/r; {{ {theirs}; }} >/dev/null; {STATE}"));
        assert_eq!(lab.remote.sh(&format!("cd ours/r; {STATE}")), expected, "{name}: {ours}");
    };
    let all = anchors(lab, "box:ours/r");
    let [first, second] = &anchors(lab, "box:ours/r/f")[..] else {
        panic!("{name}: {}", summary(lab, "box:ours/r"))
    };
    step(&format!("stage f '{second}'"), "printf 'n\\ny\\n' | git add -p f");
    step(&format!("unstage . '{second}'"), "git restore --staged f");
    step("stage .", "git add -A");
    assert_eq!(anchors(lab, "box:ours/r"), all, "{name}");
    assert!(hunks(lab, "box:ours/r").iter().all(|hunk| hunk["state"] == "staged"), "{name}");
    // Git's cached trees must have followed.
    let tree = |twin| lab.remote.sh(&format!("cd {twin}/r; git write-tree"));
    assert_eq!(tree("ours"), tree("theirs"), "{name}");
    step("unstage .", "git reset -q");
    step("stage f", "git add f");
    step(
        &format!("undo f '{first}'"),
        "printf 'y\\nn\\n' | git restore -p --source HEAD --staged --worktree f",
    );
    assert_eq!(anchors(lab, "box:ours/r/f"), [second.as_str()], "{name}");
}

const TWO_HUNKS: &str = "sed -i 's/^2\\b/two/; s/^25\\b/twenty-five/' f";

/// Repositories that need no `git`.
fn ordinary() -> Vec<(&'static str, String)> {
    let plain = |before: &str, after: &str| {
        format!(
            "{before}; seq 30 >f; mkdir -p d/e; echo x | tee other >d/e/deep; commit; {TWO_HUNKS}; echo new >d/new; {after}"
        )
    };
    let crlf = |before: &str| {
        format!(
            "{before}; seq 30 | sed 's/$/\\r/' >f; commit 2>/dev/null; {TWO_HUNKS}; printf 'a\\r\\nb\\rc\\r\\n' >lone-cr; printf 'new\\r\\n' >new"
        )
    };
    vec![
        ("every kind of change", plain("ln -s a link; printf '\\0a' >binary; echo x | tee script gone kind >i.tsx", "
            ln -sf b link; printf '\\0b' >binary; chmod +x script; rm -r gone kind d/e; ln -s f kind; echo y | tee '[id].tsx' d/e >>i.tsx
            : >empty; rm other; mkdir other; echo x >other/f; echo '*.o' >.gitignore; touch a.o; echo x >intended; git add -N intended")),
        ("untracked cache", plain("git config core.untrackedCache true", "git status -s >/dev/null")),
        ("many files", plain("git config feature.manyFiles true; git config index.recordOffsetTable true; git config index.threads 2", ":")),
        ("fsmonitor", plain("printf '#!/bin/sh\\nprintf token\\\\\\\\0/\\\\\\\\0\\n' >../watch; chmod +x ../watch; git config core.fsmonitor ../watch", ":")),
        ("SHA-256", plain("rm -rf .git; git init -q --object-format sha256", ":")),
        ("no file modes", plain("git config core.fileMode false", "chmod +x other d/new")),
        ("skip-worktree", plain(":", "git update-index --skip-worktree other; git update-index --assume-unchanged d/e/deep; rm other; echo y >d/e/deep")),
        ("excludes", plain("echo 'd/*.x' >../ignore; git config core.excludesFile ../ignore; echo '*.y' >.git/info/exclude", "touch d/a.x a.x d/b.y")),
        ("odd ignore rules", plain(r"printf '*.{a,b}\n{{t}}\nfoo[\ncaf\351\n*.o\n' >.gitignore", r"touch x.a '{{t}}' t 'foo[' $(printf 'caf\351') d/x.o; mkdir d/.jj")),
        ("separate Git directory", plain("git init -q --separate-git-dir ../git; echo .env >../git/info/exclude", "touch .env")),
        ("sparse checkout", plain(":", "git sparse-checkout set d; git sparse-checkout set --no-cone '/*' '!/d/e/'")),
        ("long paths", plain("git config index.version 4; mkdir -p $(printf %0200d/ 1 2); touch $(printf %0200d/ 1 2)x", ":")),
        ("autocrlf", crlf("git config core.autocrlf true")),
        ("eol", crlf("echo '* text eol=crlf' >.gitattributes")),
        ("text=auto", crlf("echo '* text=auto' >.gitattributes; git config core.eol crlf")),
        ("committed CRLF", crlf(":") + "; git config core.autocrlf input"),
        ("linked worktree", format!("seq 30 >f; commit; cd ..; mv r main; git -C main worktree add -q ../r; cd r; {TWO_HUNKS}; echo new >new")),
        ("submodule", plain("git init -q ../inner; git -C ../inner commit -qm x --allow-empty; git -c protocol.file.allow=always submodule -q add ../inner sub", "git -C sub commit -qm y --allow-empty")),
    ]
}

/// Repositories that libgit2 would get wrong or refuse.
fn special() -> Vec<(&'static str, String)> {
    let plain = |before: &str, after: &str| {
        format!(
            "seq 30 >f; mkdir -p in out; echo x | tee in/x >out/x; {before}; commit; {after}; {TWO_HUNKS}; echo new >in/new"
        )
    };
    let filter = "git config filter.swap.clean 'tr 0-9 a-j'; git config filter.swap.smudge 'tr a-j 0-9'; echo 'f filter=swap' >.gitattributes";
    vec![
        ("filter", format!("{filter}; seq 30 >f; commit; sed -i 's/^2$/222/; s/^25$/2525/' f")),
        (
            "encoding",
            format!(
                "echo 'f working-tree-encoding=UTF-16LE' >.gitattributes; seq 30 | iconv -t UTF-16LE >f; commit; seq 30 >f; {TWO_HUNKS}; iconv -t UTF-16LE f >../f; mv ../f f"
            ),
        ),
        (
            "quoted attributes",
            format!(
                r#"echo '"f" text eol=crlf' >.gitattributes; seq 30 | sed 's/$/\r/' >f; commit; {TWO_HUNKS}"#
            ),
        ),
        ("split index", plain(":", "git update-index --split-index")),
        ("sparse index", plain(":", "git sparse-checkout set --sparse-index in")),
        ("shared", plain("git config core.sharedRepository group", ":")),
    ]
}

/// A server whose sessions have the usual tools, but no `git`.
fn without_git(tools: &Path) -> Lab {
    let install = "chmod 755 .; cp $(command -v busybox) .; ./busybox --install -s $PWD";
    longreach_lab::Run::of(
        std::process::Command::new("sh").args(["-ec", install]).current_dir(tools),
    )
    .ok();
    Lab::with(&ServerOptions { path: Some(tools), ..Default::default() })
}

#[test]
fn ordinary_repositories_behave_as_with_git_and_need_none() {
    let tools = tempfile::tempdir_in("/tmp").unwrap();
    let lab = without_git(tools.path());
    for (name, setup) in ordinary() {
        behaves_as_git(&lab, name, &setup);
    }
    for (name, setup) in special() {
        let state = lab.remote.sh(&format!("rm -rf r; commit() {{ git add -A; git commit -qm start; }}; git init -q r; cd r; {{ {setup}; }} >/dev/null; {STATE}"));
        lab.ctl("stage box:r").refuses("unsupported").says("`git` is needed");
        assert_eq!(lab.remote.sh(&format!("cd r; {STATE}")), state, "{name}");
    }
}

#[test]
fn special_repositories_behave_as_with_git() {
    let lab = Lab::default();
    for (name, setup) in special() {
        behaves_as_git(&lab, name, &setup);
    }
    assert_eq!(
        lab.remote.sh(
            "cd ours/r/.git; stat -c %a index; find objects/?? -type d -newer HEAD ! -perm -g+w"
        ),
        "664\n"
    );

    // Staging without the filter would commit the whole file.
    lab.remote.sh("git init -q lfs; cd lfs; git lfs install --local; git lfs track '*.bin'; seq 1000 >a.bin; git add .; git commit -qm x; seq 2000 >a.bin");
    lab.ctl("stage box:lfs/a.bin").ok();
    assert_eq!(
        lab.remote.sh("cd lfs; git show :a.bin | head -c 7; git status -s"),
        "versionM  a.bin\n"
    );
    lab.ctl(&format!("undo box:lfs/a.bin '{}'", anchors(&lab, "box:lfs")[0])).ok();
    assert_eq!(lab.remote.sh("cd lfs; seq 1000 | cmp - a.bin; git status -s"), "");

    // HEAD's blob has never been fetched.
    lab.remote.sh("
        git init -q origin; cd origin; git config uploadpack.allowFilter true; echo one >f; git add f; git commit -qm 1; echo two >f; git commit -qam 2
        cd; git clone -q --filter blob:none file://$PWD/origin partial; cd partial; git config extensions.partialClone origin; git reset -q --soft HEAD^");
    lab.ctl("changes box:partial").ok().says("-one\n+two");
    lab.ctl("unstage box:partial").ok();
    assert_eq!(lab.remote.sh("git -C partial status -s"), " M f\n");
}

#[test]
fn hunks_have_states_and_anchors_that_last() {
    let lab = Lab::default();
    lab.remote.sh("git init -q r; cd r; seq 60 >f; git add f; git commit -qm x; sed -i 's/^10$/a/; s/^30$/b/; s/^50$/c/' f; echo secret >.env");
    let [a, b, c] = &anchors(&lab, "box:r/f")[..] else { panic!("not three hunks") };
    let listing = lab
        .ctl("changes box:r")
        .ok()
        .says(&format!("{a} unstaged box:r/f:10\n@@ -7,7 +7,7 @@\n 7\n 8\n 9\n-10\n+a\n"))
        .says("box:r/.env (untracked)");
    assert!(!listing.stdout.contains("secret"));
    lab.ctl("changes box:r/.env").ok().says("+secret");

    // Neither lines above, nor staging, nor the commit of a neighbour moves an anchor.
    lab.remote.sh("cd r; sed -i '1i top\\ntop' f; printf 'y\\nn\\nn\\nn\\n' | git add -p f >/dev/null; git commit -qm top; sed -i '20a later' f");
    lab.ctl(&format!("stage box:r '{b}' '{c}'")).ok().says(&format!("staged {b} box:r/f:33"));
    lab.ctl(&format!("stage box:r/f '{b}'")).ok().says("already staged");
    assert_eq!(
        summary(&lab, "box:r/f"),
        "f lines unstaged, f lines unstaged, f lines staged, f lines staged"
    );

    // A staged hunk that is edited again, and one that only the index has.
    lab.remote.sh("cd r; sed -i 's/^b$/B/; s/^c$/50/' f");
    assert_eq!(
        summary(&lab, "box:r/f"),
        "f lines unstaged, f lines unstaged, f lines partial, f lines partial"
    );
    let now = hunks(&lab, "box:r/f");
    assert!(
        now[2]["staged_diff"].as_str().unwrap().contains("-30\n+b\n")
            && now[2]["unstaged_diff"].as_str().unwrap().contains("-b\n+B\n")
    );
    let before = lab.remote.sh(&format!("cd r; {STATE}"));
    for command in ["stage", "unstage", "undo"] {
        lab.ctl(&format!("{command} box:r/f '{a}' '{b}'"))
            .refuses("stale")
            .says(now[2]["anchor"].as_str().unwrap());
    }
    lab.ctl("stage box:r/f nonsense").exits(2);
    assert_eq!(lab.remote.sh(&format!("cd r; {STATE}")), before);

    // The undo of a hunk says what it did to each side, and can itself be taken back.
    for (hunk, effects) in [
        (0, "worktree restored, index unchanged"),
        (2, "worktree restored, index restored"),
        (3, "worktree unchanged, index restored"),
    ] {
        lab.ctl(&format!("undo box:r/f {}", now[hunk]["anchor"])).ok().says(effects);
        assert_eq!(hunks(&lab, "box:r/f").len(), 3);
        lab.ctl("undo box:r/f last").ok();
        assert_eq!(lab.remote.sh(&format!("cd r; {STATE}")), before, "{effects}");
    }
}

#[test]
fn identical_hunks_are_told_apart() {
    let lab = Lab::default();
    lab.remote.sh("git init -q r; cd r; for n in 1 2 3; do seq 10; done >f; git add f; git commit -qm x; sed -i s/^5$/x/ f");
    let [first, second, third] = &anchors(&lab, "box:r")[..] else { panic!("not three hunks") };
    lab.ctl(&format!("undo box:r '{first}'")).ok();
    lab.ctl(&format!("undo box:r '{first}'")).refuses("stale");
    assert_eq!(anchors(&lab, "box:r"), [second.clone(), third.clone()]);
}

#[test]
fn whole_files_are_undone_as_git_would_restore_them() {
    let lab = Lab::default();
    lab.remote.sh("git init -q r; cd r; echo first >f");
    assert_eq!(summary(&lab, "box:r"), "f untracked unstaged");
    lab.ctl("stage box:r/f").ok();
    assert_eq!(summary(&lab, "box:r"), "f added staged");
    lab.ctl("unstage box:r/f").ok();
    assert_eq!(lab.remote.sh("git -C r status -s"), "?? f\n");

    let committed = lab.remote.sh(&format!("cd r; mkdir -p d/e; echo x | tee d/e/gone script >kind; chmod +x d/e/gone; printf '\\0a' >binary; ln -s a link; git add .; git commit -qm x; {STATE}"));
    lab.remote.sh("cd r; git rm -qr d; chmod +x script; printf '\\0b' >binary; ln -sf b link; ln -sf f kind; mkdir n; echo x >n/added; git add n link");
    assert_eq!(
        summary(&lab, "box:r"),
        "binary whole unstaged, gone deleted staged, kind whole unstaged, link whole staged, added added staged, script mode unstaged"
    );
    lab.ctl(&format!("undo box:r '{}'", anchors(&lab, "box:r").join("' '"))).ok();
    assert_eq!(lab.remote.sh(&format!("cd r; {STATE}")), committed);

    lab.remote.sh("cd r; truncate -s 40M large");
    lab.ctl("stage box:r/large").ok();
    assert_eq!(
        lab.remote.sh("cd r; git cat-file -s :large; git status -s"),
        "41943040\nA  large\n"
    );
}

#[test]
fn paths_are_literal_and_each_repository_has_its_own_index() {
    let lab = Lab::default();
    lab.remote.sh("git init -q r; cd r; git init -q inner; echo x | tee '[id].tsx' i.tsx inner/f >a.o; echo '*.o' >.git/info/exclude; touch ../outside");
    lab.sh("ctl stage 'box:r/[id].tsx'; ctl stage box:r/inner/f");
    assert_eq!(lab.remote.sh("git -C r ls-files; git -C r/inner ls-files"), "[id].tsx\nf\n");
    lab.ctl("stage box:r/a.o").refuses("invalid-input").says("Git ignores it");
    lab.ctl("stage box:r/missing").refuses("not-found");
    lab.ctl("changes box:outside").refuses("no-repository");
    lab.ctl("changes box:r/.git/config").refuses("no-repository");

    // What was taken out of the index because it is ignored does not come back with its directory.
    lab.remote.sh("cd r; rm -rf inner; git add -f .; git commit -qm x; git rm -q --cached a.o");
    lab.ctl("stage box:r").ok().says("nothing to stage");
    lab.ctl(&format!("undo box:r '{}'", anchors(&lab, "box:r")[0])).refuses("unsupported");
}

#[test]
fn a_conflicted_file_is_refused_and_its_neighbours_are_not() {
    let lab = Lab::default();
    lab.remote.sh("
        git init -q -b one r; cd r; echo 0 | tee f >g; git add .; git commit -qm 0; git branch two; echo 1 >f; git commit -qam 1
        git checkout -q two; echo 2 >f; git commit -qam 2; git merge -q one >/dev/null || true; echo changed >g");
    for command in ["changes box:r/f", "stage box:r/f", "unstage box:r/f", "stage box:r"] {
        lab.ctl(command).refuses("conflict");
    }
    lab.ctl("changes box:r").ok().says("note: box:r/f: it has a merge conflict").says("+changed");
    lab.ctl("stage box:r/g").ok();
    assert_eq!(lab.remote.sh("git -C r status -s"), "UU f\nM  g\n");
}

#[test]
fn gits_lock_is_respected_and_no_update_is_lost() {
    let lab = Lab::default();
    lab.remote.sh("git init -q r; cd r; for n in $(seq 30); do echo $n | tee ours$n >theirs$n; done; echo mine >.git/index.lock");
    lab.ctl("stage box:r/ours1").refuses("busy").says("index.lock");
    assert_eq!(lab.remote.sh("cat r/.git/index.lock; rm r/.git/index.lock"), "mine\n");
    std::thread::scope(|scope| {
        scope.spawn(|| lab.sh("for n in $(seq 30); do ctl stage box:r/ours$n; done"));
        lab.remote.sh("cd r; for n in $(seq 30); do until git add theirs$n 2>/dev/null; do :; done; sleep 0.01; done");
    });
    assert_eq!(lab.remote.sh("git -C r ls-files | wc -l"), "60\n");
}

#[test]
fn a_change_in_the_tick_of_the_index_is_not_hidden_by_a_later_stage() {
    let lab = Lab::default();
    lab.remote.sh("
        git init -q r; cd r; git config core.trustCtime false; echo one >racy; echo x >other; touch -d 2020-01-01 racy; git add racy
        echo two >racy; touch -d 2020-01-01 racy .git/index");
    lab.ctl("stage box:r/other").ok();
    assert_eq!(lab.remote.sh("git -C r status -s"), "A  other\nAM racy\n");
}

#[test]
fn what_git_would_refuse_is_refused() {
    let lab = Lab::default();
    for (setup, place, code) in [
        (
            "git init -q ../inner; git -C ../inner commit -qm x --allow-empty; git -c protocol.file.allow=always submodule -q add ../inner sub; git commit -qm x; git submodule -q deinit sub; touch sub/x",
            "sub/x",
            "no-repository",
        ),
        ("git config core.worktree $HOME/inner", ".", "no-repository"),
        ("git sparse-checkout set other; mkdir d; touch d/new", ".", "git"),
        ("rm d/f; mkfifo d/f; touch new", ".", "wrong-kind"),
        ("git update-index --split-index; rm d/f; mkfifo d/f", "d/f", "wrong-kind"),
        ("mkdir .GIT; touch .GIT/x", ".", "git"),
        ("touch '.git. '", ".", "git"),
        ("touch git~1:x", ".", "git"),
        (r"touch 'a\.git'", ".", "git"),
        ("ln -s d .gitmodules", ".", "git"),
        (
            "git config core.autocrlf input; git config core.safecrlf true; printf 'a\\r\\n' >dos",
            ".",
            "git",
        ),
    ] {
        let index = lab.remote.sh(&format!("rm -rf r; git init -q r; cd r; mkdir d; echo x >d/f; git add d; git commit -qm x; {setup}; cksum .git/index"));
        lab.ctl(&format!("stage box:r/{place}")).refuses(code);
        assert_eq!(lab.remote.sh("cd r; cksum .git/index"), index, "{setup}");
    }
}

#[test]
fn an_entrys_flags_survive() {
    let lab = Lab::default();
    for setup in [":", "git update-index --split-index"] {
        lab.remote.sh(&format!("rm -rf r; git init -q r; cd r; echo 1 | tee a >s; git add .; git commit -qm x; {setup}; echo 2 | tee a >s; git add .
            git update-index --assume-unchanged a; git update-index --skip-worktree s"));
        lab.ctl("unstage box:r").ok();
        assert_eq!(
            lab.remote.sh("cd r; git ls-files -v; git diff --cached --stat"),
            "h a\nS s\n",
            "{setup}"
        );
    }
    let before = lab
        .remote
        .sh(&format!("git init -q n; cd n; echo only copy >new; git add -N new; {STATE}"));
    lab.sh(&format!("ctl undo box:n '{}'; ctl undo box:n/new last", anchors(&lab, "box:n")[0]));
    assert_eq!(lab.remote.sh(&format!("cd n; {STATE}")), before);

    // Attributes count from the index where the worktree lacks their file.
    lab.remote.sh(r"git init -q t; cd t; echo '* text' >.gitattributes; git add .; rm .gitattributes; printf 'a\r\n' >f");
    lab.ctl("stage box:t/f").ok();
    assert_eq!(lab.remote.sh("git -C t show :f"), "a\n");

    // A staged change between two hunks does not make them one.
    lab.remote.sh("cd n; seq 40 >f; git add .; git commit -qm x; sed -i 's/^\\(10\\|16\\|22\\)$/x/' f; git add f; sed -i 16s/x/16/ f");
    assert_eq!(summary(&lab, "box:n"), "f lines staged, f lines partial, f lines staged");
}

/// Checks that `stage` makes of the index what `git add` does, after `setup` in a new repository.
/// `dos FILE...` writes files with CRLF.
#[track_caller]
fn stages_as_git(lab: &Lab, setup: &str) {
    lab.remote.sh(&format!(
        r#"rm -rf ours theirs; dos() {{ for file; do printf 'a\r\nb\r\n' >"$file"; done; }}
           for twin in ours theirs; do (mkdir $twin; cd $twin; git init -q r; cd r; mkdir d; {setup}); done
           git -C theirs/r add -A"#
    ));
    lab.ctl("stage box:ours/r").ok();
    let index = |twin| lab.remote.sh(&format!("git -C {twin}/r ls-files -s"));
    assert_eq!(index("ours"), index("theirs"), "{setup}");
}

#[test]
fn what_git_would_take_is_taken() {
    let lab = Lab::default();
    stages_as_git(&lab, "dos .gitx git~2 .git.x; touch .gitmodules");
    stages_as_git(&lab, r"git config core.protectNTFS false; dos git~1 .git. 'a\.git'");
    stages_as_git(&lab, "git config core.sparseCheckout true; dos f d/f");
    stages_as_git(&lab, "echo junk >d/.git; dos d/f");
    stages_as_git(&lab, "echo 'gitdir: ../gone' >d/.git; dos d/f");
    stages_as_git(
        &lab,
        "git init -q --separate-git-dir ../inner d; dos d/f; git -C d add f; GIT_AUTHOR_DATE='1 Jan 2020 0:00' GIT_COMMITTER_DATE='1 Jan 2020 0:00' git -C d commit -qm x",
    );
    let index = "git init -q r; cd r; git update-index --split-index; touch f
        GIT_ICASE_PATHSPECS=1 GIT_GLOB_PATHSPECS=1 ctl stage . >/dev/null; git ls-files";
    assert_eq!(lab.sh(index), "f\n");
}

#[test]
fn attributes_are_read_as_git_reads_them() {
    let lab = Lab::default();
    for lines in [
        "!f text",
        r#"  "f" text"#,
        r#"\357\273\277"f" text"#,
        r"\357\273\277f text\r",
        r"d/ text\nd text\n/f text",
        r"d/* text\n#f text",
        r"* text\nf !text\ng -text text",
        r"f text binary\ng binary text",
        r"f text=odd crlf\ng text not/a/name",
        r"[attr]outer inner\n[attr]inner outer text\nf outer\ng -outer",
        r"[attr]binary text\nf binary",
    ] {
        stages_as_git(&lab, &format!(r"printf '{lines}\n' >.gitattributes; dos f g d/f"));
    }
    for setup in [
        "echo '* text' >../all; ln -s ../all .gitattributes",
        r"printf '* binary\nf -binary\n' >.gitattributes; git config core.autocrlf true",
        r"printf '[attr]m text\nf m\n' >d/.gitattributes",
        "echo '* text' >.gitattributes; echo 'f -text' >d/.gitattributes; echo 'g -text' >.git/info/attributes",
        "echo '* text' >../all; git config core.attributesFile ../all; echo 'g -text' >.gitattributes",
        "echo 'F text' >.gitattributes; git config core.ignoreCase true",
        "echo '* text' >.gitattributes; git add .; git commit -qm x; git config attr.tree HEAD; : >.gitattributes",
        "echo '* text' >../all; ln -s ../all .gitattributes; dos large; seq 5000000 >>large",
    ] {
        stages_as_git(&lab, &format!("{setup}; dos f g d/f"));
    }

    // A file that only the index has keeps its rank among those of the worktree.
    lab.remote.sh(
        r"git init -q s; cd s; mkdir d; echo '* text' >.gitattributes; git add .; rm .gitattributes
        echo '* -text' >d/.gitattributes; printf 'a\r\n' >d/f",
    );
    lab.ctl("stage box:s/d/f").ok();
    assert_eq!(lab.remote.sh("git -C s show :d/f"), "a\r\n");
}
