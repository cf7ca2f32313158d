//! The commands that faults are injected into, and the files that they start from.

/// The areas of a run: `here` is local, `near` and `other` are two filesystems of the target `one`,
/// and `far` is on the target `two`.
pub(super) const AREAS: [&str; 4] = ["here", "near", "other", "far"];

/// Makes `start/old` and `start/new`, which are two versions of a tree, and the rest that scenarios copy.
pub(super) const START: &str = r#"
    mkdir -p start/new/sub/deep start/new/empty start/new/locked start/old/sub start/old/extra; cd start
    for name in a sub/b sub/deep/c locked/d; do echo "new $name" >new/$name; done
    head -c 400000 /dev/urandom >new/big; ln -s a new/link; chmod 555 new/locked
    echo 'old a' >old/a; echo older >old/sub/b; echo only >old/extra/e; (echo old; head -c 300000 new/big) >old/big
    # Enough for several threads to write and to remove.
    for name in a b; do mkdir -p many/$name; seq -f "$name %g" 70 | split -l 1 - many/$name/; done

    git init -q --template= repository; cd repository; mkdir dir swap
    for name in one two three four dir/five swap/inner; do seq -f "$name %g" 20 >$name; done
    git add .; git commit -qm start
    sed -i 5d one two; git rm -q three swap/inner; echo file >swap; git mv four moved; mkdir -p fresh/below; echo six >fresh/below/six; chmod +x dir/five
    git add .; git diff --cached -M >../patch; git reset -q --hard
    cp -a . ../dirty; cd ../dirty; sed -i 9d one two; echo seven >seven
"#;

pub(super) struct Scenario {
    pub(super) name: &'static str,
    /// What of `start` is copied where.
    pub(super) files: &'static [(&'static str, &'static str)],
    /// `$ROOT` holds the areas, and is the current directory.
    pub(super) arguments: &'static str,
    /// The areas whose machines take part. A fault's point is counted in one of them.
    pub(super) areas: &'static [&'static str],
}

impl Scenario {
    /// What must be whole or gone.
    pub(super) fn moved(&self) -> Option<&'static str> {
        self.arguments.starts_with("move").then(|| self.files[0].1)
    }

    /// Whether its effect must be known whenever its controller lives.
    pub(super) fn is_witnessed(&self) -> bool {
        !["copy", "move", "delete"].iter().any(|verb| self.arguments.starts_with(verb))
    }
}

const fn scenario(
    name: &'static str,
    arguments: &'static str,
    files: &'static [(&'static str, &'static str)],
    areas: &'static [&'static str],
) -> Scenario {
    Scenario { name, files, arguments, areas }
}

#[rustfmt::skip]
pub(super) const SCENARIOS: &[Scenario] = &[
    scenario("copy up, merging", "copy here/t one:$ROOT/near/t", &[("new", "here/t"), ("old", "near/t")], &["near", "here"]),
    scenario("copy up, new", "copy here/t one:$ROOT/near/made/t", &[("new", "here/t")], &["near"]),
    scenario("copy up, many files", "copy here/t one:$ROOT/near/t", &[("many", "here/t")], &["near"]),
    scenario("copy up, enclosed", "copy here/t one:$ROOT/near/t", &[("new/sub", "here/t"), ("old/sub", "near/t")], &["near", "here"]),
    scenario("copy up, mirroring", "copy -y --mirror here/t one:$ROOT/near/t", &[("new", "here/t"), ("old", "near/t")], &["near"]),
    scenario("copy down", "copy one:$ROOT/near/t here/t", &[("new", "near/t"), ("old", "here/t")], &["here", "near"]),
    scenario("copy across", "copy one:$ROOT/near/t two:$ROOT/far/t", &[("new", "near/t"), ("old", "far/t")], &["far", "near"]),
    scenario("copy within", "copy one:$ROOT/other/t one:$ROOT/near/t", &[("new", "other/t"), ("old", "near/t")], &["near"]),
    scenario("move up", "move -y here/t one:$ROOT/near/t", &[("new", "here/t"), ("old", "near/t")], &["near", "here"]),
    scenario("move a file up", "move here/f one:$ROOT/near/f", &[("new/big", "here/f"), ("old/big", "near/f")], &["near", "here"]),
    scenario("move down", "move -y one:$ROOT/near/t here/t", &[("new", "near/t"), ("old", "here/t")], &["here", "near"]),
    scenario("move down, enclosed", "move -y one:$ROOT/near/t here/t", &[("many", "near/t")], &["here", "near"]),
    scenario("move across", "move -y one:$ROOT/near/t two:$ROOT/far/t", &[("new", "near/t")], &["far", "near"]),
    scenario("move between filesystems", "move -y one:$ROOT/other/t one:$ROOT/near/t", &[("new", "other/t"), ("old", "near/t")], &["near"]),
    scenario("move by renaming", "move -y one:$ROOT/near/s one:$ROOT/near/t", &[("new", "near/s"), ("old", "near/t")], &["near"]),
    scenario("write", "write one:$ROOT/near/f <start/new/big", &[("old/big", "near/f")], &["near"]),
    scenario("write a new file", "write --create one:$ROOT/near/made/f <start/new/a", &[], &["near"]),
    scenario("append", "write --append one:$ROOT/near/f <start/new/a", &[("old/a", "near/f")], &["near"]),
    scenario("edit", "edit one:$ROOT/near/f --old old --new 'old and new'", &[("old/a", "near/f")], &["near"]),
    scenario("patch", "patch one:$ROOT/near/r <start/patch", &[("repository", "near/r")], &["near"]),
    scenario("replace", "search -e '1$' one:$ROOT/near/r --replace x --write", &[("repository", "near/r")], &["near"]),
    scenario("stage", "stage one:$ROOT/near/r", &[("dirty", "near/r")], &["near"]),
    scenario("delete", "delete -y one:$ROOT/near/t", &[("new", "near/t")], &["near"]),
    scenario("delete many files", "delete -y one:$ROOT/near/t", &[("many", "near/t")], &["near"]),
];
